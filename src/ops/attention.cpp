// The versions of FlashAttentionScore and of its gradient.
#include "ops/attention_parts.h"
#include "ops/flash_attention.h"
#include "ops/op.h"

// Every version has these parameters, in an order of its own.
#define FLASH_ATTENTION_ARGUMENTS                                                                           \
  query, key, value, pseOptional, dropMaskOptional, paddingMaskOptional, attenMaskOptional, prefixOptional, \
      scaleValue, keepProb, preTokens, nextTokens, headNum, inputLayout, innerPrecise, sparseMode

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
  expect_unused({softmaxOutOut});
  flash_attention({FLASH_ATTENTION_ARGUMENTS}, softmaxMaxOut, softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionScoreV3, "aclnn_flash_attention_score.h", In query, In key, In value,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, Opt<In> sinkOptional, Opt<Ints> prefixOptional,
         Opt<Ints> qStartIdxOptional, Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb,
         Int preTokens, Int nextTokens, Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode,
         Int pseType, Out softmaxMaxOut, Out softmaxSumOut, Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_unused({softmaxOutOut});
  expect_no_starts(qStartIdxOptional, kvStartIdxOptional);
  FlashAttention call{FLASH_ATTENTION_ARGUMENTS};
  call.sink = sinkOptional;
  call.pse_type = pseType;
  flash_attention(call, softmaxMaxOut, softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionScoreV4, "aclnn_flash_attention_score.h", In query, In key, In value,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, Opt<In> queryRope, Opt<In> keyRope, Opt<In> dScaleQ, Opt<In> dScaleK,
         Opt<In> dScaleV, Opt<In> sinkOptional, Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional,
         Opt<Ints> actualSeqKvLenOptional, Opt<Ints> qStartIdxOptional, Opt<Ints> kvStartIdxOptional,
         Real scaleValue, Real keepProb, Int preTokens, Int nextTokens, Int headNum, Text inputLayout,
         Int innerPrecise, Int sparseMode, Int outDtype, Int pseType, Opt<Text> softmaxLayout, Int seed,
         Int offset, Out softmaxMaxOut, Out softmaxSumOut, Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_unused({queryRope, keyRope, dScaleQ, dScaleK, dScaleV, softmaxOutOut});
  expect_no_starts(qStartIdxOptional, kvStartIdxOptional);
  expect_default(outDtype);
  FlashAttention call{FLASH_ATTENTION_ARGUMENTS};
  call.query_ends = std::move(actualSeqQLenOptional);
  call.key_ends = std::move(actualSeqKvLenOptional);
  call.softmax_layout = softmaxLayout;
  call.sink = sinkOptional;
  call.pse_type = pseType;
  call.dropout_key = {seed, offset};
  flash_attention(call, softmaxMaxOut, softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionVarLenScore, "aclnn_flash_attention_score.h", In query, In key, In value,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional,
         Opt<Ints> actualSeqKvLenOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens,
         Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode, Out softmaxMaxOut,
         Out softmaxSumOut, Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_unused({softmaxOutOut});
  FlashAttention call{FLASH_ATTENTION_ARGUMENTS};
  call.query_ends = std::move(actualSeqQLenOptional);
  call.key_ends = std::move(actualSeqKvLenOptional);
  flash_attention(call, softmaxMaxOut, softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionVarLenScoreV4, "aclnn_flash_attention_score.h", In query, In key, In value,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional,
         Opt<Ints> actualSeqKvLenOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens,
         Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode, Opt<Text> softmaxLayout,
         Out softmaxMaxOut, Out softmaxSumOut, Opt<Out> softmaxOutOut, Out attentionOutOut) {
  expect_unused({softmaxOutOut});
  FlashAttention call{FLASH_ATTENTION_ARGUMENTS};
  call.query_ends = std::move(actualSeqQLenOptional);
  call.key_ends = std::move(actualSeqKvLenOptional);
  call.softmax_layout = softmaxLayout;
  flash_attention(call, softmaxMaxOut, softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionVarLenScoreV5, "aclnn_flash_attention_score.h", In query, Opt<In> queryRope, In key,
         Opt<In> keyRope, In value, Opt<In> pseOptional, Opt<In> dropMaskOptional,
         Opt<In> paddingMaskOptional, Opt<In> attenMaskOptional, Opt<In> sinkOptional,
         Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional, Opt<Ints> actualSeqKvLenOptional,
         Opt<Ints> qStartIdxOptional, Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb,
         Int preTokens, Int nextTokens, Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode,
         Int pseType, Opt<Text> softmaxLayout, Out softmaxMaxOut, Out softmaxSumOut, Opt<Out> softmaxOutOut,
         Out attentionOutOut) {
  expect_unused({queryRope, keyRope, softmaxOutOut});
  expect_no_starts(qStartIdxOptional, kvStartIdxOptional);
  FlashAttention call{FLASH_ATTENTION_ARGUMENTS};
  call.query_ends = std::move(actualSeqQLenOptional);
  call.key_ends = std::move(actualSeqKvLenOptional);
  call.softmax_layout = softmaxLayout;
  call.sink = sinkOptional;
  call.pse_type = pseType;
  flash_attention(call, softmaxMaxOut, softmaxSumOut, attentionOutOut);
}

ACLNN_OP(FlashAttentionScoreGrad, "aclnn_flash_attention_score_grad.h", In query, In key, In value, In dy,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, In softmaxMax, In softmaxSum, Opt<In> softmaxInOptional, In attentionIn,
         Opt<Ints> prefixOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens, Int headNum,
         Text inputLayout, Int innerPrecise, Int sparseMode, Out dqOut, Out dkOut, Out dvOut,
         Opt<Out> dpseOut) {
  expect_unused({softmaxInOptional});
  flash_attention_backward({FLASH_ATTENTION_ARGUMENTS}, {dy, softmaxMax, softmaxSum, attentionIn},
                           {dqOut, dkOut, dvOut, dpseOut});
}

ACLNN_OP(FlashAttentionScoreGradV3, "aclnn_flash_attention_score_grad.h", In query, In key, In value, In dy,
         Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, In softmaxMax, In softmaxSum, Opt<In> softmaxInOptional, In attentionIn,
         Opt<In> sinkOptional, Opt<Ints> prefixOptional, Opt<Ints> qStartIdxOptional,
         Opt<Ints> kvStartIdxOptional, Real scaleValue, Real keepProb, Int preTokens, Int nextTokens,
         Int headNum, Text inputLayout, Int innerPrecise, Int sparseMode, Int pseType, Out dqOut, Out dkOut,
         Out dvOut, Opt<Out> dpseOut, Opt<Out> dsinkOut) {
  expect_unused({softmaxInOptional});
  expect_no_starts(qStartIdxOptional, kvStartIdxOptional);
  FlashAttention call{FLASH_ATTENTION_ARGUMENTS};
  call.sink = sinkOptional;
  call.pse_type = pseType;
  flash_attention_backward(call, {dy, softmaxMax, softmaxSum, attentionIn},
                           {dqOut, dkOut, dvOut, dpseOut, dsinkOut});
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
  expect_unused({softmaxInOptional, queryRope, keyRope, dScaleQ, dScaleK, dScaleV, dScaleDy, dScaleO,
                 dqRopeOut, dkRopeOut});
  expect_no_starts(qStartIdxOptional, kvStartIdxOptional);
  expect_default(outDtype);
  FlashAttention call{FLASH_ATTENTION_ARGUMENTS};
  call.query_ends = std::move(actualSeqQLenOptional);
  call.key_ends = std::move(actualSeqKvLenOptional);
  call.softmax_layout = softmaxLayout;
  call.sink = sinkOptional;
  call.pse_type = pseType;
  call.dropout_key = {seed, offset};
  flash_attention_backward(call, {dy, softmaxMax, softmaxSum, attentionIn},
                           {dqOut, dkOut, dvOut, dpseOut, dsinkOut});
}

ACLNN_OP(FlashAttentionUnpaddingScoreGrad, "aclnn_flash_attention_score_grad.h", In query, In key, In value,
         In dy, Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, In softmaxMax, In softmaxSum, Opt<In> softmaxInOptional, In attentionIn,
         Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional, Opt<Ints> actualSeqKvLenOptional,
         Real scaleValue, Real keepProb, Int preTokens, Int nextTokens, Int headNum, Text inputLayout,
         Int innerPrecise, Int sparseMode, Out dqOut, Out dkOut, Out dvOut, Opt<Out> dpseOut) {
  expect_unused({softmaxInOptional});
  FlashAttention call{FLASH_ATTENTION_ARGUMENTS};
  call.query_ends = std::move(actualSeqQLenOptional);
  call.key_ends = std::move(actualSeqKvLenOptional);
  flash_attention_backward(call, {dy, softmaxMax, softmaxSum, attentionIn}, {dqOut, dkOut, dvOut, dpseOut});
}

ACLNN_OP(FlashAttentionUnpaddingScoreGradV4, "aclnn_flash_attention_score_grad.h", In query, In key, In value,
         In dy, Opt<In> pseOptional, Opt<In> dropMaskOptional, Opt<In> paddingMaskOptional,
         Opt<In> attenMaskOptional, In softmaxMax, In softmaxSum, Opt<In> softmaxInOptional, In attentionIn,
         Opt<Ints> prefixOptional, Opt<Ints> actualSeqQLenOptional, Opt<Ints> actualSeqKvLenOptional,
         Real scaleValue, Real keepProb, Int preTokens, Int nextTokens, Int headNum, Text inputLayout,
         Int innerPrecise, Int sparseMode, Out dqOut, Out dkOut, Out dvOut, Opt<Out> dpseOut,
         Opt<Text> softmaxLayout) {
  expect_unused({softmaxInOptional});
  FlashAttention call{FLASH_ATTENTION_ARGUMENTS};
  call.query_ends = std::move(actualSeqQLenOptional);
  call.key_ends = std::move(actualSeqKvLenOptional);
  call.softmax_layout = softmaxLayout;
  flash_attention_backward(call, {dy, softmaxMax, softmaxSum, attentionIn}, {dqOut, dkOut, dvOut, dpseOut});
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
  expect_unused({queryRope, keyRope, softmaxInOptional, dqRopeOut, dkRopeOut});
  expect_no_starts(qStartIdxOptional, kvStartIdxOptional);
  FlashAttention call{FLASH_ATTENTION_ARGUMENTS};
  call.query_ends = std::move(actualSeqQLenOptional);
  call.key_ends = std::move(actualSeqKvLenOptional);
  call.softmax_layout = softmaxLayout;
  call.sink = sinkOptional;
  call.pse_type = pseType;
  flash_attention_backward(call, {dy, softmaxMax, softmaxSum, attentionIn},
                           {dqOut, dkOut, dvOut, dpseOut, dsinkOut});
}

}  // namespace foothill::ops
