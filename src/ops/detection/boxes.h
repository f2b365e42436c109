// Boxes, as the detection operators share them.
#pragma once

#include "ops/core/op.h"

namespace foothill::ops {

// Both corners hold x and then y along their first axis.
struct Boxes {
  // From four numbers along the first axis: two corners, or a center and a size.
  static Boxes from_corners(const Tensor& numbers) {
    return {numbers.narrow(0, 0, 2), numbers.narrow(0, 2, 2)};
  }
  static Boxes from_centers(const Tensor& numbers) {
    return around(numbers.narrow(0, 0, 2), numbers.narrow(0, 2, 2));
  }
  static Boxes around(const Tensor& center, const Tensor& size) {
    return {center - size * 0.5, center + size * 0.5};
  }

  Tensor center() const { return (low + high) * 0.5; }
  Tensor size() const { return high - low; }

  Tensor low;
  Tensor high;
};

// Checks a tensor of `rank` axes that holds `count` numbers for each box along `axis`, and moves that first.
Tensor numbers_first(const In& boxes, int rank, int axis, int64_t count);

inline Tensor area_of(const Tensor& size) { return size.select(0, 0) * size.select(0, 1); }

// From five numbers along the first axis, the last in degrees, to the primitives' boxes along the last axis.
Tensor rotated(const Tensor& numbers, bool by_corners, double direction = 1);

}  // namespace foothill::ops
