// What every CPU kernel needs: registration, and the only way from a view to a pointer.
#pragma once

#include <cstddef>

#include "base/error.h"
#include "device/kernel.h"

namespace foothill::cpu {

class MovingKernel : public Kernel {
  ElementUse element_use(const Launch& /*launch*/) const override { return ElementUse::moves; }
};

using Prepared = std::shared_ptr<const PreparedKernel>;

// A kernel that is faster than a primitive's portable one on some launches.
struct Candidate {
  std::string_view name;
  // Null if it cannot run the launch or, unless `forced`, would not be faster. The launch has a layout that
  // the portable kernel accepts.
  Prepared (*prepare)(const Launch& launch, bool forced);
};

void register_kernels(std::string_view primitive, std::initializer_list<Candidate> candidates,
                      const Kernel* portable);

// At namespace scope, `const Registration<prim::Pad, PadKernel> kPad;` makes PadKernel that primitive's
// portable kernel. Any candidates are tried first, in order.
template <class Attributes, class Portable>
struct Registration {
  Registration(std::initializer_list<Candidate> candidates = {}) {
    register_kernels(Attributes::kName, candidates, new Portable);
  }
};

// The first element of a view whose dtype fills whole bytes; null for an absent one.
template <class T = std::byte>
T* data(const View& view) {
  if (!view.present()) return nullptr;
  return reinterpret_cast<T*>(view.base + view.offset * bytes_of(view.dtype));
}

}  // namespace foothill::cpu
