// What the quantised operators share. docs/quantisation.md describes the encodings.
#pragma once

#include "base/function_ref.h"
#include "ops/op.h"
#include "prim/weight_matmul.h"

namespace foothill::ops {

inline constexpr DTypeSet kPackedScales = kI64 | kU64;
inline constexpr DTypeSet kSmallFloats = (kFloat8 - kE8m0) | kFloat4;
// DT_INT32 stands for words of int4.
inline constexpr DTypeSet kCodes = kI8 | kI4 | kI32 | kSmallFloats;
inline constexpr int64_t kMxBlock = 32;
// The chip multiplies int8 by int4 in two halves, which leaves out this much of each x. The caller adds the
// difference, as op-plugin's page on npu_grouped_matmul_swiglu_quant_v2 shows.
inline constexpr int64_t kLeftOutOfInt8 = 8;

// The matrices in the last two axes of `weight`, by which rows of `depth` elements are to be multiplied.
prim::Weights weights_of(const In& weight, int64_t depth);

// x [..., M, K] by the weights, which were [batch..., K, N]. Batches broadcast.
Tensor batch_product(const Tensor& x, const prim::Weights& weights, const Dims& batch, DType result);

// The sums of integers without rounding. `product` multiplies a part of x by the same part of the weights.
Tensor exact_product(const Tensor& x, const prim::Weights& weights,
                     FunctionRef<Tensor(const Tensor&, const prim::Weights&)> product);

// Sums times their scales. An integer bias is added first, and any other last. All but `sums` may be absent.
Tensor dequantised(Tensor sums, const Tensor& scale, const Tensor& token_scale, const Tensor& bias);

// The runs of `length` rows that a group list gives: by their ends (type 0), their lengths (1), or pairs of
// a group and a length (2).
prim::Runs runs_of(const In& list, int64_t type, int64_t length, int64_t groups);

// Clients pass null or an empty tensor for what they do not use.
inline bool is_given(const In& tensor) { return tensor.present() && tensor.numel() > 0; }
void expect_not_given(std::initializer_list<In> tensors);

// One value, or one for each of `count` channels, as a vector. Absent unless it is given.
Tensor per_channel(const In& factor, int64_t count);

// A quantised tensor, with any words along its last axis unpacked.
Tensor codes_of(const In& x);

// A scale's values, which aclnnTransQuantParamV2 may have packed.
Tensor unpacked_scale(const Tensor& scale);
// value * scale + offset. A packed scale holds an offset, and `offset` then only repeats it.
Tensor rescaled(const Tensor& value, const Tensor& scale, const Tensor& offset);
// MX scales come in pairs, which count along `axis` and lie in a last axis. Gives `count` along `axis`.
Tensor unpaired(const Tensor& pairs, Name name, int axis, int64_t count);

Tensor clamped(const Tensor& x, double least, double most);
// The largest value of one of kCodes.
double largest_code(DType dtype);
// Rounds to the nearest value of one of kCodes, and saturates.
Tensor quantised(const Tensor& value, DType dtype);
// Rounds as a roundMode says, so that `quantised` has nothing left to round.
Tensor rounded_by(const Text& mode, const Tensor& value, DType dtype);

struct Quantised {
  Tensor codes;
  Tensor scale;
};

// x / scale, which is zero where an x of all zeros gave a scale of zero.
Tensor in_units_of(const Tensor& x, const Tensor& scale);
// The scale that takes the largest magnitude along `axes` to the largest code. The axes are kept.
Tensor symmetric_scale(const Tensor& x, const Dims& axes, DType dtype);
// With a scale for each row.
Quantised quantise_rows(const Tensor& x, DType dtype);
// With a power of two for each block along `axis`, as in the OCP's Microscaling Formats Specification 1.0.
Quantised quantise_mx(const Tensor& x, int axis, int64_t block, DType dtype);
// The only forms of it that a source defines.
void expect_plain_mx(const Text& round_mode, const Int& scale_algorithm);

// Checks both outputs' dtypes.
void assign_quantised(const Out& codes, const Out& scale, const Quantised& result);

}  // namespace foothill::ops
