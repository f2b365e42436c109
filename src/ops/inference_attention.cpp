// Attention for inference, without quantisation, paging or shared prefixes.
#include <algorithm>
#include <limits>
#include <tuple>

#include "ops/attention_layout.h"
#include "ops/attention_parts.h"
#include "ops/op.h"
#include "prim/attend.h"

namespace foothill::ops {
namespace {

constexpr Source kPromptDocs{
    "op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-npu_prompt_flash_attention.md"};
constexpr Source kIncreDocs{"op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-npu_incre_flash_attention.md"};
constexpr Source kFusedDocs{
    "op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_infer_attention_score.md"};
constexpr Source kLaserSource{"MindIE-SD:csrc/ops/laser_attention"};
constexpr int64_t kMostHeadSize = 512;

struct Inference {
  Source docs;
  const In& query;
  const In& key;
  const In& value;
  const In& pse;
  const In& mask;
  Ints query_lengths;
  Ints key_lengths;
  Int heads;
  Int key_heads;
  Real scale;
  Text layout;
  Int inner_precise;
  Sparse mode = Sparse::mask;
  Int pre_tokens{Name{}};
  Int next_tokens{Name{}};
};

Sparse mode_of(const Int& sparse_mode) { return static_cast<Sparse>(sparse_mode.within(0, 4)); }

const In& only(const Ins& list) {
  if (list.size() > 1) not_built("Attention with more than one tensor in {}", list.name());
  return list[0];
}

// Names such as BNSD_BSND give the inputs' layout and then the output's.
std::pair<AttentionLayout, AttentionLayout> layouts(const Text& name) {
  const std::string_view letters = name;
  if (letters == "BNSD_BSND") {
    return {AttentionLayout({name.name(), "BNSD"}), AttentionLayout({name.name(), "BSND"})};
  }
  if (letters.find('_') != std::string_view::npos || letters == "NTD") {
    not_built("Attention in layout {}", letters);
  }
  return {AttentionLayout(name), AttentionLayout(name)};
}

// One length may serve for the whole batch.
int64_t valid_length(const Ints& lengths, int64_t batch, int64_t most) {
  if (lengths.empty()) return most;
  return Int(lengths.name(), lengths[lengths.size() == 1 ? 0 : batch]).within(0, most);
}

std::vector<AttentionPart> padded_parts(const Inference& call, const Tensor& query, const Tensor& key) {
  const int64_t batches = query.size(0);
  const int64_t step = call.query_lengths.size() > 1 || call.key_lengths.size() > 1 ? 1 : batches;
  std::vector<AttentionPart> parts;
  for (int64_t batch = 0; batch < batches; batch += step) {
    const int64_t queries = valid_length(call.query_lengths, batch, query.size(2));
    parts.push_back({{batch, step}, {0, queries}, {0, valid_length(call.key_lengths, batch, key.size(2))}});
    if (queries < query.size(2)) parts.push_back({{batch, step}, {queries, query.size(2) - queries}, {}});
  }
  return parts;
}

// A mask or bias as [B or 1, N or 1, rows, columns], which must cover the part's scores.
Tensor covering(const In& given, const Tensor& query, const AttentionPart& part) {
  if (!given.present()) return {};
  given.expect_rank(2, 4);
  Tensor x = given;
  if (x.rank() == 2) x = x.unsqueeze(query.size(2) == 1 && x.size(0) == query.size(0) ? 1 : 0);
  if (x.rank() == 3) x = x.unsqueeze(1);
  const auto spreads = [&](int axis) { return x.size(axis) == 1 || x.size(axis) == query.size(axis); };
  require(spreads(0) && spreads(1) && x.size(2) >= part.queries.count && x.size(3) >= part.keys.count,
          "Tensor {} has shape {}, which does not cover scores of shape {}.", given.name(), given.shape(),
          Dims{query.size(0), query.size(1), part.queries.count, part.keys.count});
  return part.of_scores(x);
}

void check_options(const Inference& call, const Tensor& query, const Tensor& key) {
  call.pse.expect_dtype_of(call.query);
  call.mask.allow(kBool | kI8 | kU8, call.docs);
  call.inner_precise.within(0, 3);  // each is met: sums are fp32, and hidden rows are handled
  require(key.size(1) == (call.key_heads == 0 ? call.heads : call.key_heads),
          "{} is {}, but key has {} heads and query {}.", call.key_heads.name(), *call.key_heads, key.size(1),
          query.size(1));
  chip_requires(query.size(3) <= kMostHeadSize, call.docs, "The head size is {}, but the most is {}.",
                query.size(3), kMostHeadSize);
  if (!is_compressed(call.mode)) return;
  const In& mask = call.mask;
  chip_requires(mask.present() && mask.numel() == kCompressedMaskSize * kCompressedMaskSize &&
                    mask.size(-1) == kCompressedMaskSize,
                call.docs, "With this sparseMode, {} must have shape [2048, 2048].", mask.name());
}

// Gives the logarithm of each query's sum of exp(score), as [B, N, S, 1], or [T, N, 1] for TND.
Tensor infer(const Inference& call, const Out& out) {
  for (const In* tensor : {&call.query, &call.key, &call.value}) {
    if (tensor->dtype() == DType::i8) not_built("Attention with a quantised {}", tensor->name());
  }
  call.query.allow(kF16 | kBf16, call.docs);
  const auto [layout, out_layout] = layouts(call.layout);
  const auto [query, key, value] = layout.split(call.query, call.key, call.value, call.heads);
  check_options(call, query, key);
  out.expect_dtype_of(call.query);
  Plan& plan = query.plan();
  const Tensor result = plan.empty(out_layout.shape_of(query.shape().with(3, value.size(3))), out.dtype());
  const Tensor max = plan.empty(query.shape().with(3, 1), DType::f32);
  const Tensor sum = plan.empty(max.shape(), DType::f32);
  for (AttentionPart part :
       layout.is_packed() ? packed_parts(call.query_lengths, query.size(2), call.key_lengths, key.size(2))
                          : padded_parts(call, query, key)) {
    prim::AttentionInputs in{part.of_queries(query), part.of_keys(key), part.of_keys(value)};
    if (part.queries.count > 0 && part.keys.count > 0) {
      in.bias = covering(call.pse, query, part);
      if (!is_compressed(call.mode)) in.hidden = covering(call.mask, query, part);
      if (call.mask.present()) part.set_band(call.mode, call.pre_tokens, call.next_tokens, call.docs);
    }
    in.rule = part.rule;
    in.rule.scale = call.scale;
    prim::attend(in, {part.of_queries(out_layout.heads_first(result, call.heads)), part.of_queries(max),
                      part.of_queries(sum)});
  }
  out = result;
  const Tensor log_sum = max + log(sum);
  return layout.is_packed() ? log_sum.squeeze(0).transpose(0, 1) : log_sum;
}

// In layout TND, FusedInferAttentionScore takes no padding after the last sequence.
void check_packed(const Inference& call) {
  constexpr int64_t kMostPackedHeadSize = 256;
  const auto check_total = [](const In& tokens, const Ints& ends, Source report) {
    tokens.expect_rank(3);
    chips_require(kA2 | kA3, ends.empty() || ends[ends.size() - 1] == tokens.size(0), report,
                  "{} is {}, but must end at the {} tokens of {}.", ends.name(), ends, tokens.size(0),
                  tokens.name());
  };
  check_total(call.query, call.query_lengths, {"github.com/vllm-project/vllm-ascend/issues/6076"});
  check_total(call.key, call.key_lengths, {"github.com/vllm-project/vllm-ascend/pull/5397"});
  chips_require(
      kA2 | kA3, call.query.size(2) <= kMostPackedHeadSize, {"github.com/vllm-project/vllm-ascend/pull/9632"},
      "The head size is {}, but the most in layout TND is {}.", call.query.size(2), kMostPackedHeadSize);
}

// For a layout with a batch axis.
int64_t query_count(const In& query, const Text& layout, const Int& heads) {
  return layouts(layout).first.heads_first(query, heads.at_least(1)).size(2);
}

// The options describe tensors that are absent.
void expect_plain(std::initializer_list<Ints> unused, std::initializer_list<Int> options) {
  for (const Ints& list : unused) {
    if (!list.empty()) not_built("Attention with {}", list.name());
  }
  for (const Int& option : options) option.at_least(0);
}

void infer_fused(Inference call, bool wants_log_sum, const Out& out, const Out& log_sum_out) {
  if (*call.layout == "TND") check_packed(call);
  // A single query is a step of decoding, for which the sparse modes do not count.
  if (*call.layout != "TND" && query_count(call.query, call.layout, call.heads) == 1)
    call.mode = Sparse::mask;
  const Tensor log_sum = infer(call, out);
  if (wants_log_sum) log_sum_out.expect_present();
  if (log_sum_out.present()) log_sum_out = wants_log_sum ? log_sum : full_like(log_sum_out, 0);
}

}  // namespace

ACLNN_OP(PromptFlashAttentionV3, "aclnn_prompt_flash_attention_v3.h", In query, In key, In value,
         Opt<In> pseShift, Opt<In> attenMask, Opt<Ints> actualSeqLengths, Opt<Ints> actualSeqLengthsKv,
         Opt<In> deqScale1, Opt<In> quantScale1, Opt<In> deqScale2, Opt<In> quantScale2, Opt<In> quantOffset2,
         Int numHeads, Real scaleValue, Int preTokens, Int nextTokens, Text inputLayout, Int numKeyValueHeads,
         Int sparseMode, Int innerPrecise, Out attentionOut) {
  expect_unused({deqScale1, quantScale1, deqScale2, quantScale2, quantOffset2});
  infer({kPromptDocs, query, key, value, pseShift, attenMask, actualSeqLengths, actualSeqLengthsKv, numHeads,
         numKeyValueHeads, scaleValue, inputLayout, innerPrecise, mode_of(sparseMode), preTokens, nextTokens},
        attentionOut);
}

ACLNN_OP(IncreFlashAttentionV4, "aclnn_incre_flash_attention_v4.h", In query, Ins key, Ins value,
         Opt<In> pseShift, Opt<In> attenMask, Opt<Ints> actualSeqLengths, Opt<In> dequantScale1,
         Opt<In> quantScale1, Opt<In> dequantScale2, Opt<In> quantScale2, Opt<In> quantOffset2,
         Opt<In> antiquantScale, Opt<In> antiquantOffset, Opt<In> blockTable, Opt<In> kvPaddingSize,
         Int numHeads, Real scaleValue, Text inputLayout, Int numKeyValueHeads, Int blockSize,
         Int innerPrecise, Out attentionOut) {
  expect_unused({dequantScale1, quantScale1, dequantScale2, quantScale2, quantOffset2, antiquantScale,
                 antiquantOffset, blockTable, kvPaddingSize});
  blockSize.at_least(0);  // it describes blockTable
  infer({kIncreDocs, query, only(key), only(value), pseShift, attenMask, Ints(actualSeqLengths.name()),
         actualSeqLengths, numHeads, numKeyValueHeads, scaleValue, inputLayout, innerPrecise},
        attentionOut);
}

ACLNN_OP(FusedInferAttentionScoreV2, "aclnn_fused_infer_attention_score_v2.h", In query, Ins key, Ins value,
         Opt<In> pseShift, Opt<In> attenMask, Opt<Ints> actualSeqLengths, Opt<Ints> actualSeqLengthsKv,
         Opt<In> deqScale1, Opt<In> quantScale1, Opt<In> deqScale2, Opt<In> quantScale2, Opt<In> quantOffset2,
         Opt<In> antiquantScale, Opt<In> antiquantOffset, Opt<In> blockTable, Opt<In> queryPaddingSize,
         Opt<In> kvPaddingSize, Opt<In> keyAntiquantScale, Opt<In> keyAntiquantOffset,
         Opt<In> valueAntiquantScale, Opt<In> valueAntiquantOffset, Opt<In> keySharedPrefix,
         Opt<In> valueSharedPrefix, Opt<Ints> actualSharedPrefixLen, Int numHeads, Real scaleValue,
         Int preTokens, Int nextTokens, Text inputLayout, Int numKeyValueHeads, Int sparseMode,
         Int innerPrecise, Int blockSize, Int antiquantMode, Flag softmaxLseFlag, Int keyAntiquantMode,
         Int valueAntiquantMode, Out attentionOut, Opt<Out> softmaxLse) {
  expect_unused({deqScale1, quantScale1, deqScale2, quantScale2, quantOffset2, antiquantScale,
                 antiquantOffset, blockTable, queryPaddingSize, kvPaddingSize, keyAntiquantScale,
                 keyAntiquantOffset, valueAntiquantScale, valueAntiquantOffset, keySharedPrefix,
                 valueSharedPrefix});
  expect_plain({actualSharedPrefixLen}, {blockSize, antiquantMode, keyAntiquantMode, valueAntiquantMode});
  infer_fused({kFusedDocs, query, only(key), only(value), pseShift, attenMask, actualSeqLengths,
               actualSeqLengthsKv, numHeads, numKeyValueHeads, scaleValue, inputLayout, innerPrecise,
               mode_of(sparseMode), preTokens, nextTokens},
              softmaxLseFlag, attentionOut, softmaxLse);
}

ACLNN_OP(FusedInferAttentionScoreV3, "aclnn_fused_infer_attention_score_v3.h", In query, Ins key, Ins value,
         Opt<In> pseShift, Opt<In> attenMask, Opt<Ints> actualSeqLengths, Opt<Ints> actualSeqLengthsKv,
         Opt<In> deqScale1, Opt<In> quantScale1, Opt<In> deqScale2, Opt<In> quantScale2, Opt<In> quantOffset2,
         Opt<In> antiquantScale, Opt<In> antiquantOffset, Opt<In> blockTable, Opt<In> queryPaddingSize,
         Opt<In> kvPaddingSize, Opt<In> keyAntiquantScale, Opt<In> keyAntiquantOffset,
         Opt<In> valueAntiquantScale, Opt<In> valueAntiquantOffset, Opt<In> keySharedPrefix,
         Opt<In> valueSharedPrefix, Opt<Ints> actualSharedPrefixLen, Opt<In> queryRope, Opt<In> keyRope,
         Opt<In> keyRopeAntiquantScale, Int numHeads, Real scaleValue, Int preTokens, Int nextTokens,
         Text inputLayout, Int numKeyValueHeads, Int sparseMode, Int innerPrecise, Int blockSize,
         Int antiquantMode, Flag softmaxLseFlag, Int keyAntiquantMode, Int valueAntiquantMode,
         Out attentionOut, Opt<Out> softmaxLse) {
  expect_unused({deqScale1, quantScale1, deqScale2, quantScale2, quantOffset2, antiquantScale,
                 antiquantOffset, blockTable, queryPaddingSize, kvPaddingSize, keyAntiquantScale,
                 keyAntiquantOffset, valueAntiquantScale, valueAntiquantOffset, keySharedPrefix,
                 valueSharedPrefix, queryRope, keyRope, keyRopeAntiquantScale});
  expect_plain({actualSharedPrefixLen}, {blockSize, antiquantMode, keyAntiquantMode, valueAntiquantMode});
  infer_fused({kFusedDocs, query, only(key), only(value), pseShift, attenMask, actualSeqLengths,
               actualSeqLengthsKv, numHeads, numKeyValueHeads, scaleValue, inputLayout, innerPrecise,
               mode_of(sparseMode), preTokens, nextTokens},
              softmaxLseFlag, attentionOut, softmaxLse);
}

ACLNN_OP(FusedInferAttentionScoreV4, "aclnn_fused_infer_attention_score_v4.h", In query, Ins key, Ins value,
         Opt<In> pseShift, Opt<In> attenMask, Opt<Ints> actualSeqLengths, Opt<Ints> actualSeqLengthsKv,
         Opt<In> deqScale1, Opt<In> quantScale1, Opt<In> deqScale2, Opt<In> quantScale2, Opt<In> quantOffset2,
         Opt<In> antiquantScale, Opt<In> antiquantOffset, Opt<In> blockTable, Opt<In> queryPaddingSize,
         Opt<In> kvPaddingSize, Opt<In> keyAntiquantScale, Opt<In> keyAntiquantOffset,
         Opt<In> valueAntiquantScale, Opt<In> valueAntiquantOffset, Opt<In> keySharedPrefix,
         Opt<In> valueSharedPrefix, Opt<Ints> actualSharedPrefixLen, Opt<In> queryRope, Opt<In> keyRope,
         Opt<In> keyRopeAntiquantScale, Opt<In> dequantScaleQuery, Opt<In> learnableSink, Int numHeads,
         Real scaleValue, Int preTokens, Int nextTokens, Text inputLayout, Int numKeyValueHeads,
         Int sparseMode, Int innerPrecise, Int blockSize, Int antiquantMode, Flag softmaxLseFlag,
         Int keyAntiquantMode, Int valueAntiquantMode, Int queryQuantMode, Out attentionOut,
         Opt<Out> softmaxLse) {
  expect_unused({deqScale1,
                 quantScale1,
                 deqScale2,
                 quantScale2,
                 quantOffset2,
                 antiquantScale,
                 antiquantOffset,
                 blockTable,
                 queryPaddingSize,
                 kvPaddingSize,
                 keyAntiquantScale,
                 keyAntiquantOffset,
                 valueAntiquantScale,
                 valueAntiquantOffset,
                 keySharedPrefix,
                 valueSharedPrefix,
                 queryRope,
                 keyRope,
                 keyRopeAntiquantScale,
                 dequantScaleQuery,
                 learnableSink});
  expect_plain({actualSharedPrefixLen},
               {blockSize, antiquantMode, keyAntiquantMode, valueAntiquantMode, queryQuantMode});
  infer_fused({kFusedDocs, query, only(key), only(value), pseShift, attenMask, actualSeqLengths,
               actualSeqLengthsKv, numHeads, numKeyValueHeads, scaleValue, inputLayout, innerPrecise,
               mode_of(sparseMode), preTokens, nextTokens},
              softmaxLseFlag, attentionOut, softmaxLse);
}

ACLNN_OP(FusedInferAttentionScoreV5, "aclnn_fused_infer_attention_score_v5.h", In query, Ins key, Ins value,
         Opt<In> pseShift, Opt<In> attenMask, Opt<Ints> actualSeqLengths, Opt<Ints> actualSeqLengthsKv,
         Opt<In> deqScale1, Opt<In> quantScale1, Opt<In> deqScale2, Opt<In> quantScale2, Opt<In> quantOffset2,
         Opt<In> antiquantScale, Opt<In> antiquantOffset, Opt<In> blockTable, Opt<In> queryPaddingSize,
         Opt<In> kvPaddingSize, Opt<In> keyAntiquantScale, Opt<In> keyAntiquantOffset,
         Opt<In> valueAntiquantScale, Opt<In> valueAntiquantOffset, Opt<In> keySharedPrefix,
         Opt<In> valueSharedPrefix, Opt<Ints> actualSharedPrefixLen, Opt<In> queryRope, Opt<In> keyRope,
         Opt<In> keyRopeAntiquantScale, Opt<In> dequantScaleQuery, Opt<In> learnableSink, Opt<Ints> qStartIdx,
         Opt<Ints> kvStartIdx, Int numHeads, Real scaleValue, Int preTokens, Int nextTokens, Text inputLayout,
         Int numKeyValueHeads, Int sparseMode, Int innerPrecise, Int blockSize, Int antiquantMode,
         Flag softmaxLseFlag, Int keyAntiquantMode, Int valueAntiquantMode, Int queryQuantMode, Int pseType,
         Out attentionOut, Opt<Out> softmaxLse) {
  expect_unused({deqScale1,
                 quantScale1,
                 deqScale2,
                 quantScale2,
                 quantOffset2,
                 antiquantScale,
                 antiquantOffset,
                 blockTable,
                 queryPaddingSize,
                 kvPaddingSize,
                 keyAntiquantScale,
                 keyAntiquantOffset,
                 valueAntiquantScale,
                 valueAntiquantOffset,
                 keySharedPrefix,
                 valueSharedPrefix,
                 queryRope,
                 keyRope,
                 keyRopeAntiquantScale,
                 dequantScaleQuery,
                 learnableSink});
  expect_plain({actualSharedPrefixLen, qStartIdx, kvStartIdx},
               {blockSize, antiquantMode, keyAntiquantMode, valueAntiquantMode, queryQuantMode});
  if (pseType != 0) not_built("Attention with pseType {}", *pseType);
  infer_fused({kFusedDocs, query, only(key), only(value), pseShift, attenMask, actualSeqLengths,
               actualSeqLengthsKv, numHeads, numKeyValueHeads, scaleValue, inputLayout, innerPrecise,
               mode_of(sparseMode), preTokens, nextTokens},
              softmaxLseFlag, attentionOut, softmaxLse);
}

// preTokens is no window here: it counts the padding at the end of the keys. The chip's kernel reads none of
// inputLayout, nextTokens and isHighPrecision, and mindiesd passes a std::string's address as inputLayout.
ACLNN_OP(LaserAttention, "aclnn_laser_attention.h", In query, In key, In value, Opt<In> attenMask,
         Opt<In> alibiMask, Opt<In> dropMask, Real scaleValue, Int headNum, Text inputLayout, Real keepProb,
         Int preTokens, Int nextTokens, Flag isHighPrecision, Out softmaxLogMaxSum, Out attentionOut) {
  std::ignore = std::tie(nextTokens, isHighPrecision);
  query.allow(on(k910 | kA2 | kA3, kF16 | kBf16), kLaserSource);
  expect_unused({attenMask, alibiMask, dropMask});
  if (keepProb != 1) not_built("LaserAttention with keepProb {}", *keepProb);
  const auto [q, k, v] = AttentionLayout({inputLayout.name(), "BNSD"}).split(query, key, value, headNum);
  chip_requires(q.numel() > 0 && k.numel() > 0, kLaserSource, "Tensors query and key must not be empty.");
  const int64_t keys =
      k.size(2) - (preTokens == std::numeric_limits<int32_t>::max() ? 0 : preTokens.within(0, k.size(2) - 1));
  attentionOut.expect(kF32);
  softmaxLogMaxSum.expect(kF32);
  Plan& plan = query.plan();
  const auto result = [&](int64_t width) { return plan.empty(q.shape().with(3, width), DType::f32); };
  const prim::AttentionResults results{result(v.size(3)), result(1), result(1)};
  prim::attend(
      {.query = q, .key = k.narrow(2, 0, keys), .value = v.narrow(2, 0, keys), .rule = {.scale = scaleValue}},
      results);
  attentionOut = results.out;
  softmaxLogMaxSum = (results.max + log(results.sum)).squeeze(3);
}

}  // namespace foothill::ops
