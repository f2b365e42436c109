// ATB's attention operations. The modes are numbered as at the call sites in op-plugin:op_plugin/ops/atb.
// Every kernelType is met, since sums are in fp32.
#include "ops/atb/attention.h"
#include "ops/atb/parameters.h"

namespace foothill::ops {

using atb::built_for;
using atb::host_values;
using atb::Masking;
using atb::Quantization;
using atb::used_if;

ATB_OP(PagedAttention, In query, In keyCache, Opt<In> valueCache, In blockTables, Lengths contextLens,
       Opt<In> mask, Opt<Lengths> qSeqLens, Opt<In> kDescale, Opt<In> vDescale, Int32 headNum, Real32 qkScale,
       Int32 kvHeadNum, Int32 maskType, Flag batchRunStatusEnable, Int32 quantType, Opt<Type> outDataType,
       Flag hasQuantOffset, Int32 compressType, Int32 calcType, Int32 scaleType, Int32 inputLayout,
       UInt32 mlaVHeadSize, Out attnOut) {
  enum { kNoMask = 0, kAlibi = 2, kByRow = 3, kCompressed = 5 };
  enum { kUnquantized = 0, kCache = 1, kOnline = 3 };
  built_for(maskType, {kNoMask, kAlibi, kByRow, kCompressed});
  built_for(quantType, {kUnquantized, kCache, kOnline});
  built_for(calcType, {0, 1});
  for (const Flag& each : {batchRunStatusEnable, hasQuantOffset}) built_for(each, {false});
  for (const Int& each : {compressType, scaleType, inputLayout}) built_for(each, {0});
  const Masking masking = maskType == kAlibi        ? Masking::alibi
                          : maskType == kByRow      ? Masking::by_row
                          : maskType == kCompressed ? Masking::causal
                                                    : Masking::none;
  const Quantization quantization = quantType == kCache    ? Quantization::cache
                                    : quantType == kOnline ? Quantization::all
                                                           : Quantization::none;
  if (quantType == kOnline) attnOut.expect(outDataType.or_else(attnOut.dtype()));
  const bool on_host = atb::is_on_host(contextLens);
  atb::paged_attention({.query = query,
                        .key = keyCache,
                        .value = used_if(mlaVHeadSize == 0, valueCache),
                        .heads = headNum,
                        .key_heads = kvHeadNum,
                        .scale = qkScale,
                        .masking = masking,
                        .mask = mask,
                        .query_lengths = host_values(used_if(calcType == 1, qSeqLens)),
                        .key_lengths = host_values(used_if(on_host, contextLens))},
                       {blockTables, used_if(!on_host, contextLens)}, {quantization, kDescale, vDescale},
                       mlaVHeadSize, attnOut);
}

// The struct's isTriuMask only promises that the mask is a triangle.
ATB_OP(SelfAttention, In query, In key, In value, Opt<In> blockTables, Opt<In> mask, Lengths seqLen,
       Opt<Lengths> kvSeqLen, Int32 quantType, Int32 headNum, Int32 kvHeadNum, Real32 qScale, Real32 qkScale,
       Flag batchRunStatusEnable, Int32 calcType, Int32 kernelType, Int32 clampType, Int32 maskType,
       Int32 kvcacheCfg, Int32 scaleType, Int32 inputLayout, UInt32 mlaVHeadSize, Int8 cacheType,
       UInt32 windowSize, Out output) {
  enum { kPacked = 3, kPrefix = 4 };
  enum { kNoMask, kNormal, kAlibi, kCompressed };
  constexpr std::array kMaskings = {Masking::none, Masking::normal, Masking::alibi, Masking::causal};
  const bool paged = calcType == kPrefix;
  built_for(calcType, {kPacked, kPrefix});
  built_for(maskType, {kNoMask, kNormal, kAlibi, kCompressed});
  if (paged) built_for(maskType, {kCompressed});
  built_for(kernelType, {0, 1, 2});
  built_for(qScale, {1});
  built_for(batchRunStatusEnable, {false});
  for (const Int& each :
       {quantType, clampType, kvcacheCfg, scaleType, inputLayout, mlaVHeadSize, cacheType, windowSize}) {
    built_for(each, {0});
  }
  const atb::Attention call{
      .query = query,
      .key = key,
      .value = value,
      .heads = headNum,
      .key_heads = kvHeadNum,
      .scale = qkScale,
      .masking = kMaskings.at(maskType),
      .mask = used_if(maskType != kNoMask, mask),
      .query_lengths = host_values(seqLen),
      .key_lengths = paged ? host_values(used_if(true, kvSeqLen)) : host_values(seqLen, 1)};
  if (!paged) return atb::self_attention(call, output);
  atb::prefix_attention(call, {used_if(true, blockTables)}, output);
}

// Only the masks that are not built use the slopes.
ATB_FUNCTION(SelfAttentionPrefixEncoder, In query, In key, In value, In blockTables, Opt<In> mask,
             Lengths seqLen, Lengths kvSeqLen, Opt<In> slopes, Int32 maskType, Int headNum, Int kvHeadNum,
             Real32 qkScale, Out attnOut) {
  enum { kCompressed = 3, kCausal = 9 };
  built_for(maskType, {kCompressed, kCausal});
  std::ignore = slopes;
  atb::prefix_attention({.query = query,
                         .key = key,
                         .value = value,
                         .heads = headNum,
                         .key_heads = kvHeadNum,
                         .scale = qkScale,
                         .masking = Masking::causal,
                         .mask = used_if(maskType == kCompressed, mask),
                         .query_lengths = host_values(seqLen),
                         .key_lengths = host_values(kvSeqLen)},
                        {blockTables}, attnOut);
}

ATB_FUNCTION(MLA, In qNope, In qRope, In ctKV, In kRope, In blockTables, Lengths contextLens, Opt<In> mask,
             Opt<Lengths> qSeqLen, Opt<In> qkDescale, Opt<In> pvDescale, Int headNum, Real32 qkScale,
             Int kvHeadNum, Int32 maskType, Int32 calcType, Int32 cacheMode, Out attenOut, Opt<Out> lse) {
  enum { kOneQuery, kSeveralQueries, kWithLogSum };
  built_for(maskType, {0});
  built_for(calcType, {kOneQuery, kSeveralQueries, kWithLogSum});
  built_for(cacheMode, {atb::kPlainCache, atb::kInt8NzCache, atb::kNzCache});
  if (calcType == kSeveralQueries) qSeqLen.expect_present();
  const bool quantized = cacheMode == atb::kInt8NzCache;
  atb::latent_attention({.query = qNope,
                         .key = ctKV,
                         .value = In(Name{"value"}),
                         .heads = headNum,
                         .key_heads = kvHeadNum,
                         .scale = qkScale,
                         .masking = Masking::none,
                         .mask = used_if(false, mask),
                         .query_lengths = host_values(qSeqLen),
                         .key_lengths = host_values(contextLens)},
                        {blockTables}, atb::latent_layout(cacheMode), {qRope, kRope},
                        {quantized ? Quantization::all : Quantization::none, used_if(quantized, qkDescale),
                         used_if(quantized, pvDescale)},
                        attenOut, used_if(calcType == kWithLogSum, lse));
}

ATB_FUNCTION(RingMLA, In qNope, In qRope, In kNope, In kRope, In value, Opt<In> mask, Lengths seqLen,
             Opt<In> prevOut, Opt<In> prevLse, Int headNum, Int kvHeadNum, Real32 qkScale, Int32 kernelType,
             Int32 maskType, Int32 inputLayout, Int32 calcType, Out output, Out softmaxLse) {
  enum { kJoins, kFirst };
  built_for(kernelType, {0, 1});
  built_for(maskType, {0, 1});
  built_for(inputLayout, {0});
  built_for(calcType, {kJoins, kFirst});
  atb::ring_attention({.query = qNope,
                       .key = kNope,
                       .value = value,
                       .heads = headNum,
                       .key_heads = kvHeadNum,
                       .scale = qkScale,
                       .masking = maskType == 0 ? Masking::none : Masking::causal,
                       .mask = used_if(maskType != 0, mask),
                       .query_lengths = host_values(seqLen),
                       .key_lengths = host_values(seqLen, 1)},
                      {qRope, kRope},
                      {used_if(calcType == kJoins, prevOut), used_if(calcType == kJoins, prevLse)}, output,
                      softmaxLse);
}

}  // namespace foothill::ops
