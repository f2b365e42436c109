// Surrounding a tensor with a constant.
#pragma once

#include <string_view>

#include "base/dims.h"
#include "base/scalar.h"

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Operands: x, value (one element), y, all of one dtype. x is not empty, and lies `before` from y's start.
struct Pad {
  static constexpr std::string_view kName = "pad";
  Dims before;
};

// y[i] = x[i - before] where that exists, and `value` elsewhere. There is an amount for each axis, and a
// negative one crops.
Tensor pad(const Tensor& x, const Dims& before, const Dims& after, const Tensor& value);
Tensor pad(const Tensor& x, const Dims& before, const Dims& after, const Scalar& value = 0);

// x, followed by `value` up to `length` along a non-negative axis.
Tensor pad_to(const Tensor& x, int axis, int64_t length, const Scalar& value = 0);

}  // namespace foothill::prim
