#include "prim/conv/max_pool.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "plan/plan.h"

namespace foothill::prim {
namespace {

int64_t planes_of(const Dims& shape, int axes) { return shape.first(shape.size() - axes).product(); }

std::pair<Tensor, Tensor> record(const MaxPool& attributes, const Tensor& x, int axes, const Dims& pooled,
                                 DType positions, int64_t row) {
  if (x.shape().last(axes).product() > std::numeric_limits<int32_t>::max()) {
    not_built("Max pooling of planes of shape {}", x.shape().last(axes));
  }
  Plan& plan = x.plan();
  const int64_t planes = planes_of(pooled, axes);
  const Dims front = Dims::filled(4 - axes, 1).with(0, planes);
  const Tensor maxima = plan.empty(front.joined(pooled.last(axes)), x.dtype());
  const Tensor places = row == 0 ? Tensor() : plan.empty({planes, row}, positions);
  plan.record(attributes, {.reads = {x.as(front.joined(x.shape().last(axes)))}, .writes = {maxima, places}});
  return {maxima.as(pooled), places};
}

}  // namespace

std::pair<Tensor, Tensor> max_pool(const Tensor& x, std::span<const Window> windows, const Dims& pooled,
                                   DType positions, int64_t row) {
  MaxPool attributes;
  std::ranges::copy_backward(windows, attributes.windows.end());
  return record(attributes, x, std::ssize(windows), pooled, positions, row);
}

std::pair<Tensor, Tensor> adaptive_max_pool(const Tensor& x, int axes, const Dims& pooled, DType positions) {
  const auto [maxima, places] =
      record({.adaptive = true}, x, axes, pooled, positions, pooled.last(axes).product());
  return {maxima, places.as(pooled)};
}

Tensor max_pool_gradient(const Tensor& dy, const Tensor& positions, const Dims& input_shape, int axes) {
  Plan& plan = dy.plan();
  const int64_t planes = planes_of(input_shape, axes);
  if (planes == 0) return plan.empty(input_shape, dy.dtype());
  const auto rows = [&](const Tensor& x) { return x.as({planes, x.numel() / planes}); };
  const Tensor dx = plan.empty(input_shape, dy.dtype());
  plan.record(MaxPoolGradient{}, {.reads = {rows(dy), rows(positions)}, .writes = {rows(dx)}});
  return dx;
}

}  // namespace foothill::prim
