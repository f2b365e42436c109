// The rules that every entry point to scatter update shares.
#pragma once

#include "ops/core/parameters.h"

namespace foothill::ops {

// Checks the arguments, and records the update of `data` into `result`, which may be data itself.
void scatter_update(const In& data, const In& indices, const In& updates, const Int& axis, const Out& result);

// The same, given the updates' `values` in data's dtype. The caller checks the dtypes.
void scatter_converted(const In& data, const In& indices, const In& updates, const Tensor& values,
                       const Int& axis, const Out& result);

}  // namespace foothill::ops
