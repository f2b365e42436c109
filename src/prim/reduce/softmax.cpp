#include "prim/reduce/softmax.h"

#include "plan/plan.h"
#include "prim/elementwise.h"
#include "prim/reduce/reduce.h"

namespace foothill::prim {
namespace {

Tensor forward(Softmax kind, const Tensor& input, int axis, DType dtype) {
  const Tensor x = input.as(around_axis(input, axis));
  const Tensor y = x.plan().empty(x.shape(), dtype);
  if (x.numel() == 0 || x.plan().try_record(kind, {.reads = {x}, .writes = {y}})) return y.as(input.shape());
  const Tensor wide = compute_type(dtype) == DType::f64 ? cast(x, dtype) : x;
  const Tensor shifted = wide - max(wide, {1}, true);
  const Tensor powers = exp(shifted);
  const Tensor total = sum(powers, {1}, true);
  return cast(kind.logarithm ? shifted - log(total) : powers / total, dtype).as(input.shape());
}

Tensor backward(SoftmaxGrad kind, const Tensor& gradient, const Tensor& output, int axis, DType dtype) {
  const Tensor y = output.as(around_axis(output, axis));
  const Tensor dy = gradient.as(y.shape());
  const Tensor dx = y.plan().empty(y.shape(), dtype);
  if (y.plan().try_record(kind, {.reads = {dy, y}, .writes = {dx}})) return dx.as(output.shape());
  const Tensor total = sum(kind.logarithm ? dy : dy * y, {1}, true);
  return cast(kind.logarithm ? dy - exp(y) * total : y * (dy - total), dtype).as(output.shape());
}

}  // namespace

Tensor softmax(const Tensor& x, int axis, DType dtype) { return forward({false}, x, axis, dtype); }
Tensor log_softmax(const Tensor& x, int axis, DType dtype) { return forward({true}, x, axis, dtype); }

Tensor softmax_grad(const Tensor& dy, const Tensor& y, int axis, DType dtype) {
  return backward({false}, dy, y, axis, dtype);
}

Tensor log_softmax_grad(const Tensor& dy, const Tensor& y, int axis, DType dtype) {
  return backward({true}, dy, y, axis, dtype);
}

}  // namespace foothill::prim
