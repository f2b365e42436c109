// What the normalisation operators share.
#pragma once

#include "ops/op.h"
#include "prim/norm.h"

namespace foothill::ops {

inline void expect_floats(std::initializer_list<In> tensors) {
  for (const In& tensor : tensors) tensor.expect(kFloats);
}

// Clients differ on the shapes of statistics: unit axes may be kept, dropped or merged.
inline Tensor statistic_as(const In& statistic, const Dims& shape) {
  statistic.expect_numel(shape.product());
  return statistic.as(shape);
}

inline void assign_statistic(const Out& out, const Tensor& value) {
  out.expect_numel(value.numel());
  if (out.present()) out = value.as(out.shape());
}

// An output whose entry in a mask is false may be null, and is left alone.
inline void assign_if(bool wanted, const Out& out, const Tensor& value, const Dims& shape) {
  if (!wanted) return;
  out.expect_present();
  out = value.as(shape);
}

// In batch norm, each channel of [N, C, ...] is a unit.
inline Tensor batch_units(const In& x) {
  x.expect_rank(2, kMaxRank);
  return x.as({x.size(0), x.size(1), 1, x.shape().last(x.rank() - 2).product()});
}

inline Tensor per_channel(const In& given, const Tensor& x) {
  given.expect_shape({x.size(1)});
  return given.as({1, x.size(1), 1, 1});
}

inline void update_running(const InOut& running, const Tensor& current, double momentum) {
  if (running.present()) running = running * (1 - momentum) + current.as(running.shape()) * momentum;
}

}  // namespace foothill::ops
