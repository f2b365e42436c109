// What every CPU kernel needs: registration, and the only way from a view to a pointer.
#pragma once

#include <cstddef>

#include "base/error.h"
#include "device/kernel.h"

namespace foothill::cpu {

class MovingKernel : public Kernel {
  ElementUse element_use(const Launch& /*launch*/) const override { return ElementUse::moves; }
};

void register_kernel(std::string_view primitive, const Kernel* kernel);

// At namespace scope, `const Serves<prim::Pad, PadKernel> kPad;` makes PadKernel serve that primitive.
template <class Attributes, class Implementation>
struct Serves {
  Serves() { register_kernel(Attributes::kName, new Implementation); }
};

// The first element of a view whose dtype fills whole bytes; null for an absent one.
template <class T = std::byte>
T* data(const View& view) {
  if (!view.present()) return nullptr;
  return reinterpret_cast<T*>(view.base + view.offset * bytes_of(view.dtype));
}

}  // namespace foothill::cpu
