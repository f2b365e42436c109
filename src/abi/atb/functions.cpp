// The operations that callers reach as pairs of C functions. The types and the numbers of the modes are those
// of the call sites in op-plugin:op_plugin/ops/atb.
#include "abi/atb/operation.h"
#include "ops/atb/attention.h"
#include "ops/atb/layers.h"

using namespace foothill;
using namespace foothill::abi;
using ops::In;
using ops::atb::Masking;
using ops::atb::Quantization;
using Handle = const aclTensor*;

#define NAMED(tensor) \
  NamedTensor { #tensor, tensor }
#define SECOND_PHASE(Name)                                                                        \
  extern "C" atb::Status Name(void* workspace, uint64_t workspaceSize, atb::Operation* operation, \
                              atb::Context* /*context*/) {                                        \
    return second_phase(#Name, workspace, workspaceSize, operation);                              \
  }

namespace {

enum CacheMode { kPlainCache = 1, kInt8NzCache = 2, kNzCache = 3 };

ops::CacheLayout layout_for(int mode) {
  return mode == kPlainCache ? ops::CacheLayout::by_token : ops::CacheLayout::nz;
}

void built_for(const char* parameter, double value, std::initializer_list<double> built) {
  if (const std::string mode = unbuilt_mode(parameter, value, built); !mode.empty()) not_built("{}", mode);
}

}  // namespace

extern "C" atb::Status AtbPagedCacheLoadGetWorkspaceSize(Handle keyCache, Handle valueCache,
                                                         Handle blockTables, Handle contextLens, Handle key,
                                                         Handle value, Handle seqStarts, int8_t kvCacheCfg,
                                                         bool isSeqLensCumsumMode, bool hasSeqStarts,
                                                         uint64_t* workspaceSize, atb::Operation** operation,
                                                         atb::Context* context) {
  const auto record = [&](Binder& given) {
    enum { kNz, kNd };
    built_for("kvCacheCfg", kvCacheCfg, {kNz, kNd});
    const ops::CacheReading reading{given.in("keyCache"),
                                    given.in("valueCache"),
                                    given.in("blockTables"),
                                    given.in("contextLens"),
                                    given.in_if(hasSeqStarts, "seqStarts"),
                                    isSeqLensCumsumMode,
                                    kvCacheCfg == kNz ? ops::CacheLayout::nz : ops::CacheLayout::by_token};
    const ops::Out key_out = given.out("key");
    ops::atb::paged_cache_load(reading, key_out, given.out("value"));
  };
  return first_phase("AtbPagedCacheLoad",
                     {NAMED(keyCache), NAMED(valueCache), NAMED(blockTables), NAMED(contextLens), NAMED(key),
                      NAMED(value), NAMED(seqStarts)},
                     {workspaceSize, operation, context}, record);
}
SECOND_PHASE(AtbPagedCacheLoad)

extern "C" atb::Status AtbSelfAttentionPrefixEncoderGetWorkspaceSize(
    Handle query, Handle key, Handle value, Handle blockTables, Handle mask, Handle seqLen, Handle kvSeqLen,
    Handle /*slopes*/, int maskType, int64_t headNum, int64_t kvHeadNum, float qkScale, Handle attnOut,
    uint64_t* workspaceSize, atb::Operation** operation, atb::Context* context) {
  const auto record = [&](Binder& given) {
    enum { kCompressed = 3, kCausal = 9 };
    built_for("maskType", maskType, {kCompressed, kCausal});
    const ops::atb::Attention call{given.in("query"),
                                   given.in("key"),
                                   given.in("value"),
                                   {{"headNum"}, headNum},
                                   {{"kvHeadNum"}, kvHeadNum},
                                   qkScale,
                                   Masking::causal,
                                   given.in_if(maskType == kCompressed, "mask"),
                                   given.on_host("seqLen"),
                                   given.on_host("kvSeqLen")};
    const ops::atb::Pages pages{given.in("blockTables")};
    ops::atb::prefix_attention(call, pages, given.out("attnOut"));
  };
  return first_phase("AtbSelfAttentionPrefixEncoder",
                     {NAMED(query), NAMED(key), NAMED(value), NAMED(blockTables), NAMED(mask), NAMED(seqLen),
                      NAMED(kvSeqLen), NAMED(attnOut)},
                     {workspaceSize, operation, context}, record);
}
SECOND_PHASE(AtbSelfAttentionPrefixEncoder)

extern "C" atb::Status AtbMLAGetWorkspaceSize(Handle qNope, Handle qRope, Handle ctKV, Handle kRope,
                                              Handle blockTables, Handle contextLens, Handle /*mask*/,
                                              Handle qSeqLen, Handle qkDescale, Handle pvDescale,
                                              int64_t headNum, float qkScale, int64_t kvHeadNum, int maskType,
                                              int calcType, int cacheMode, Handle attenOut, Handle lse,
                                              uint64_t* workspaceSize, atb::Operation** operation,
                                              atb::Context* context) {
  const auto record = [&](Binder& given) {
    enum { kOneQuery, kSeveralQueries, kWithLogSum };
    built_for("maskType", maskType, {0});
    built_for("calcType", calcType, {kOneQuery, kSeveralQueries, kWithLogSum});
    built_for("cacheMode", cacheMode, {kPlainCache, kInt8NzCache, kNzCache});
    const bool quantized = cacheMode == kInt8NzCache;
    const ops::atb::Attention call{
        given.in("qNope"),
        given.in("ctKV"),
        In(ops::Name{"value"}),
        {{"headNum"}, headNum},
        {{"kvHeadNum"}, kvHeadNum},
        qkScale,
        Masking::none,
        In(ops::Name{"mask"}),
        given.on_host_if(calcType == kSeveralQueries || given.has("qSeqLen"), "qSeqLen"),
        given.on_host("contextLens")};
    const ops::atb::Pages pages{given.in("blockTables")};
    const ops::atb::Ropes ropes{given.in("qRope"), given.in("kRope")};
    const ops::atb::Descales descales{quantized ? Quantization::all : Quantization::none,
                                      given.in_if(quantized, "qkDescale"),
                                      given.in_if(quantized, "pvDescale")};
    const ops::Out out = given.out("attenOut");
    ops::atb::latent_attention(call, pages, layout_for(cacheMode), ropes, descales, out,
                               given.out_if(calcType == kWithLogSum, "lse"));
  };
  return first_phase(
      "AtbMLA",
      {NAMED(qNope), NAMED(qRope), NAMED(ctKV), NAMED(kRope), NAMED(blockTables), NAMED(contextLens),
       NAMED(qSeqLen), NAMED(qkDescale), NAMED(pvDescale), NAMED(attenOut), NAMED(lse)},
      {workspaceSize, operation, context}, record);
}
SECOND_PHASE(AtbMLA)

// Each kernelType is met, as sums are in fp32.
extern "C" atb::Status AtbRingMLAGetWorkspaceSize(Handle qNope, Handle qRope, Handle kNope, Handle kRope,
                                                  Handle value, Handle mask, Handle seqLen, Handle prevOut,
                                                  Handle prevLse, int64_t headNum, int64_t kvHeadNum,
                                                  float qkScale, int kernelType, int maskType,
                                                  int inputLayout, int calcType, Handle output,
                                                  Handle softmaxLse, uint64_t* workspaceSize,
                                                  atb::Operation** operation, atb::Context* context) {
  const auto record = [&](Binder& given) {
    enum { kJoins, kFirst };
    built_for("kernelType", kernelType, {0, 1});
    built_for("maskType", maskType, {0, 1});
    built_for("inputLayout", inputLayout, {0});
    built_for("calcType", calcType, {kJoins, kFirst});
    const ops::atb::Attention call{given.in("qNope"),
                                   given.in("kNope"),
                                   given.in("value"),
                                   {{"headNum"}, headNum},
                                   {{"kvHeadNum"}, kvHeadNum},
                                   qkScale,
                                   maskType == 0 ? Masking::none : Masking::causal,
                                   given.in_if(maskType != 0, "mask"),
                                   given.on_host("seqLen"),
                                   given.on_host("seqLen", 1)};
    const ops::atb::Ropes ropes{given.in("qRope"), given.in("kRope")};
    const ops::atb::Partial earlier{given.in_if(calcType == kJoins, "prevOut"),
                                    given.in_if(calcType == kJoins, "prevLse")};
    const ops::Out out = given.out("output");
    ops::atb::ring_attention(call, ropes, earlier, out, given.out("softmaxLse"));
  };
  return first_phase("AtbRingMLA",
                     {NAMED(qNope), NAMED(qRope), NAMED(kNope), NAMED(kRope), NAMED(value), NAMED(mask),
                      NAMED(seqLen), NAMED(prevOut), NAMED(prevLse), NAMED(output), NAMED(softmaxLse)},
                     {workspaceSize, operation, context}, record);
}
SECOND_PHASE(AtbRingMLA)

extern "C" atb::Status AtbFusedAddTopkDivGetWorkspaceSize(
    Handle x, Handle addNum, Handle mappingNum, Handle mappingTable, int64_t groupNum, int64_t groupTopk,
    int64_t n, int64_t k, int activationType, bool isNorm, float scale, bool enableExpertMapping, Handle y,
    Handle indices, uint64_t* workspaceSize, atb::Operation** operation, atb::Context* context) {
  const auto record = [&](Binder& given) {
    constexpr int kSigmoid = 8;
    built_for("activationType", activationType, {kSigmoid});
    const ops::atb::Gate gate{given.in("x"),
                              given.in("addNum"),
                              {{{"groupNum"}, groupNum}, {{"groupTopk"}, groupTopk}, {{"n"}, n}},
                              {{"k"}, k},
                              isNorm,
                              scale,
                              given.in_if(enableExpertMapping, "mappingNum"),
                              given.in_if(enableExpertMapping, "mappingTable")};
    const ops::Out weights = given.out("y");
    ops::atb::fused_add_topk_div(gate, weights, given.out("indices"));
  };
  return first_phase(
      "AtbFusedAddTopkDiv",
      {NAMED(x), NAMED(addNum), NAMED(mappingNum), NAMED(mappingTable), NAMED(y), NAMED(indices)},
      {workspaceSize, operation, context}, record);
}
SECOND_PHASE(AtbFusedAddTopkDiv)

extern "C" atb::Status AtbMLAPreprocessGetWorkspaceSize(
    Handle input, Handle gamma0, Handle beta0, Handle quantScale0, Handle quantOffset0, Handle wdqkv,
    Handle deScale0, Handle bias0, Handle gamma1, Handle beta1, Handle quantScale1, Handle quantOffset1,
    Handle wuq, Handle deScale1, Handle bias1, Handle gamma2, Handle cos, Handle sin, Handle wuk,
    Handle kvCache, Handle kvCacheRope, Handle slotmapping, Handle /*ctkvScale*/, Handle /*qNopeScale*/,
    uint32_t wdqDim, uint32_t qRopeDim, uint32_t kRopeDim, float epsilon, uint32_t qRotaryCoeff,
    uint32_t kRotaryCoeff, bool transposeWdq, bool transposeWuq, bool transposeWuk, int cacheMode,
    int quantMode, Handle qOut0, Handle kvCacheOut0, Handle qOut1, Handle kvCacheOut1,
    uint64_t* workspaceSize, atb::Operation** operation, atb::Context* context) {
  const auto record = [&](Binder& given) {
    enum { kPerTensor, kPerToken };
    built_for("cacheMode", cacheMode, {kPlainCache, kNzCache});
    built_for("quantMode", quantMode, {kPerTensor, kPerToken});
    built_for("wdqDim", wdqDim, {0});
    built_for("qRopeDim", qRopeDim, {0});
    built_for("kRopeDim", kRopeDim, {0});
    built_for("qRotaryCoeff", qRotaryCoeff, {2});
    built_for("kRotaryCoeff", kRotaryCoeff, {2});
    built_for("transposeWdq", transposeWdq, {true});
    built_for("transposeWuq", transposeWuq, {true});
    built_for("transposeWuk", transposeWuk, {true});
    const bool fixed = quantMode == kPerTensor;
    const In x = given.in("input");
    const ops::atb::LatentLayer layer{
        .down = {{given.in("gamma0"), given.in("beta0"), epsilon},
                 {given.in_if(fixed, "quantScale0"), given.in_if(fixed, "quantOffset0")},
                 given.in("wdqkv"),
                 given.in("deScale0"),
                 given.optional("bias0")},
        .up = {{given.in("gamma1"), given.in("beta1"), epsilon},
               {given.in_if(fixed, "quantScale1"), given.in_if(fixed, "quantOffset1")},
               given.in("wuq"),
               given.in("deScale1"),
               given.optional("bias1")},
        .key_norm = {given.in("gamma2"), In(ops::Name{"beta2"}), epsilon},
        .cos = given.in("cos"),
        .sin = given.in("sin"),
        .absorbed = given.in("wuk"),
        .slots = given.in("slotmapping"),
        .layout = layout_for(cacheMode),
        .keys = {given.in("kvCache"), given.out("kvCacheOut0")},
        .key_ropes = {given.in("kvCacheRope"), given.out("kvCacheOut1")}};
    const ops::Out query = given.out("qOut0");
    ops::atb::mla_preprocess(x, layer, query, given.out("qOut1"));
  };
  return first_phase(
      "AtbMLAPreprocess",
      {NAMED(input),       NAMED(gamma0),       NAMED(beta0), NAMED(quantScale0), NAMED(quantOffset0),
       NAMED(wdqkv),       NAMED(deScale0),     NAMED(bias0), NAMED(gamma1),      NAMED(beta1),
       NAMED(quantScale1), NAMED(quantOffset1), NAMED(wuq),   NAMED(deScale1),    NAMED(bias1),
       NAMED(gamma2),      NAMED(cos),          NAMED(sin),   NAMED(wuk),         NAMED(kvCache),
       NAMED(kvCacheRope), NAMED(slotmapping),  NAMED(qOut0), NAMED(kvCacheOut0), NAMED(qOut1),
       NAMED(kvCacheOut1)},
      {workspaceSize, operation, context}, record);
}
SECOND_PHASE(AtbMLAPreprocess)
