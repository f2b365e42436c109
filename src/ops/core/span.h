// A range of positions along an axis.
#pragma once

#include <cstdint>

#include "plan/tensor.h"

namespace foothill::ops {

struct Span {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
  Tensor of(const Tensor& x, int axis = 0) const { return x.narrow(axis, first, count); }
};

}  // namespace foothill::ops
