#include "prim/conv/convolution.h"

#include <algorithm>

#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {
namespace {

Dims with_three_axes(Dims shape) {
  while (shape.size() < 5) shape.insert(2, 1);
  return shape;
}

Tensor record(Convolution::Result result, const Filtering& how, const Tensor& first, const Tensor& second,
              const Tensor& bias, const Tensor& like) {
  if (first.numel() == 0 || second.numel() == 0 || like.numel() == 0) {
    if (!bias.present()) return full_like(like, 0);
    return bias.as(Dims::filled(like.rank(), 1).with(1, bias.numel())).broadcast(like.shape());
  }
  const DType working = compute_type(promote(first.dtype(), second.dtype()));
  const auto kernel_type = [&](const Tensor& x) {
    return working == DType::f32 && kModelFloats.has(x.dtype()) ? x.dtype() : working;
  };
  const auto operand = [&](const Tensor& x) {
    return cast(x, kernel_type(x)).as(with_three_axes(x.shape()));
  };
  Convolution attributes{.result = result, .groups = how.groups, .precision = how.precision};
  std::ranges::copy_backward(how.windows, attributes.windows.end());
  const Tensor out = like.plan().empty(with_three_axes(like.shape()), kernel_type(like));
  like.plan().record(attributes,
                     {.reads = {operand(first), operand(second), cast(bias, working)}, .writes = {out}});
  return out.as(like.shape());
}

}  // namespace

Tensor convolve(const Filtering& how, const Tensor& x, const Tensor& weights, const Tensor& bias,
                const Tensor& like) {
  return record(Convolution::Result::y, how, x, weights, bias, like);
}

Tensor convolve_transposed(const Filtering& how, const Tensor& y, const Tensor& weights, const Tensor& bias,
                           const Tensor& like) {
  return record(Convolution::Result::x, how, weights, y, bias, like);
}

Tensor weights_gradient(const Filtering& how, const Tensor& x, const Tensor& dy, const Tensor& like) {
  return record(Convolution::Result::weights, how, x, dy, {}, like);
}

}  // namespace foothill::prim
