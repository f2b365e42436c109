// The rule that matrix products and convolutions share.
#pragma once

#include "ops/core/op.h"
#include "prim/gemm/matmul.h"

namespace foothill::ops {

// The precision at which this chip multiplies `a` and `b` under a cubeMathType.
prim::Precision cube_precision(const Int8& cubeMathType, const Tensor& a, const Tensor& b);

enum class CubeWork : uint8_t { convolution, matmul, recurrence };

// By name there is no such argument. The older chips round f32 to f16, as torch_npu allows them to, and the
// others to HF32 if the compile option ACL_ALLOW_HF32 says so.
prim::Precision cube_precision(CubeWork work, const Tensor& a, const Tensor& b);
void allow_hf32_by_name(CubeWork work, bool allowed);

}  // namespace foothill::ops
