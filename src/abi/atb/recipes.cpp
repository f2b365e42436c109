// The operations that callers create from a parameter struct.
#include "abi/atb/operation.h"
#include "ops/atb/attention.h"
#include "ops/atb/layers.h"

namespace foothill::abi {
namespace {

using namespace atb::infer;
using ops::In;
using ops::atb::Masking;
using ops::atb::Quantization;

Recipe recipe_for(const PagedAttentionParam& param) {
  enum { kNoMask = 0, kAlibi = 2, kByRow = 3, kCompressed = 5 };
  enum { kUnquantized = 0, kCache = 1, kOnline = 3 };
  const bool several_queries = param.calcType == 1;
  const bool quantized = param.quantType != kUnquantized;
  Recipe recipe{"PagedAttentionOperation", {"query", "keyCache"}, {"attnOut"}};
  if (param.mlaVHeadSize == 0) recipe.inputs.push_back("valueCache");
  recipe.inputs.insert(recipe.inputs.end(), {"blockTables", "contextLens"});
  if (param.maskType != kNoMask) recipe.inputs.push_back("mask");
  if (several_queries) recipe.inputs.push_back("qSeqLens");
  if (quantized) recipe.inputs.insert(recipe.inputs.end(), {"kDescale", "vDescale"});
  recipe.built_for("maskType", param.maskType, {kNoMask, kAlibi, kByRow, kCompressed});
  recipe.built_for("quantType", param.quantType, {kUnquantized, kCache, kOnline});
  recipe.built_for("calcType", param.calcType, {0, 1});
  recipe.built_for("batchRunStatusEnable", param.batchRunStatusEnable, {false});
  recipe.built_for("hasQuantOffset", param.hasQuantOffset, {false});
  recipe.built_for("compressType", param.compressType, {0});
  recipe.built_for("scaleType", param.scaleType, {0});
  recipe.built_for("inputLayout", param.inputLayout, {0});
  const Masking masking = param.maskType == kAlibi        ? Masking::alibi
                          : param.maskType == kByRow      ? Masking::by_row
                          : param.maskType == kCompressed ? Masking::causal
                                                          : Masking::none;
  const Quantization quantization = param.quantType == kCache ? Quantization::cache
                                    : quantized               ? Quantization::all
                                                              : Quantization::none;
  recipe.record = [=](Binder& given) {
    const bool on_host = given.is_on_host("contextLens");
    const ops::atb::Attention call{given.in("query"),
                                   given.in("keyCache"),
                                   given.in_if(param.mlaVHeadSize == 0, "valueCache"),
                                   {{"headNum"}, param.headNum},
                                   {{"kvHeadNum"}, param.kvHeadNum},
                                   param.qkScale,
                                   masking,
                                   given.optional("mask"),
                                   given.on_host_if(several_queries, "qSeqLens"),
                                   given.on_host_if(on_host, "contextLens")};
    const ops::atb::Pages pages{given.in("blockTables"), given.in_if(!on_host, "contextLens")};
    const ops::atb::Descales descales{quantization, given.optional("kDescale"), given.optional("vDescale")};
    const ops::Out out = given.out("attnOut");
    if (param.quantType == kOnline) out.expect(dtype_from_code(param.outDataType));
    ops::atb::paged_attention(call, pages, descales, {{"mlaVHeadSize"}, param.mlaVHeadSize}, out);
  };
  return recipe;
}

// Each kernelType is met, as sums are in fp32. isTriuMask only promises that the mask is a triangle.
Recipe recipe_for(const SelfAttentionParam& param) {
  enum { kPacked = 3, kPrefix = 4 };
  enum { kNoMask, kNormal, kAlibi, kCompressed };
  const bool paged = param.calcType == kPrefix;
  const bool masked = param.maskType != kNoMask;
  Recipe recipe{"SelfAttentionOperation", {"query", "key", "value"}, {"output"}};
  if (paged) recipe.inputs.push_back("blockTables");
  if (masked) recipe.inputs.push_back("mask");
  recipe.inputs.push_back("seqLen");
  if (paged) recipe.inputs.push_back("kvSeqLen");
  recipe.built_for("calcType", param.calcType, {kPacked, kPrefix});
  recipe.built_for("maskType", param.maskType, {kNoMask, kNormal, kAlibi, kCompressed});
  if (paged) recipe.built_for("maskType", param.maskType, {kCompressed});
  recipe.built_for("kernelType", param.kernelType, {0, 1, 2});
  recipe.built_for("quantType", param.quantType, {0});
  recipe.built_for("qScale", param.qScale, {1});
  recipe.built_for("batchRunStatusEnable", param.batchRunStatusEnable, {false});
  recipe.built_for("clampType", param.clampType, {0});
  recipe.built_for("kvcacheCfg", param.kvcacheCfg, {0});
  recipe.built_for("scaleType", param.scaleType, {0});
  recipe.built_for("inputLayout", param.inputLayout, {0});
  recipe.built_for("mlaVHeadSize", param.mlaVHeadSize, {0});
  recipe.built_for("cacheType", param.cacheType, {0});
  recipe.built_for("windowSize", param.windowSize, {0});
  recipe.record = [=](Binder& given) {
    constexpr std::array kMaskings = {Masking::none, Masking::normal, Masking::alibi, Masking::causal};
    const ops::atb::Attention call{given.in("query"),
                                   given.in("key"),
                                   given.in("value"),
                                   {{"headNum"}, param.headNum},
                                   {{"kvHeadNum"}, param.kvHeadNum},
                                   param.qkScale,
                                   kMaskings.at(param.maskType),
                                   given.in_if(masked, "mask"),
                                   given.on_host("seqLen"),
                                   paged ? given.on_host("kvSeqLen") : given.on_host("seqLen", 1)};
    if (!paged) return ops::atb::self_attention(call, given.out("output"));
    const ops::atb::Pages pages{given.in("blockTables")};
    ops::atb::prefix_attention(call, pages, given.out("output"));
  };
  return recipe;
}

Recipe recipe_for(const ReshapeAndCacheParam& param) {
  enum { kBoth, kKeyOnly, kBothInNz };
  const bool has_value = param.kvCacheCfg != kKeyOnly;
  Recipe recipe{"ReshapeAndCacheOperation", {"key", "keyCache", "slotMapping"}, {"keyCacheOut"}};
  if (has_value) {
    recipe.inputs = {"key", "value", "keyCache", "valueCache", "slotMapping"};
    recipe.outputs.push_back("valueCacheOut");
  }
  recipe.built_for("compressType", param.compressType, {0});
  recipe.built_for("kvCacheCfg", param.kvCacheCfg, {kBoth, kKeyOnly, kBothInNz});
  recipe.record = [=](Binder& given) {
    const In key = given.in("key");
    const In value = given.in_if(has_value, "value");
    const In slots = given.in("slotMapping");
    const ops::atb::UpdatedCache keys{given.in("keyCache"), given.out("keyCacheOut")};
    const ops::atb::UpdatedCache values{given.in_if(has_value, "valueCache"),
                                        given.out_if(has_value, "valueCacheOut")};
    ops::atb::reshape_and_cache(key, value, keys, values, slots);
  };
  return recipe;
}

// Each token has its own row of cos and sin, so seqlen changes nothing.
Recipe recipe_for(const RopeParam& param) {
  Recipe recipe{"RopeOperation", {"query", "key", "cos", "sin", "seqlen"}, {"ropeQ", "ropeK"}};
  recipe.built_for("cosFormat", param.cosFormat, {0});
  recipe.record = [=](Binder& given) {
    const In query = given.in("query");
    const In key = given.in("key");
    const In cos = given.in("cos");
    const In sin = given.in("sin");
    const ops::Int parts({"rotaryCoeff"}, param.rotaryCoeff);
    ops::atb::rope(query, cos, sin, parts, given.out("ropeQ"));
    ops::atb::rope(key, cos, sin, parts, given.out("ropeK"));
  };
  return recipe;
}

Recipe recipe_for(const LinearParam& param) {
  Recipe recipe{"LinearOperation", {"x", "weight", "accum"}, {"output"}};
  recipe.built_for("enAccum", param.enAccum, {true});
  recipe.built_for("hasBias", param.hasBias, {false});
  recipe.built_for("outDataType", param.outDataType, {static_cast<int>(DType::undefined)});
  recipe.record = [=](Binder& given) {
    const ops::atb::Linear call{given.in("x"), given.in("weight"), param.transposeA, param.transposeB,
                                given.in("accum")};
    ops::atb::accumulate_product(call, given.out("output"));
  };
  return recipe;
}

Recipe recipe_for(const ElewiseParam& param) {
  constexpr int kQuantizePerChannel = 17;
  Recipe recipe{"ElewiseOperation", {"x", "scale", "offset"}, {"y"}};
  recipe.built_for("elewiseType", param.elewiseType, {kQuantizePerChannel});
  recipe.record = [](Binder& given) {
    const In x = given.in("x");
    const ops::atb::StaticScale factors{given.in("scale"), given.optional("offset")};
    ops::atb::quantize_channels(x, factors, given.out("y"));
  };
  return recipe;
}

Recipe recipe_for(const RmsNormParam& param) {
  constexpr int kPlainNorm = 1;
  constexpr int kInt8 = 2;
  Recipe recipe{"RmsNormOperation", {"x", "gamma", "beta", "scale", "offset"}, {"y"}};
  recipe.built_for("layerType", param.layerType, {kPlainNorm});
  recipe.built_for("quantType", param.quantType, {kInt8});
  recipe.built_for("rstd", param.rstd, {false});
  recipe.built_for("precisionMode", param.precisionMode, {0});
  recipe.built_for("modelType", param.modelType, {0});
  recipe.built_for("dynamicQuantType", param.dynamicQuantType, {0});
  recipe.record = [=](Binder& given) {
    const In x = given.in("x");
    const ops::atb::Norm norm{given.in("gamma"), given.in("beta"), param.epsilon};
    const ops::atb::StaticScale factors{given.in("scale"), given.in("offset")};
    ops::atb::rms_norm_quant(x, norm, factors, given.out("y"));
  };
  return recipe;
}

// idxArr holds 0 to 1023, which the chip's sort needs.
Recipe recipe_for(const GroupTopkParam& param) {
  Recipe recipe{"GroupTopkOperation", {"token", "idxArr"}, {"output"}};
  recipe.built_for("groupMultiFlag", param.groupMultiFlag, {0, 1});
  recipe.record = [=](Binder& given) {
    const In scores = given.in("token");
    const int64_t summed = param.groupMultiFlag == 1 ? param.n : 1;
    ops::atb::group_topk(scores, {{{"groupNum"}, param.groupNum}, {{"k"}, param.k}, {{"n"}, summed}},
                         given.out("output"));
  };
  return recipe;
}

}  // namespace
}  // namespace foothill::abi

namespace atb {

template <class Param>
Status CreateOperation(const Param& param, Operation** operation) {
  return foothill::abi::create_operation(operation, [&] { return foothill::abi::recipe_for(param); });
}

template Status CreateOperation(const infer::ElewiseParam&, Operation**);
template Status CreateOperation(const infer::GroupTopkParam&, Operation**);
template Status CreateOperation(const infer::LinearParam&, Operation**);
template Status CreateOperation(const infer::PagedAttentionParam&, Operation**);
template Status CreateOperation(const infer::ReshapeAndCacheParam&, Operation**);
template Status CreateOperation(const infer::RmsNormParam&, Operation**);
template Status CreateOperation(const infer::RopeParam&, Operation**);
template Status CreateOperation(const infer::SelfAttentionParam&, Operation**);

}  // namespace atb
