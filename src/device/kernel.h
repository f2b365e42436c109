// A back end's implementation of one primitive. Kernels hold no state of a launch.
#pragma once

#include "device/launch.h"

namespace foothill {

// What a kernel does with its operands' elements.
enum class ElementUse : uint8_t {
  computes,  // in their compute types
  moves,     // by width, so it serves any dtype; 4-bit ones come as u8, and nothing is saturated
  opaque,    // an author's kernel, which takes every dtype as it is stored
};

class Kernel {
 public:
  virtual ~Kernel() = default;

  // Why it cannot run this launch, or nothing. Asked before layouts are settled, so only attributes,
  // dtypes and shapes may count.
  virtual std::string_view declines(const Launch& /*launch*/) const { return {}; }

  // Whether an operand may have the strides of `view`. The planner copies what is not accepted; a dense
  // view must always be.
  virtual bool accepts(const Launch& /*launch*/, size_t /*operand*/, const View& view) const {
    return view.is_dense();
  }

  virtual ElementUse element_use(const Launch& /*launch*/) const { return ElementUse::computes; }

  // Runs to completion. What it writes overlaps no other operand (Map aside), and something that it writes
  // is not empty. A fault in the data is thrown before anything is written.
  virtual void run(const Launch& launch) const = 0;
};

}  // namespace foothill
