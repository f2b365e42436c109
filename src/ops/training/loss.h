// How a loss of each element becomes an operator's result, and how a gradient comes back.
#pragma once

#include "ops/core/op.h"
#include "prim/reduce/reduce.h"

namespace foothill::ops {

enum class Reduction : uint8_t { none, mean, sum };

inline Reduction reduction_of(const Int& reduction) { return static_cast<Reduction>(reduction.within(0, 2)); }

inline Tensor reduce_loss(const Tensor& losses, const Int& reduction) {
  if (reduction_of(reduction) == Reduction::none) return losses;
  const Dims axes = prim::all_axes(losses);
  return reduction_of(reduction) == Reduction::sum ? prim::sum(losses, axes) : prim::mean(losses, axes);
}

}  // namespace foothill::ops
