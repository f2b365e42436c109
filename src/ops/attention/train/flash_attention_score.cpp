// The versions of FlashAttentionScore and of its gradient.
#include "ops/attention/parts.h"
#include "ops/attention/train/flash_attention.h"
#include "ops/core/op.h"

// Each version has some of these groups of parameters, in an order of its own.
#define COMMON_ARGUMENTS                                                                          \
  .query = query, .key = key, .value = value, .pse = pseOptional, .drop_mask = dropMaskOptional,  \
  .padding_mask = paddingMaskOptional, .atten_mask = attenMaskOptional, .prefix = prefixOptional, \
  .scale = scaleValue, .keep_prob = keepProb, .pre_tokens = preTokens, .next_tokens = nextTokens, \
  .heads = headNum, .layout = inputLayout, .inner_precise = innerPrecise, .sparse_mode = sparseMode
#define PSE_ARGUMENTS .pse_type = pseType, .query_start = qStartIdxOptional, .key_start = kvStartIdxOptional
#define PACKED_ARGUMENTS .query_ends = actualSeqQLenOptional, .key_ends = actualSeqKvLenOptional
#define ROPE_ARGUMENTS .query_rope = queryRope, .key_rope = keyRope
#define ALL_ARGUMENTS                                                                                 \
  COMMON_ARGUMENTS, PSE_ARGUMENTS, PACKED_ARGUMENTS, ROPE_ARGUMENTS, .softmax_layout = softmaxLayout, \
      .sink = sinkOptional

namespace foothill::ops {
namespace {

// It chooses the results' dtype for 8-bit inputs.
void expect_default(const Int& out_dtype) {
  if (out_dtype != 0) not_built("Attention with {} {}", out_dtype.name(), *out_dtype);
}

}  // namespace

ACLNN_OP(FlashAttentionScore, "aclnn_flash_attention_score.h", In query, In key, In value,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, Opt<Ints> prefixOptional, Real scaleValue, Real keepProb, Int preTokens,
         Int nextTokens, Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode, Out softmaxMaxOut,
         Out softmaxSumOut, Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_not_given({softmaxOutOut});
  flash_attention({COMMON_ARGUMENTS}, softmaxMaxOut, softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionScoreV2, "aclnn_flash_attention_score.h", In query, In key, In value,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, Opt<Ints> prefixOptional, Opt<Ints> qStartIdxOptional,
         Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens,
         Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode, Int pseType, Out softmaxMaxOut,
         Out softmaxSumOut, Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_not_given({softmaxOutOut});
  flash_attention({COMMON_ARGUMENTS, PSE_ARGUMENTS}, softmaxMaxOut, softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionScoreV3, "aclnn_flash_attention_score.h", In query, In key, In value,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, Opt<In> sinkOptional, Opt<Ints> prefixOptional,
         Opt<Ints> qStartIdxOptional, Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb,
         Int preTokens, Int nextTokens, Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode,
         Int pseType, Out softmaxMaxOut, Out softmaxSumOut, Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_not_given({softmaxOutOut});
  flash_attention({COMMON_ARGUMENTS, PSE_ARGUMENTS, .sink = sinkOptional}, softmaxMaxOut, softmaxSumOut,
                  attentionOutOut);
}

ACLNN_OP(FlashAttentionScoreV4, "aclnn_flash_attention_score.h", In query, In key, In value,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, Opt<In> queryRope, Opt<In> keyRope, Opt<In> dScaleQ, Opt<In> dScaleK,
         Opt<In> dScaleV, Opt<In> sinkOptional, Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional,
         Opt<Ints> actualSeqKvLenOptional, Opt<Ints> qStartIdxOptional, Opt<Ints> kvStartIdxOptional,
         Real scaleValue, Real keepProb, Int preTokens, Int nextTokens, Int headNum, Text inputLayout,
         Int innerPrecise, Int sparseMode, Int outDtype, Int pseType, Opt<Text> softmaxLayout, Int seed,
         Int offset, Out softmaxMaxOut, Out softmaxSumOut, Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_not_given({dScaleQ, dScaleK, dScaleV, softmaxOutOut});
  expect_default(outDtype);
  flash_attention({ALL_ARGUMENTS, .dropout_key = prim::RandomKey{seed, offset}}, softmaxMaxOut, softmaxSumOut,
                  attentionOutOut);
}

ACLNN_OP(FlashAttentionVarLenScore, "aclnn_flash_attention_score.h", In query, In key, In value,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional,
         Opt<Ints> actualSeqKvLenOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens,
         Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode, Out softmaxMaxOut,
         Out softmaxSumOut, Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_not_given({softmaxOutOut});
  flash_attention({COMMON_ARGUMENTS, PACKED_ARGUMENTS}, softmaxMaxOut, softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionVarLenScoreV2, "aclnn_flash_attention_score.h", In query, In key, In value,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional,
         Opt<Ints> actualSeqKvLenOptional, Opt<Ints> qStartIdxOptional, Opt<Ints> kvStartIdxOptional,
         Real scaleValue, Real keepProb, Int preTokens, Int nextTokens, Int headNum, Text inputLayout,
         Int innerPrecise, Int sparseMode, Int pseType, Out softmaxMaxOut, Out softmaxSumOut,
         Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_not_given({softmaxOutOut});
  flash_attention({COMMON_ARGUMENTS, PSE_ARGUMENTS, PACKED_ARGUMENTS}, softmaxMaxOut, softmaxSumOut,
                  attentionOutOut);
}

ACLNN_OP(FlashAttentionVarLenScoreV3, "aclnn_flash_attention_score.h", In query, Opt<In> queryRope, In key,
         Opt<In> keyRope, In value, Opt<In> pseOptional, Opt<In> dropMaskOptional,
         Opt<In> paddingMaskOptional, Opt<In> attenMaskOptional, Opt<Ints> prefixOptional,
         Opt<Ints> actualSeqQLenOptional, Opt<Ints> actualSeqKvLenOptional, Opt<Ints> qStartIdxOptional,
         Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens,
         Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode, Int pseType, Out softmaxMaxOut,
         Out softmaxSumOut, Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_not_given({softmaxOutOut});
  flash_attention({COMMON_ARGUMENTS, PSE_ARGUMENTS, PACKED_ARGUMENTS, ROPE_ARGUMENTS}, softmaxMaxOut,
                  softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionVarLenScoreV4, "aclnn_flash_attention_score.h", In query, In key, In value,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional,
         Opt<Ints> actualSeqKvLenOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens,
         Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode, Opt<Text> softmaxLayout,
         Out softmaxMaxOut, Out softmaxSumOut, Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_not_given({softmaxOutOut});
  flash_attention({COMMON_ARGUMENTS, PACKED_ARGUMENTS, .softmax_layout = softmaxLayout}, softmaxMaxOut,
                  softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionVarLenScoreV5, "aclnn_flash_attention_score.h", In query, Opt<In> queryRope, In key,
         Opt<In> keyRope, In value, Opt<In> pseOptional, Opt<In> dropMaskOptional,
         Opt<In> paddingMaskOptional, Opt<In> attenMaskOptional, Opt<In> sinkOptional,
         Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional, Opt<Ints> actualSeqKvLenOptional,
         Opt<Ints> qStartIdxOptional, Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb,
         Int preTokens, Int nextTokens, Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode,
         Int pseType, Opt<Text> softmaxLayout, Out softmaxMaxOut, Out softmaxSumOut, Opt<Out> softmaxOutOut,
         Out attentionOutOut) {
  expect_not_given({softmaxOutOut});
  flash_attention({ALL_ARGUMENTS}, softmaxMaxOut, softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionScoreGrad, "aclnn_flash_attention_score_grad.h", In query, In key, In value, In dy,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, In softmaxMax, In softmaxSum, Opt<In> softmaxInOptional, In attentionIn,
         Opt<Ints> prefixOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens, Int headNum,
         Text inputLayout, Int innerPrecise, Int sparseMode, Out dqOut, Out dkOut, Out dvOut,
         Opt<Out> dpseOut) {
  expect_not_given({softmaxInOptional});
  flash_attention_backward({COMMON_ARGUMENTS}, {dy, softmaxMax, softmaxSum, attentionIn},
                           {dqOut, dkOut, dvOut, dpseOut});
}

ACLNN_OP(FlashAttentionScoreGradV2, "aclnn_flash_attention_score_grad.h", In query, In key, In value, In dy,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, In softmaxMax, In softmaxSum, Opt<In> softmaxInOptional, In attentionIn,
         Opt<Ints> prefixOptional, Opt<Ints> qStartIdxOptional, Opt<Ints> kvStartIdxOptional, Real scaleValue,
         Real keepProb, Int preTokens, Int nextTokens, Int headNum, Text inputLayout, Int innerPrecise,
         Int sparseMode, Int pseType, Out dqOut, Out dkOut, Out dvOut, Opt<Out> dpseOut) {
  expect_not_given({softmaxInOptional});
  flash_attention_backward({COMMON_ARGUMENTS, PSE_ARGUMENTS}, {dy, softmaxMax, softmaxSum, attentionIn},
                           {dqOut, dkOut, dvOut, dpseOut});
}

ACLNN_OP(FlashAttentionScoreGradV3, "aclnn_flash_attention_score_grad.h", In query, In key, In value, In dy,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, In softmaxMax, In softmaxSum, Opt<In> softmaxInOptional, In attentionIn,
         Opt<In> sinkOptional, Opt<Ints> prefixOptional, Opt<Ints> qStartIdxOptional,
         Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens,
         Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode, Int pseType, Out dqOut, Out dkOut,
         Out dvOut, Opt<Out> dpseOut, Opt<Out> dsinkOut) {
  expect_not_given({softmaxInOptional});
  flash_attention_backward({COMMON_ARGUMENTS, PSE_ARGUMENTS, .sink = sinkOptional},
                           {dy, softmaxMax, softmaxSum, attentionIn},
                           {.query = dqOut, .key = dkOut, .value = dvOut, .pse = dpseOut, .sink = dsinkOut});
}

ACLNN_OP(FlashAttentionScoreGradV4, "aclnn_flash_attention_score_grad.h", In query, In key, In value, In dy,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, In softmaxMax, In softmaxSum, Opt<In> softmaxInOptional, In attentionIn,
         Opt<In> sinkOptional, Opt<In> queryRope, Opt<In> keyRope, Opt<In> dScaleQ, Opt<In> dScaleK,
         Opt<In> dScaleV, Opt<In> dScaleDy, Opt<In> dScaleO, Opt<Ints> prefixOptional,
         Opt<Ints> actualSeqQLenOptional, Opt<Ints> actualSeqKvLenOptional, Opt<Ints> qStartIdxOptional,
         Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens,
         Int headNum, Text inputLayout, Opt<Text> softmaxLayout, Int innerPrecise, Int sparseMode,
         Int pseType, Int seed, Int offset, Int outDtype, Out dqOut, Out dkOut, Out dvOut, Opt<Out> dqRopeOut,
         Opt<Out> dkRopeOut, Opt<Out> dpseOut, Opt<Out> dsinkOut) {
  expect_not_given({softmaxInOptional, dScaleQ, dScaleK, dScaleV, dScaleDy, dScaleO});
  expect_default(outDtype);
  flash_attention_backward({ALL_ARGUMENTS, .dropout_key = prim::RandomKey{seed, offset}},
                           {dy, softmaxMax, softmaxSum, attentionIn},
                           {.query = dqOut,
                            .key = dkOut,
                            .value = dvOut,
                            .pse = dpseOut,
                            .sink = dsinkOut,
                            .query_rope = dqRopeOut,
                            .key_rope = dkRopeOut});
}

ACLNN_OP(FlashAttentionUnpaddingScoreGrad, "aclnn_flash_attention_score_grad.h", In query, In key, In value,
         In dy, Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, In softmaxMax, In softmaxSum, Opt<In> softmaxInOptional, In attentionIn,
         Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional, Opt<Ints> actualSeqKvLenOptional,
         Real scaleValue, Real keepProb, Int preTokens, Int nextTokens, Int headNum, Text inputLayout,
         Int innerPrecise, Int sparseMode, Out dqOut, Out dkOut, Out dvOut, Opt<Out> dpseOut) {
  expect_not_given({softmaxInOptional});
  flash_attention_backward({COMMON_ARGUMENTS, PACKED_ARGUMENTS}, {dy, softmaxMax, softmaxSum, attentionIn},
                           {dqOut, dkOut, dvOut, dpseOut});
}

ACLNN_OP(FlashAttentionUnpaddingScoreGradV2, "aclnn_flash_attention_score_grad.h", In query, In key, In value,
         In dy, Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, In softmaxMax, In softmaxSum, Opt<In> softmaxInOptional, In attentionIn,
         Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional, Opt<Ints> actualSeqKvLenOptional,
         Opt<Ints> qStartIdxOptional, Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb,
         Int preTokens, Int nextTokens, Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode,
         Int pseType, Out dqOut, Out dkOut, Out dvOut, Opt<Out> dpseOut) {
  expect_not_given({softmaxInOptional});
  flash_attention_backward({COMMON_ARGUMENTS, PSE_ARGUMENTS, PACKED_ARGUMENTS},
                           {dy, softmaxMax, softmaxSum, attentionIn}, {dqOut, dkOut, dvOut, dpseOut});
}

ACLNN_OP(FlashAttentionUnpaddingScoreGradV3, "aclnn_flash_attention_score_grad.h", In query,
         Opt<In> queryRope, In key, Opt<In> keyRope, In value, In dy, Opt<In> pseOptional,
         Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional, Opt<In> attenMaskOptional, In softmaxMax,
         In softmaxSum, Opt<In> softmaxInOptional, In attentionIn, Opt<Ints> prefixOptional,
         Opt<Ints> actualSeqQLenOptional, Opt<Ints> actualSeqKvLenOptional, Opt<Ints> qStartIdxOptional,
         Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens,
         Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode, Int pseType, Out dqOut,
         Opt<Out> dqRopeOut, Out dkOut, Opt<Out> dkRopeOut, Out dvOut, Opt<Out> dpseOut) {
  expect_not_given({softmaxInOptional});
  flash_attention_backward({COMMON_ARGUMENTS, PSE_ARGUMENTS, PACKED_ARGUMENTS, ROPE_ARGUMENTS},
                           {dy, softmaxMax, softmaxSum, attentionIn},
                           {.query = dqOut,
                            .key = dkOut,
                            .value = dvOut,
                            .pse = dpseOut,
                            .sink = Out(Name{}),
                            .query_rope = dqRopeOut,
                            .key_rope = dkRopeOut});
}

ACLNN_OP(FlashAttentionUnpaddingScoreGradV4, "aclnn_flash_attention_score_grad.h", In query, In key, In value,
         In dy, Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, In softmaxMax, In softmaxSum, Opt<In> softmaxInOptional, In attentionIn,
         Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional, Opt<Ints> actualSeqKvLenOptional,
         Real scaleValue, Real keepProb, Int preTokens, Int nextTokens, Int headNum, Text inputLayout,
         Int innerPrecise, Int sparseMode, Out dqOut, Out dkOut, Out dvOut, Opt<Out> dpseOut,
         Opt<Text> softmaxLayout) {
  expect_not_given({softmaxInOptional});
  flash_attention_backward({COMMON_ARGUMENTS, PACKED_ARGUMENTS, .softmax_layout = softmaxLayout},
                           {dy, softmaxMax, softmaxSum, attentionIn}, {dqOut, dkOut, dvOut, dpseOut});
}

ACLNN_OP(FlashAttentionUnpaddingScoreGradV5, "aclnn_flash_attention_score_grad.h", In query,
         Opt<In> queryRope, In key, Opt<In> keyRope, In value, In dy, Opt<In> pseOptional,
         Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional, Opt<In> attenMaskOptional, In softmaxMax,
         In softmaxSum, Opt<In> softmaxInOptional, In attentionIn, Opt<In> sinkOptional,
         Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional, Opt<Ints> actualSeqKvLenOptional,
         Opt<Ints> qStartIdxOptional, Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb,
         Int preTokens, Int nextTokens, Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode,
         Int pseType, Opt<Text> softmaxLayout, Out dqOut, Opt<Out> dqRopeOut, Out dkOut, Opt<Out> dkRopeOut,
         Out dvOut, Opt<Out> dpseOut, Opt<Out> dsinkOut) {
  expect_not_given({softmaxInOptional});
  flash_attention_backward({ALL_ARGUMENTS}, {dy, softmaxMax, softmaxSum, attentionIn},
                           {.query = dqOut,
                            .key = dkOut,
                            .value = dvOut,
                            .pse = dpseOut,
                            .sink = dsinkOut,
                            .query_rope = dqRopeOut,
                            .key_rope = dkRopeOut});
}

}  // namespace foothill::ops
