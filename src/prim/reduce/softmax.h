// Softmax and log-softmax along one axis, and their gradients.
#pragma once

#include <string_view>

#include "base/dtype.h"

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Operands: x; y. Both are [outer, length of the axis, inner], as are the next one's.
struct Softmax {
  static constexpr std::string_view kName = "softmax";
  bool logarithm;
};

// Operands: dy, y; dx.
struct SoftmaxGrad {
  static constexpr std::string_view kName = "softmax_grad";
  bool logarithm;
};

// Each result is rounded once, to `dtype`.
Tensor softmax(const Tensor& x, int axis, DType dtype);
Tensor log_softmax(const Tensor& x, int axis, DType dtype);
Tensor softmax_grad(const Tensor& dy, const Tensor& y, int axis, DType dtype);
Tensor log_softmax_grad(const Tensor& dy, const Tensor& y, int axis, DType dtype);

}  // namespace foothill::prim
