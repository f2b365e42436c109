#include "ops/quantised.h"

#include "plan/blocked.h"
#include "prim/index.h"
#include "prim/sequence.h"

namespace foothill::ops {
namespace {

// op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-npu_trans_quant_param.md
constexpr int64_t kScaleBits = 0xFFFFE000;
constexpr int64_t kOffsetUnit = int64_t{1} << 37;
constexpr int64_t kOffsetRange = 512;
constexpr int64_t kMarker = int64_t{1} << 46;

Tensor clamped(const Tensor& x, double least, double most) { return minimum(maximum(x, least), most); }

Tensor whole_offset(const Tensor& offset) {
  return cast(clamped(map(Function::round, offset), -kOffsetRange / 2, kOffsetRange / 2 - 1), DType::i64);
}

void pack_scale(const In& scale, const In& offset, bool rounds, const Out& out) {
  constexpr Source kDocs{"op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-npu_trans_quant_param.md"};
  for (const In& factor : {scale, offset}) {
    factor.allow(kF32, kDocs);
    factor.expect_rank(1, 2);
  }
  out.expect(kPackedScales);
  Tensor bits = scale.reinterpret(DType::u32);
  if (rounds) bits = bits + 0xFFF + map(Function::bit_and, map(Function::floor_div, bits, 0x2000), 1);
  bits = map(Function::bit_and, bits, kScaleBits) + kMarker;
  if (offset.present())
    bits = bits + map(Function::bit_and, whole_offset(offset), kOffsetRange - 1) * kOffsetUnit;
  out = scale.rank() == 1 ? bits.as({bits.numel()}) : bits;
}

}  // namespace

prim::Weights weights_of(const In& weight, int64_t depth) {
  weight.expect_rank(2, kMaxRank);
  const int64_t rows = weight.size(-2);
  require(rows == depth || (weight.dtype() == DType::i32 && rows * prim::kNibblesPerWord == depth),
          "Tensor {} has shape {}, so it cannot be multiplied by rows of {} elements.", weight.name(),
          weight.shape(), depth);
  return {.values = weight.as({weight.shape().first(weight.rank() - 2).product(), rows, weight.size(-1)}),
          .depth = depth,
          .blocks = matrix_blocks(weight.plan(), *weight.descriptor(), weight.name().parameter)};
}

Tensor batch_product(const Tensor& x, prim::Weights weights, const Dims& batch, DType result) {
  const Dims all = broadcast_shapes(x.shape().first(x.rank() - 2), batch);
  const int64_t rows = x.size(-2);
  const Tensor tall = x.broadcast(all.joined(x.shape().last(2))).as({all.product() * rows, weights.depth});
  const Dims shape = all.joined({rows, weights.columns()});
  if (batch.product() == 1) return prim::weight_matmul(tall, weights, result).as(shape);
  const Tensor choices = prim::iota(x.plan(), batch.product()).as(batch).broadcast(all).as({all.product()});
  const prim::Runs runs((prim::iota(x.plan(), all.product()) + 1) * rows, tall.size(0), "batch", choices,
                        batch.product());
  return prim::weight_matmul(tall, weights, result, &runs).as(shape);
}

Tensor per_channel(const In& factor, int64_t count) {
  if (!factor.present() || (factor.numel() == 0 && count > 0)) return {};
  require(factor.numel() == 1 || factor.numel() == count,
          "Tensor {} has shape {}, but must hold 1 or {} elements.", factor.name(), factor.shape(), count);
  return factor.as({factor.numel()});
}

Tensor unpacked_scale(const Tensor& scale) {
  if (!kPackedScales.has(scale.dtype())) return scale;
  return scale.plan().copy(cast(scale, DType::u32)).reinterpret(DType::f32);
}

Tensor rescaled(const Tensor& value, const Tensor& scale, const Tensor& offset) {
  const Tensor product = value * unpacked_scale(scale);
  if (!kPackedScales.has(scale.dtype())) return offset.present() ? product + offset : product;
  if (offset.present()) return product + whole_offset(offset);
  const Tensor field = map(Function::floor_div, cast(scale, DType::i64), kOffsetUnit);
  return product + (map(Function::bit_and, field + kOffsetRange / 2, kOffsetRange - 1) - kOffsetRange / 2);
}

double largest_code(DType dtype) {
  switch (dtype) {
    case DType::i8: return 127;
    case DType::i4:
    case DType::i32: return 7;
    case DType::f8e4m3fn: return 448;
    case DType::f8e5m2: return 57344;
    case DType::hif8: return 32768;
    case DType::f4e2m1: return 6;
    case DType::f4e1m2: return 1.75;
    default: refuse("{} is not a quantised dtype.", dtype);
  }
}

Tensor quantised(const Tensor& value, DType dtype) {
  const double most = largest_code(dtype);
  if (is_floating(dtype)) return cast(clamped(value, -most, most), dtype);
  const Tensor codes = clamped(map(Function::round, value), -most - 1, most);
  return dtype == DType::i32 ? prim::pack_words(cast(codes, DType::i8)) : cast(codes, dtype);
}

ACLNN_OP(TransQuantParamV2, "aclnn_trans_quant_param_v2.h", In scale, Opt<In> offset, Out out) {
  pack_scale(scale, offset, false, out);
}

ACLNN_OP(TransQuantParamV3, "aclnn_trans_quant_param_v3.h", In scale, Opt<In> offset, Int roundMode,
         Out out) {
  pack_scale(scale, offset, roundMode.within(0, 1) == 1, out);
}

}  // namespace foothill::ops
