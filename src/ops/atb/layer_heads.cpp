// ATB's operations other than attention. The modes are numbered as at the call sites in
// op-plugin:op_plugin/ops/atb.
#include "ops/atb/layers.h"
#include "ops/atb/parameters.h"

namespace foothill::ops {

using atb::built_for;
using atb::used_if;

ATB_OP(ReshapeAndCache, In key, Opt<In> value, In keyCache, Opt<In> valueCache, In slotMapping,
       Int32 compressType, Int32 kvCacheCfg, Out keyCacheOut, Opt<Out> valueCacheOut) {
  enum { kBoth, kKeyOnly, kBothInNz };
  built_for(compressType, {0});
  built_for(kvCacheCfg, {kBoth, kKeyOnly, kBothInNz});
  const bool has_value = kvCacheCfg != kKeyOnly;
  atb::reshape_and_cache(key, used_if(has_value, value), {keyCache, keyCacheOut},
                         {used_if(has_value, valueCache), used_if(has_value, valueCacheOut)}, slotMapping);
}

ATB_FUNCTION(PagedCacheLoad, In keyCache, In valueCache, In blockTables, In contextLens, InOut key,
             InOut value, Opt<In> seqStarts, Int8 kvCacheCfg, Flag isSeqLensCumsumMode, Flag hasSeqStarts) {
  enum { kNz, kNd };
  built_for(kvCacheCfg, {kNz, kNd});
  atb::paged_cache_load({.key_cache = keyCache,
                         .value_cache = valueCache,
                         .table = blockTables,
                         .lengths = contextLens,
                         .starts = used_if(hasSeqStarts, seqStarts),
                         .cumulative = isSeqLensCumsumMode,
                         .layout = kvCacheCfg == kNz ? CacheLayout::nz : CacheLayout::by_token},
                        key, value);
}

// Each token has its own row of cos and sin, so seqlen changes nothing.
ATB_OP(Rope, In query, In key, In cos, In sin, Lengths seqlen, Int32 rotaryCoeff, Int32 cosFormat, Out ropeQ,
       Out ropeK) {
  built_for(cosFormat, {0});
  std::ignore = seqlen;
  atb::rope(query, cos, sin, rotaryCoeff, ropeQ);
  atb::rope(key, cos, sin, rotaryCoeff, ropeK);
}

ATB_OP(Linear, In x, In weight, Opt<In> accum, Flag transposeA, Flag transposeB, Flag hasBias,
       Opt<Type> outDataType, Flag enAccum, Out output) {
  built_for(enAccum, {true});
  built_for(hasBias, {false});
  if (outDataType.present()) not_built("The mode with outDataType = {}", *outDataType);
  atb::accumulate_product({.x = x,
                           .weight = weight,
                           .transposes_x = transposeA,
                           .transposes_weight = transposeB,
                           .total = used_if(true, accum)},
                          output);
}

ATB_OP(Elewise, In x, In scale, Opt<In> offset, Int32 elewiseType, Out y) {
  constexpr int kQuantizePerChannel = 17;
  built_for(elewiseType, {kQuantizePerChannel});
  atb::quantize_channels(x, {scale, offset}, y);
}

ATB_OP(RmsNorm, In x, In gamma, In beta, In scale, In offset, Int32 layerType, Int32 quantType,
       Real32 epsilon, Flag rstd, Int32 precisionMode, Int32 modelType, Int32 dynamicQuantType, Out y) {
  constexpr int kPlainNorm = 1;
  constexpr int kInt8 = 2;
  built_for(layerType, {kPlainNorm});
  built_for(quantType, {kInt8});
  built_for(rstd, {false});
  for (const Int& each : {precisionMode, modelType, dynamicQuantType}) built_for(each, {0});
  atb::rms_norm_quant(x, {gamma, beta, epsilon}, {scale, offset}, y);
}

// idxArr holds 0 to 1023, which the chip's sort needs.
ATB_OP(GroupTopk, In token, In idxArr, Int32 groupNum, Int32 k, Int32 groupMultiFlag, Int32 n, Out output) {
  built_for(groupMultiFlag, {0, 1});
  std::ignore = idxArr;
  atb::group_topk(token, {groupNum, k, groupMultiFlag == 1 ? n : Int(n.name(), 1)}, output);
}

ATB_FUNCTION(FusedAddTopkDiv, In x, In addNum, Opt<In> mappingNum, Opt<In> mappingTable, Int groupNum,
             Int groupTopk, Int n, Int k, Int32 activationType, Flag isNorm, Real32 scale,
             Flag enableExpertMapping, Out y, Out indices) {
  constexpr int kSigmoid = 8;
  built_for(activationType, {kSigmoid});
  atb::fused_add_topk_div({.x = x,
                           .bias = addNum,
                           .choice = {groupNum, groupTopk, n},
                           .k = k,
                           .normalizes = isNorm,
                           .scale = scale,
                           .copy_counts = used_if(enableExpertMapping, mappingNum),
                           .copies = used_if(enableExpertMapping, mappingTable)},
                          y, indices);
}

// Only the int8 cache, which is not built, uses the last two scales.
ATB_FUNCTION(MLAPreprocess, In input, In gamma0, In beta0, Opt<In> quantScale0, Opt<In> quantOffset0,
             In wdqkv, In deScale0, Opt<In> bias0, In gamma1, In beta1, Opt<In> quantScale1,
             Opt<In> quantOffset1, In wuq, In deScale1, Opt<In> bias1, In gamma2, In cos, In sin, In wuk,
             In kvCache, In kvCacheRope, In slotmapping, Opt<In> ctkvScale, Opt<In> qNopeScale, UInt32 wdqDim,
             UInt32 qRopeDim, UInt32 kRopeDim, Real32 epsilon, UInt32 qRotaryCoeff, UInt32 kRotaryCoeff,
             Flag transposeWdq, Flag transposeWuq, Flag transposeWuk, Int32 cacheMode, Int32 quantMode,
             Out qOut0, Out kvCacheOut0, Out qOut1, Out kvCacheOut1) {
  enum { kPerTensor, kPerToken };
  built_for(cacheMode, {atb::kPlainCache, atb::kNzCache});
  built_for(quantMode, {kPerTensor, kPerToken});
  for (const Int& each : {wdqDim, qRopeDim, kRopeDim}) built_for(each, {0});
  for (const Int& each : {qRotaryCoeff, kRotaryCoeff}) built_for(each, {2});
  for (const Flag& each : {transposeWdq, transposeWuq, transposeWuk}) built_for(each, {true});
  std::ignore = std::tie(ctkvScale, qNopeScale);
  const bool fixed = quantMode == kPerTensor;
  atb::mla_preprocess(input,
                      {.down = {.norm = {gamma0, beta0, epsilon},
                                .factors = {used_if(fixed, quantScale0), used_if(fixed, quantOffset0)},
                                .weight = wdqkv,
                                .descale = deScale0,
                                .bias = bias0},
                       .up = {.norm = {gamma1, beta1, epsilon},
                              .factors = {used_if(fixed, quantScale1), used_if(fixed, quantOffset1)},
                              .weight = wuq,
                              .descale = deScale1,
                              .bias = bias1},
                       .key_norm = {gamma2, In(Name{"beta2"}), epsilon},
                       .cos = cos,
                       .sin = sin,
                       .absorbed = wuk,
                       .slots = slotmapping,
                       .layout = atb::latent_layout(cacheMode),
                       .keys = {kvCache, kvCacheOut0},
                       .key_ropes = {kvCacheRope, kvCacheOut1}},
                      qOut0, qOut1);
}

}  // namespace foothill::ops
