#pragma once

#include "prim/reduce/reduce.h"

namespace foothill::prim {

// Operands: x; the result. Both are [outer, length, inner], in one compute type other than bool.
struct Scan {
  static constexpr std::string_view kName = "scan";
  ReduceOp fold;
};

// Running sums, products or (of real numbers) extremes along an axis, in the compute type.
Tensor scan(ReduceOp fold, const Tensor& x, int axis);

}  // namespace foothill::prim
