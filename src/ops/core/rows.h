// A tensor seen as rows along its last axis.
#pragma once

#include "plan/tensor.h"

namespace foothill::ops {

inline int64_t row_count(const Tensor& x) { return x.shape().first(x.rank() - 1).product(); }

inline Tensor as_rows(const Tensor& x) { return x.as({row_count(x), x.size(-1)}); }

}  // namespace foothill::ops
