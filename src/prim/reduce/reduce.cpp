#include "prim/reduce/reduce.h"

#include <cmath>

#include "base/error.h"
#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {
namespace {

bool selects(ReduceOp fold) { return fold == ReduceOp::max || fold == ReduceOp::min; }

void expect_candidates(const Tensor& x, const Dims& axes) {
  require(reduced_count(x, axes) > 0, "The axes {} of shape {} are empty, so they have no extreme value.",
          axes, x.shape());
  require(!is_complex(x.dtype()), "Numbers of {} have no order.", x.dtype());
}

Tensor centered_sum(const Tensor& x, const Tensor& center, const Dims& axes, OnLoad on_load) {
  if (x.numel() > 0 && !is_complex(x.dtype())) {
    const Tensor result = x.plan().empty(center.shape(), center.dtype());
    if (x.plan().try_record(CenteredSum{on_load}, {.reads = {x, center}, .writes = {result}})) return result;
  }
  return reduce(ReduceOp::sum, x - center, axes, true, on_load);
}

}  // namespace

Dims all_axes(const Tensor& x) { return Dims::range(0, x.rank()); }

int64_t reduced_count(const Tensor& x, const Dims& axes) {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= x.size(axis);
  return count;
}

Dims reduced_shape(const Tensor& x, const Dims& axes, bool keep_dims) {
  Dims resolved;
  for (const int64_t axis : axes) resolved.push_back(x.resolve(axis));
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!resolved.contains(axis)) {
      shape.push_back(x.size(axis));
    } else if (keep_dims) {
      shape.push_back(1);
    }
  }
  return shape;
}

Dims around_axis(const Tensor& x, int axis) {
  if (x.rank() == 0) return {1, 1, 1};
  const int at = x.resolve(axis);
  return {x.shape().first(at).product(), x.size(at), x.shape().last(x.rank() - at - 1).product()};
}

Tensor reduce(ReduceOp fold, const Tensor& x, const Dims& axes, bool keep_dims, OnLoad on_load) {
  if (on_load != OnLoad::nothing && (is_complex(x.dtype()) || x.dtype() == DType::boolean)) {
    return reduce(fold, abs(x), axes, keep_dims, on_load);
  }
  if (selects(fold)) expect_candidates(x, axes);
  const DType working = x.dtype() == DType::boolean && !selects(fold) ? DType::i64 : compute_type(x.dtype());
  const Dims shape = reduced_shape(x, axes, keep_dims);
  if (x.numel() == 0) return x.plan().full(shape, fold == ReduceOp::product ? 1 : 0, working);
  const Tensor result = x.plan().empty(reduced_shape(x, axes, true), working);
  x.plan().record(Reduce{fold, on_load}, {.reads = {x}, .writes = {result}});
  return result.as(shape);
}

Tensor sum(const Tensor& x, const Dims& axes, bool keep_dims) {
  return reduce(ReduceOp::sum, x, axes, keep_dims);
}

Tensor sum_of_squares(const Tensor& x, const Dims& axes, bool keep_dims) {
  return reduce(ReduceOp::sum, x, axes, keep_dims, OnLoad::square);
}

Tensor mean(const Tensor& x, const Dims& axes, bool keep_dims) {
  return sum(x, axes, keep_dims) / reduced_count(x, axes);
}

std::pair<Tensor, Tensor> moments(const Tensor& x, const Dims& axes) {
  const int64_t count = reduced_count(x, axes);
  const Tensor rough = mean(x, axes, true);
  const Tensor rest = centered_sum(x, rough, axes, OnLoad::nothing) / count;
  const Tensor nearest = where(equal(rest, rest), rough + rest, rough);  // an infinite mean leaves a NaN
  const Tensor left = abs((rough - nearest) + rest);
  const Tensor squares = centered_sum(x, nearest, axes, OnLoad::square) - left * left * count;
  return {nearest, where(less(squares, 0), 0, squares)};
}

Tensor prod(const Tensor& x, const Dims& axes, bool keep_dims) {
  return reduce(ReduceOp::product, x, axes, keep_dims);
}

Tensor max(const Tensor& x, const Dims& axes, bool keep_dims) {
  return reduce(ReduceOp::max, x, axes, keep_dims);
}

Tensor min(const Tensor& x, const Dims& axes, bool keep_dims) {
  return reduce(ReduceOp::min, x, axes, keep_dims);
}

Tensor any(const Tensor& x, const Dims& axes, bool keep_dims) {
  if (x.numel() == 0) return x.plan().full(reduced_shape(x, axes, keep_dims), false, DType::boolean);
  return max(cast(x, DType::boolean), axes, keep_dims);
}

Tensor all(const Tensor& x, const Dims& axes, bool keep_dims) {
  if (x.numel() == 0) return x.plan().full(reduced_shape(x, axes, keep_dims), true, DType::boolean);
  return min(cast(x, DType::boolean), axes, keep_dims);
}

Tensor log_sum_exp(const Tensor& x, const Dims& axes, bool keep_dims) {
  if (x.numel() == 0) return log(sum(x, axes, keep_dims));
  const Tensor peak = max(is_complex(x.dtype()) ? map(Function::real, x) : x, axes, true);
  const Tensor shift = where(equal(abs(peak), HUGE_VAL), 0.0, peak);
  return (log(sum(exp(x - shift), axes, true)) + shift).as(reduced_shape(x, axes, keep_dims));
}

Tensor vector_norm(const Tensor& x, double p, const Dims& axes, bool keep_dims) {
  if (p == 2) return sqrt(sum_of_squares(x, axes, keep_dims));
  if (p == 1) return reduce(ReduceOp::sum, x, axes, keep_dims, OnLoad::abs);
  if (p == 0) return cast(sum(not_equal(x, 0), axes, keep_dims), real_of(compute_type(x.dtype())));
  if (std::isinf(p)) return reduce(p > 0 ? ReduceOp::max : ReduceOp::min, x, axes, keep_dims, OnLoad::abs);
  return map(Function::pow, sum(map(Function::pow, abs(x), p), axes, keep_dims), 1 / p);
}

std::pair<Tensor, Tensor> find_extreme(ReduceOp fold, const Tensor& x, int axis, bool keep_dims) {
  const Dims axes = x.rank() == 0 ? Dims{} : Dims{axis};
  expect_candidates(x, axes);
  const Tensor values = x.plan().empty(reduced_shape(x, axes, true), compute_type(x.dtype()));
  const Tensor positions = x.plan().empty(values.shape(), DType::i64);
  x.plan().record(FindExtreme{fold}, {.reads = {x}, .writes = {values, positions}});
  const Dims shape = reduced_shape(x, axes, keep_dims);
  return {values.as(shape), positions.as(shape)};
}

}  // namespace foothill::prim
