// The rule that matrix products and convolutions share.
#pragma once

#include "ops/core/op.h"
#include "prim/gemm/matmul.h"

namespace foothill::ops {

// The precision at which this chip multiplies `a` and `b` under a cubeMathType.
prim::Precision cube_precision(const Int8& cubeMathType, const Tensor& a, const Tensor& b);

// By name there is no such argument. The older chips round f32 to f16, as torch_npu allows them to.
prim::Precision cube_precision(const Tensor& a, const Tensor& b);

}  // namespace foothill::ops
