#include "ops/inference.h"

#include <optional>

#include "ops/attention_layout.h"
#include "ops/op.h"
#include "ops/paged_cache.h"
#include "prim/attend.h"

namespace foothill::ops {
namespace {

constexpr Source kSinkDocs{
    "op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_infer_attention_score_v2.md"};
constexpr int64_t kMostHeadSize = 512;

bool is_used(const In& tensor) { return tensor.present() && tensor.numel() > 0; }

// Names such as BNSD_BSND give the inputs' layout and then the output's.
struct Layouts {
  AttentionLayout in;
  AttentionLayout out;
  bool swaps;  // the output has that layout's first two axes exchanged
};

Layouts layouts(const Text& name) {
  const std::string_view letters = name;
  const size_t cut = letters.find('_');
  const std::string_view first = letters.substr(0, cut);
  const std::string_view second = cut == std::string_view::npos ? first : letters.substr(cut + 1);
  if (first == "NTD" || first == "NSD") not_built("Attention in layout {}", letters);
  const std::string_view plain = second == "NBSD" ? "BNSD" : second == "NTD" ? "TND" : second;
  const Layouts both{AttentionLayout({name.name(), first}), AttentionLayout({name.name(), plain}),
                     plain != second};
  require(both.in.is_packed() == both.out.is_packed(), "{} is '{}', which has a batch axis on one side only.",
          name.name(), letters);
  return both;
}

// One length may serve for the whole batch.
int64_t valid_length(const Ints& lengths, int64_t batch, int64_t most) {
  if (lengths.empty()) return most;
  return Int(lengths.name(), lengths[lengths.size() == 1 ? 0 : batch]).within(0, most);
}

std::vector<AttentionPart> padded_parts(const Inference& call, const Tensor& query, int64_t keys) {
  const int64_t batches = query.size(0);
  const bool differ =
      call.query_lengths.size() > 1 || call.key_lengths.size() > 1 || is_used(call.block_table);
  const int64_t step = differ ? 1 : batches;
  std::vector<AttentionPart> parts;
  for (int64_t batch = 0; batch < batches; batch += step) {
    const int64_t queries = valid_length(call.query_lengths, batch, query.size(2));
    parts.push_back({{batch, step}, {0, queries}, {0, valid_length(call.key_lengths, batch, keys)}});
    if (queries < query.size(2)) parts.push_back({{batch, step}, {queries, query.size(2) - queries}, {}});
  }
  return parts;
}

// Latent attention keeps the rotated part of each head apart.
Tensor with_rope(const Tensor& x, const Tensor& rope, Name name) {
  if (!rope.present()) return x;
  require(rope.shape().first(3) == x.shape().first(3),
          "Tensor {} must have the batch, heads and length of {}.", name, x.shape());
  Tensor whole = x.plan().empty(x.shape().with(3, x.size(3) + rope.size(3)), x.dtype());
  x.plan().write(whole.narrow(3, 0, x.size(3)), x);
  x.plan().write(whole.narrow(3, x.size(3), rope.size(3)), rope);
  return whole;
}

// A call's query, key and value with their heads first, wherever they lie.
class Heads {
 public:
  Heads(const Inference& call, const AttentionLayout& layout)
      : call_(call),
        layout_(layout),
        key_heads_(call.key_heads == 0 ? call.heads.at_least(1) : call.key_heads.at_least(1)) {
    for (const In* tensor : {&call.key, &call.value, &call.query_rope, &call.key_rope}) {
      if (is_used(*tensor)) tensor->expect_dtype_of(call.query);
    }
    require(is_used(call.query_rope) == is_used(call.key_rope), "queryRope and keyRope go together.");
    if (is_used(call.block_table)) {
      query_ = alone(call.query, call.heads);
      require(call.heads % key_heads_ == 0, "{} is {}, which does not divide {}.", call.key_heads.name(),
              key_heads_, *call.heads);
      const auto sequences =
          layout.is_packed() ? static_cast<int64_t>(call.query_lengths.size()) : query_.size(0);
      cache_.emplace(call.block_table, call.block_size, call.key_lengths, call.key, sequences, key_heads_);
    } else {
      const auto [query, key, value] = layout.split(call.query, call.key, call.value, call.heads);
      require(key.size(1) == key_heads_, "{} is {}, but key has {} heads and query {}.",
              call.key_heads.name(), *call.key_heads, key.size(1), query.size(1));
      query_ = query;
      key_ = with_rope(key, rope(call.key_rope, key_heads_), call.key_rope.name());
      value_ = value;
    }
    head_size_ = query_.size(3);
    query_ = with_rope(query_, rope(call.query_rope, call.heads), call.query_rope.name());
  }

  const Tensor& query() const { return query_; }
  int64_t head_size() const { return head_size_; }
  int64_t value_size() const { return (cache_ ? cache_->read(call_.value, 0, 0) : value_).size(3); }

  std::vector<AttentionPart> parts() const {
    if (!layout_.is_packed()) return padded_parts(call_, query_, cache_ ? kMaxElements : key_.size(2));
    if (!cache_) return packed_parts(call_.query_lengths, query_.size(2), call_.key_lengths, key_.size(2));
    // In a paged cache the keys have lengths, and not running totals.
    const size_t sequences = call_.query_lengths.size();
    const Ints none(call_.key_lengths.name(), std::vector<int64_t>(sequences));
    std::vector<AttentionPart> parts = packed_parts(call_.query_lengths, query_.size(2), none, 0);
    for (size_t index = 0; index < sequences; ++index) {
      parts[index].batches.first = static_cast<int64_t>(index);
      parts[index].keys.count = cache_->length(parts[index].batches.first);
    }
    return parts;
  }

  prim::AttentionInputs of(const AttentionPart& part) const {
    const auto read = [&](const In& cache) {
      return is_used(cache) ? cache_->read(cache, part.batches.first, part.keys.count) : Tensor();
    };
    const Tensor key =
        cache_ ? with_rope(read(call_.key), read(call_.key_rope), call_.key_rope.name()) : part.of_keys(key_);
    require(key.present() && key.size(3) == query_.size(3), "The heads of query and key differ in size.");
    return {part.of_queries(query_), key,
            cache_ ? cache_->read(call_.value, part.batches.first, part.keys.count) : part.of_keys(value_)};
  }

 private:
  Tensor alone(const In& tensor, const Int& heads) const {
    return layout_.split(tensor, tensor, tensor, heads)[0];
  }
  Tensor rope(const In& tensor, int64_t heads) const {
    return is_used(tensor) ? alone(tensor, {call_.heads.name(), heads}) : Tensor();
  }

  const Inference& call_;
  const AttentionLayout& layout_;
  int64_t key_heads_;
  int64_t head_size_ = 0;
  Tensor query_;
  Tensor key_;
  Tensor value_;
  std::optional<PagedCache> cache_;
};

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

void check_options(const Inference& call, const Heads& heads) {
  call.pse.expect_dtype_of(call.query);
  call.mask.allow(kBool | kI8 | kU8, call.docs);
  call.inner_precise.within(0, 3);  // each is met: sums are fp32, and hidden rows are handled
  const int64_t size = heads.head_size();
  chip_requires(size <= kMostHeadSize, call.docs, "The head size is {}, but the most is {}.", size,
                kMostHeadSize);
  chips_require(
      kA2 | kA3,
      !is_used(call.query_rope) || ((size == 128 || size == 512) && heads.query().size(3) == size + 64),
      call.docs, "With queryRope, whose heads must be of size 64, those of query must be of 128 or 512.");
  if (!is_compressed(call.mode)) return;
  const In& mask = call.mask;
  chip_requires(mask.present() && mask.numel() == kCompressedMaskSize * kCompressedMaskSize &&
                    mask.size(-1) == kCompressedMaskSize,
                call.docs, "With this sparseMode, {} must have shape [2048, 2048].", mask.name());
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
  if (!is_used(call.block_table))
    check_total(call.key, call.key_lengths, {"github.com/vllm-project/vllm-ascend/pull/5397"});
  chips_require(kA2 | kA3, call.query.size(2) <= kMostPackedHeadSize || is_used(call.query_rope),
                {"github.com/vllm-project/vllm-ascend/pull/9632"},
                "The head size is {}, but the most in layout TND is {}.", call.query.size(2),
                kMostPackedHeadSize);
}

// For a layout with a batch axis.
int64_t query_count(const In& query, const Text& layout, const Int& heads) {
  return layouts(layout).in.heads_first(query, heads.at_least(1)).size(2);
}

}  // namespace

Tensor infer(const Inference& call, const Out& out) {
  for (const In* tensor : {&call.query, &call.key, &call.value}) {
    if (tensor->dtype() == DType::i8) not_built("Attention with a quantised {}", tensor->name());
  }
  call.query.allow(kF16 | kBf16, call.docs);
  const auto [layout, out_layout, swaps] = layouts(call.layout);
  const Heads heads(call, layout);
  const Tensor& query = heads.query();
  check_options(call, heads);
  out.expect_dtype_of(call.query);
  Plan& plan = query.plan();
  Dims shape = out_layout.shape_of(query.shape().with(3, heads.value_size()));
  if (swaps) std::swap(shape[0], shape[1]);
  const Tensor result = plan.empty(shape, out.dtype());
  const Tensor by_head = out_layout.heads_first(swaps ? result.transpose(0, 1) : result, call.heads);
  const Tensor max = plan.empty(query.shape().with(3, 1), DType::f32);
  const Tensor sum = plan.empty(max.shape(), DType::f32);
  const Tensor sink = is_used(call.sink) ? cast(call.sink, DType::f32) : Tensor();
  for (AttentionPart part : heads.parts()) {
    prim::AttentionInputs in = heads.of(part);
    in.sink = sink;
    if (part.queries.count > 0 && part.keys.count > 0) {
      in.bias = covering(call.pse, query, part);
      if (!is_compressed(call.mode)) in.hidden = covering(call.mask, query, part);
      if (call.mask.present()) part.set_band(call.mode, call.pre_tokens, call.next_tokens, call.docs);
    }
    in.rule = part.rule;
    in.rule.scale = call.scale;
    prim::attend(in, {part.of_queries(by_head), part.of_queries(max), part.of_queries(sum)});
  }
  out = result;
  const Tensor log_sum = max + log(sum);
  return layout.is_packed() ? log_sum.squeeze(0).transpose(0, 1) : log_sum;
}

void infer_fused(Inference call, bool wants_log_sum, const Out& out, const Out& log_sum_out) {
  const bool packed = layouts(call.layout).in.is_packed();
  if (packed) check_packed(call);
  if (is_used(call.sink)) {
    chips_require(kA2 | kA3, packed, kSinkDocs, "{} needs layout TND.", call.sink.name());
    call.sink.expect(kModelFloats);
    call.sink.expect_shape({call.heads});
  }
  // A single query is a step of decoding, for which the sparse modes do not count.
  if (!packed && !is_used(call.query_rope) && query_count(call.query, call.layout, call.heads) == 1) {
    call.mode = Sparse::mask;
  }
  const Tensor log_sum = infer(call, out);
  if (wants_log_sum) log_sum_out.expect_present();
  if (log_sum_out.present()) log_sum_out = wants_log_sum ? log_sum : full_like(log_sum_out, 0);
}

}  // namespace foothill::ops
