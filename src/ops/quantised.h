// What the quantised operators share. docs/quantisation.md describes the encodings.
#pragma once

#include "ops/op.h"
#include "prim/weight_matmul.h"

namespace foothill::ops {

inline constexpr DTypeSet kPackedScales = kI64 | kU64;
inline constexpr DTypeSet kSmallFloats = (kFloat8 - kE8m0) | kFloat4;

// The matrices in the last two axes of `weight`, by which rows of `depth` elements are to be multiplied.
prim::Weights weights_of(const In& weight, int64_t depth);

// x [..., M, K] by the weights, which were [batch..., K, N]. Batches broadcast.
Tensor batch_product(const Tensor& x, prim::Weights weights, const Dims& batch, DType result);

// Clients pass null or an empty tensor for what they do not use.
inline bool is_given(const In& tensor) { return tensor.present() && tensor.numel() > 0; }

// One value, or one for each of `count` channels, as a vector. Absent unless it is given.
Tensor per_channel(const In& factor, int64_t count);

// A scale's values, which aclnnTransQuantParamV2 may have packed.
Tensor unpacked_scale(const Tensor& scale);
// value * scale + offset. A packed scale holds an offset, and `offset` then only repeats it.
Tensor rescaled(const Tensor& value, const Tensor& scale, const Tensor& offset);

// The largest magnitude of a quantised dtype. DT_INT32 stands for words of int4.
double largest_code(DType dtype);
// Rounds to the nearest value of a quantised dtype, with ties to even, and saturates.
Tensor quantised(const Tensor& value, DType dtype);

}  // namespace foothill::ops
