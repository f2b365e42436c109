#include "ops/attention/infer/infer_limits.h"

#include <algorithm>

#include "ops/quant/quantization.h"

namespace foothill::ops {
namespace {

constexpr Source kSecondFormDocs{
    "op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_infer_attention_score_v2.md"};
constexpr Family kChips = kA2 | kA3;
constexpr int64_t kHeadSizeUnit = 16;
constexpr int64_t kLatentSize = 512;

class Limits {
 public:
  Limits(const Inference& call, const AttentionLayout& layout, const Tensor& query, const InferenceKeys& keys)
      : call_(call),
        keys_(keys),
        batches_(query.size(0)),
        head_size_(query.size(3)),
        packed_(layout.is_packed()),
        paged_(is_given(call.block_table)),
        has_rope_(is_given(call.query_rope)),
        is_int4_((kI4 | kI32).has(call.key.dtype())),
        is_quantized_(call.key.dtype() != call.query.dtype()) {}

  void check() const {
    check_sizes();
    check_bias_and_result();
    check_310p();
    if (call_.is_step) check_step();
    if (paged_) check_pages();
    if (!call_.is_fused) return;
    if (packed_) check_packed();
    if (has_rope_) check_latent();
    if (is_quantized_) check_quantized();
    if (is_given(call_.sink)) check_sink();
  }

 private:
  template <class... Args>
  void expect(bool holds, fmt::format_string<Args...> pattern, Args&&... arguments) const {
    check_chip_limit(kChips, holds, call_.docs, pattern, std::forward<Args>(arguments)...);
  }

  void expect_absent(std::initializer_list<In> tensors, std::string_view circumstance) const {
    for (const In& each : tensors)
      expect(!is_given(each), "{} cannot go with {}.", each.name(), circumstance);
  }

  bool has_layout(std::initializer_list<std::string_view> names) const {
    return std::ranges::find(names, *call_.layout) != names.end();
  }

  int64_t key_heads() const { return keys_.key.size(1); }
  int64_t unpaged_keys() const { return paged_ ? 0 : keys_.key.size(2); }

  void check_sizes() const {
    expect_at_most(kChips | k310P, "The number of heads", call_.heads, 256, call_.docs);
    if (!has_rope_) {
      expect_at_most(kChips, "The number of heads that share a key", call_.heads / key_heads(), 64,
                     call_.docs);
    }
    expect(keys_.value_size() == head_size_ || (packed_ && !has_rope_),
           "The head size is {} for value, but must be the key's, {}.", keys_.value_size(), head_size_);
    if (call_.is_step || packed_ || head_size_ % kHeadSizeUnit == 0) return;
    expect_at_most(kChips, "With a head size that is no multiple of 16, the number of batches", batches_, 128,
                   call_.docs);
  }

  void check_bias_and_result() const {
    const In& pse = call_.pse;
    expect(!is_given(pse) || (pse.rank() == 4 && pse.size(1) == call_.heads),
           "Tensor {} must have four axes, of which the second has all {} heads.", pse.name(), *call_.heads);
    if (!is_given(call_.out_scale)) return;
    call_.out_scale.allow(only_on(kChips, call_.query.dtype() == DType::bf16 ? kF32 | kBf16 : DTypeSet(kF32)),
                          call_.docs);
    const In& offset = call_.out_offset;
    expect(!is_given(offset) ||
               (offset.dtype() == call_.out_scale.dtype() && offset.shape() == call_.out_scale.shape()),
           "Tensor {} must have the dtype and shape of {}.", offset.name(), call_.out_scale.name());
  }

  void check_310p() const {
    expect_at_most(k310P, "The number of batches", batches_, call_.is_step ? 256 : 128, call_.docs);
    expect_at_most(k310P, "The number of keys", unpaged_keys(), call_.is_step ? 65536 : 65535, call_.docs);
    for (const In& each : {call_.pse, call_.out_scale}) {
      check_chip_limit(k310P, !is_given(each), call_.docs, "{} must be null.", each.name());
    }
    if (call_.is_step) return;
    check_chip_limit(k310P, call_.query_lengths.empty() && call_.key_lengths.empty(), call_.docs,
                     "{} and {} must be null.", call_.query_lengths.name(), call_.key_lengths.name());
    check_chip_limit(k310P, key_heads() == call_.heads, call_.docs, "{} must be 0.", call_.key_heads.name());
    check_chip_limit(k310P, call_.mode == Sparse::banded_mask, call_.docs, "sparseMode must be 0.");
  }

  void check_step() const {
    expect_at_most(kChips, "With one query, the number of keys", unpaged_keys(), 262144, call_.docs);
    expect_at_most(kChips, "With one query, innerPrecise", call_.inner_precise, 1, call_.docs);
    expect(!is_given(call_.pse) || head_size_ % kHeadSizeUnit == 0,
           "With one query and {}, the head size is {}, but must be a multiple of {}.", call_.pse.name(),
           head_size_, kHeadSizeUnit);
    if (call_.is_fused) {
      expect(has_rope_ || !has_layout({"BNSD_BSND"}), "Layout BNSD_BSND needs more than one query.");
    } else {
      expect(has_layout({"BSH", "BNSD", "BSND"}), "{} is '{}', but must be BSH, BNSD or BSND.",
             call_.layout.name(), *call_.layout);
    }
  }

  // Latent attention and layout TND take any block that a table does.
  void check_pages() const {
    expect(!is_int4_, "A paged cache cannot hold int4.");
    if (has_rope_ || packed_) return;
    const In& cache = call_.key;
    expect(cache.rank() != 4 || !has_layout({"BSH", "BSND"}),
           "In layout {}, a paged {} cannot be [blocks, N, block size, D].", *call_.layout, cache.name());
    if (!call_.is_step) {
      expect_among(kChips, "With several queries outside layout TND, the block size", call_.block_size,
                   {128, 256, 384, 512}, call_.docs);
      expect(!is_quantized_ || cache.rank() == 5,
             "With several queries, a quantized paged cache must be [blocks, N, D / 32, block size, 32].");
      return;
    }
    expect(!is_quantized_ || call_.block_size % 32 == 0, "{} is {}, but must be a multiple of 32 for int8.",
           call_.block_size.name(), *call_.block_size);
    if (!call_.is_fused) return;
    const int64_t capacity = call_.block_table.size(1) * call_.block_size;
    for (const In& each : {call_.mask, call_.pse}) {
      expect(!is_given(each) || each.size(-1) >= capacity,
             "Tensor {} must have a column for each of the {} keys that a row of {} can hold.", each.name(),
             capacity, call_.block_table.name());
    }
  }

  void check_packed() const {
    expect_at_most(kChips, "The number of sequences", keys_.sequences.rule.count, 4096, call_.docs);
    expect_absent({call_.pse}, "layout TND");
    expect(!is_quantized_, "A quantized {} cannot go with layout TND.", call_.key.name());
  }

  void check_latent() const {
    expect_absent({call_.pse, call_.query_padding, call_.key_padding, call_.out_scale}, "rope inputs");
    expect(!is_quantized_, "A quantized {} cannot go with rope inputs.", call_.key.name());
    const bool is_absorbed = head_size_ == kLatentSize;
    expect(has_layout({"BSH", "BSND", "BNSD", "TND"}) ||
               (is_absorbed ? has_layout({"BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "TND_NTD"})
                            : has_layout({"BSH_BNSD", "BSND_BNSD", "BNSD_BSND", "NTD", "NTD_TND"})),
           "Layout {} cannot go with rope inputs and a head size of {}.", *call_.layout, head_size_);
    if (!is_absorbed) return;
    expect_among(kChips, "With a head size of 512, the number of heads", call_.heads,
                 {1, 2, 4, 8, 16, 32, 64, 128}, call_.docs);
    expect_at_most(kChips, "With a head size of 512, the number of the key's heads", key_heads(), 1,
                   call_.docs);
    expect_among(kChips, "With a head size of 512, sparseMode", static_cast<int64_t>(call_.mode), {0, 3, 4},
                 call_.docs);
  }

  void check_quantized() const {
    const int64_t unit = is_int4_ ? 64 : call_.is_step ? 1 : 32;
    expect(head_size_ % unit == 0, "The head size is {}, but must be a multiple of {} for this quantized {}.",
           head_size_, unit, call_.key.name());
    if (is_int4_) expect_absent({call_.key_padding}, "int4");
    const Antiquant& key = call_.key_antiquant;
    const Antiquant& value = call_.value_antiquant;
    for (const auto part : {&Antiquant::scale, &Antiquant::offset}) {
      expect(is_given(key.*part) == is_given(value.*part), "{} and {} go together.", (key.*part).name(),
             (value.*part).name());
    }
    if (!is_given(key.scale)) {
      expect(!is_int4_, "{} is only for int8.", call_.antiquant.scale.name());
      expect(call_.is_step || call_.query.dtype() == DType::f16,
             "With several queries, {} is only for DT_FLOAT16.", call_.antiquant.scale.name());
      return check_factors(call_.antiquant, 2);
    }
    expect(*key.mode == *value.mode || (key.mode == 0 && value.mode == 1),
           "{} is {} and {} is {}, but they must be equal, or 0 and 1.", key.mode.name(), *key.mode,
           value.mode.name(), *value.mode);
    if (!call_.is_step) {
      expect_at_most(kChips, "With several queries, the antiquant mode", key.mode, 1, call_.docs);
    }
    check_factors(key, 1);
    check_factors(value, 1);
  }

  // A factor with one value for each of its `tensors` is for the whole tensor, whatever the mode.
  void check_factors(const Antiquant& given, int64_t tensors) const {
    const bool by_token = given.mode != 0 && given.mode != 2;
    for (const In& factor : {given.scale, given.offset}) {
      if (!is_given(factor) || (by_token && factor.numel() == tensors)) continue;
      factor.allow(only_on(kChips, DTypeSet(by_token ? DType::f32 : call_.query.dtype())), kSecondFormDocs);
    }
  }

  void check_sink() const {
    check_chip_limit(kChips, packed_, kSecondFormDocs, "{} needs layout TND.", call_.sink.name());
    call_.sink.allow(only_on(kChips, kBf16), kSecondFormDocs);
    expect_at_most(kChips, "With a sink, the value's head size", keys_.value_size(), 128, kSecondFormDocs);
    check_chip_limit(kChips, !is_given(call_.out_scale), kSecondFormDocs, "{} cannot go with {}.",
                     call_.out_scale.name(), call_.sink.name());
  }

  const Inference& call_;
  const InferenceKeys& keys_;
  int64_t batches_;
  int64_t head_size_;
  bool packed_;
  bool paged_;
  bool has_rope_;
  bool is_int4_;
  bool is_quantized_;
};

}  // namespace

void check_limits(const Inference& call, const AttentionLayout& layout, const Tensor& query,
                  const InferenceKeys& keys) {
  Limits(call, layout, query, keys).check();
}

}  // namespace foothill::ops
