#pragma once

#include "ops/core/parameters.h"

namespace foothill::ops {

// By-name outputs are dense buffers, whose shape the client does not always keep in step.
void assign_dense(const Out& out, const Tensor& value);

}  // namespace foothill::ops
