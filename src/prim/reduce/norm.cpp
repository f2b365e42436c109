#include "prim/reduce/norm.h"

#include "plan/plan.h"
#include "prim/elementwise.h"
#include "prim/reduce/norm_attributes.h"
#include "prim/reduce/reduce.h"

namespace foothill::prim {
namespace {

// The axes that a statistic spans, and those along which a parameter is shared.
struct Geometry {
  Dims statistic_axes;
  Dims shared_axes;

  static Geometry of_rows() { return {{2}, {1}}; }
  static Geometry of_channels() { return {{0, 2, 3}, {0, 3}}; }

  Tensor new_statistic(const Tensor& x) const {
    return x.plan().empty(reduced_shape(x, statistic_axes, true), DType::f32);
  }
  Tensor new_parameter(const Tensor& x) const {
    return x.plan().empty(reduced_shape(x, shared_axes, true), DType::f32);
  }
  Tensor parameter(const Tensor& x, const Tensor& given, double absent) const {
    const Dims shape = reduced_shape(x, shared_axes, true);
    return given.present() ? cast(given, DType::f32).broadcast(shape)
                           : x.plan().full(shape, absent, DType::f32);
  }
};

Tensor empty_like(const Tensor& x) { return x.plan().empty(x.shape(), x.dtype()); }
Tensor less_mean(const Tensor& x, const Tensor& mean) { return mean.present() ? x - mean : x; }
Tensor times_weight(const Tensor& x, const Tensor& weight) { return weight.present() ? x * weight : x; }

Normalized apply_statistics(const NormInputs& in, const Tensor& mean, const Tensor& variance) {
  const Tensor rstd = rsqrt(variance + in.eps);
  const Tensor y = times_weight(less_mean(in.x, mean) * rstd, in.weight);
  return {in.bias.present() ? y + in.bias : y, mean, variance, rstd};
}

template <class Attributes>
Normalized normalize(Attributes attributes, const Geometry& geometry, const NormInputs& in, bool centered) {
  const Tensor& x = in.x;
  Normalized fused{empty_like(x), centered ? geometry.new_statistic(x) : Tensor(), geometry.new_statistic(x),
                   geometry.new_statistic(x)};
  // Only a negative zero can be added without changing a sign.
  if (x.plan().try_record(attributes, {.reads = {x, geometry.parameter(x, in.weight, 1),
                                                 geometry.parameter(x, in.bias, -0.0)},
                                       .writes = {fused.y, fused.mean, fused.variance, fused.rstd}})) {
    return fused;
  }
  const Dims& axes = geometry.statistic_axes;
  const auto [center, squares] =
      centered ? moments(x, axes) : std::pair(Tensor(), sum_of_squares(x, axes, true));
  return apply_statistics(in, center, squares / reduced_count(x, axes));
}

template <class Attributes>
NormGradients differentiate(Attributes attributes, const Geometry& geometry, const NormGradInputs& in,
                            bool fixed_statistics) {
  const Tensor& x = in.x;
  NormGradients fused{in.wants_dx ? empty_like(x) : Tensor(), geometry.new_parameter(x),
                      geometry.new_parameter(x)};
  if (x.plan().try_record(attributes, {.reads = {in.dy, x, geometry.parameter(x, in.weight, 1),
                                                 cast(in.mean, DType::f32), cast(in.rstd, DType::f32)},
                                       .writes = {fused.dx, fused.dweight, fused.dbias}})) {
    return fused;
  }
  const Tensor standard = less_mean(x, in.mean) * in.rstd;
  const Tensor pull = times_weight(in.dy, in.weight);
  Tensor rest = pull;
  if (!fixed_statistics) {
    if (in.mean.present()) rest = rest - mean(pull, geometry.statistic_axes, true);
    rest = rest - standard * mean(pull * standard, geometry.statistic_axes, true);
  }
  return {rest * in.rstd, sum(in.dy * standard, geometry.shared_axes, true),
          sum(in.dy, geometry.shared_axes, true)};
}

}  // namespace

Normalized row_norm(const NormInputs& in, bool centered) {
  return normalize(RowNorm{in.eps}, Geometry::of_rows(), in, centered);
}

Normalized rms_norm(const NormInputs& in, int axes) {
  const Dims& shape = in.x.shape();
  const Dims row = {1, 1, shape.last(axes).product()};
  const Tensor rows = cast(in.x, DType::f32).as(row.with(1, shape.first(shape.size() - axes).product()));
  Normalized result = row_norm({rows, in.weight.as(row), in.bias.as(row), in.eps}, false);
  result.y = result.y.as(shape);
  return result;
}

NormGradients row_norm_grad(const NormGradInputs& in) {
  return differentiate(RowNormGrad{}, Geometry::of_rows(), in, false);
}

Normalized channel_norm(const NormInputs& in, const Tensor& mean, const Tensor& variance) {
  const Geometry geometry = Geometry::of_channels();
  if (!mean.present()) return normalize(ChannelNorm{in.eps, false}, geometry, in, true);
  const Tensor& x = in.x;
  Normalized fused{empty_like(x), mean, variance, geometry.new_statistic(x)};
  if (x.plan().try_record(
          ChannelNorm{in.eps, true},
          {.reads = {x, geometry.parameter(x, in.weight, 1), geometry.parameter(x, in.bias, 0),
                     cast(mean, DType::f32), cast(variance, DType::f32)},
           .writes = {fused.y, fused.rstd}})) {
    return fused;
  }
  return apply_statistics(in, mean, variance);
}

NormGradients channel_norm_grad(const NormGradInputs& in, bool fixed_statistics) {
  return differentiate(ChannelNormGrad{fixed_statistics}, Geometry::of_channels(), in, fixed_statistics);
}

}  // namespace foothill::prim
