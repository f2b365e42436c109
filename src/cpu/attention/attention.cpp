// Attention with a running softmax (Dao and others, "FlashAttention"), so that no row of scores is kept.
#include <cmath>
#include <limits>

#include "cpu/attention/attention_varlen.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/attention.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/attention/attention_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

using prim::Attention;

constexpr int64_t kFewQueries = kStrip / 4;

struct Softmax {
  float max;
  float sum;
};

// The state before any key.
Softmax start(const AttentionHead& head, int64_t row) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const auto* sinks = data<float>(head.launch()[Attention::kSink]);
  if (sinks == nullptr || sinks[head.number_of(row)] < kLowest) return {kLowest, 0};
  return {sinks[head.number_of(row)], 1};
}

class Results {
 public:
  explicit Results(const AttentionHead& head)
      : out_(head.matrix(Attention::kOut)),
        max_(head.matrix(Attention::kMax)),
        sum_(head.matrix(Attention::kSum)),
        dropout_scale_(static_cast<float>(head.rule().dropout_scale)) {}

  int64_t width() const { return out_.width; }

  // The block's row holds the sum of the values, each times exp(score - max).
  void write(int64_t query, Softmax softmax, const Block& block, int64_t row) const {
    block.write(row, softmax.sum == 0 ? 0 : dropout_scale_ / softmax.sum, out_, query);
    std::fill_n(max_.row<float>(query), max_.width, softmax.max);
    std::fill_n(sum_.row<float>(query), sum_.width, softmax.sum);
  }

 private:
  HeadMatrix out_;
  HeadMatrix max_;
  HeadMatrix sum_;
  float dropout_scale_;
};

// Online softmax: turns a tile's scores into exp(score - max). `carry` gets the factor that rescales earlier
// terms to the new max.
void online_softmax(const TileMasks& masks, float* HWY_RESTRICT scores, float* max, float* sum,
                    float* carry) {
  const Range keys = masks.keys();
  for (int64_t lane = 0; lane < kStrip; lane += kLanes) {
    Floats largest = load(max + lane);
    float* at = scores + lane;
    for (int64_t key = keys.begin; key < keys.end; ++key, at += kStrip) {
      const Floats score = masks.where_seen(key, lane, load(at), splat(-INFINITY));
      store(score, at);
      largest = hn::Max(score, largest);
    }
    Floats total = splat(0);
    at = scores + lane;
    for (int64_t key = keys.begin; key < keys.end; ++key, at += kStrip) {
      const Floats weight = exp_of_gap(hn::Sub(load(at), largest));
      store(masks.where_kept(key, lane, weight), at);
      total = hn::Add(total, weight);
    }
    const Floats factor = exp_of_gap(hn::Sub(load(max + lane), largest));
    store(factor, carry + lane);
    store(largest, max + lane);
    store(hn::MulAdd(load(sum + lane), factor, total), sum + lane);
  }
}

// With few queries the work is memory-bound, so keys and values are read in place, four at a time.
template <class T>
HWY_INLINE std::array<const T*, 4> four_rows(const HeadMatrix& matrix, int64_t keys, int64_t key) {
  const auto row = [&](int64_t step) { return matrix.row<T>(std::min(key + step, keys - 1)); };
  return {row(0), row(1), row(2), row(3)};
}

template <class T>
void dot_with_keys(const float* query, const HeadMatrix& matrix, int64_t keys, float* scores) {
  for (int64_t key = 0; key < keys; key += 4, scores += 4) {
    const auto rows = four_rows<T>(matrix, keys, key);
    Floats sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    for_vectors(matrix.width, [&](int64_t at, int64_t count) FOOTHILL_LANES {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) sums[i] = hn::MulAdd(load(query + at), load(rows[i] + at, count), sums[i]);
    });
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) scores[i] = hn::ReduceSum(kTag, sums[i]);
  }
}

// `weights` is padded with zeros.
template <class T>
void add_values(const float* HWY_RESTRICT weights, const HeadMatrix& matrix, int64_t keys,
                float* HWY_RESTRICT sums) {
  for (int64_t key = 0; key < keys; key += 4, weights += 4) {
    const auto rows = four_rows<T>(matrix, keys, key);
    const Floats factors[4] = {splat(weights[0]), splat(weights[1]), splat(weights[2]), splat(weights[3])};
    for_vectors(matrix.width, [&](int64_t at, int64_t count) FOOTHILL_LANES {
      Floats sum = load(sums + at);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) sum = hn::MulAdd(factors[i], load(rows[i] + at, count), sum);
      store(sum, sums + at);
    });
  }
}

HWY_INLINE hn::Mask<FloatTag> lanes_of(uint32_t bits, int64_t first) {
  return has_bits(word(bits >> first), hn::Shl(word(1), hn::Iota(kWords, 0)));
}

// Like `online_softmax`, for one query and kWordKeys keys along the lanes. Returns the carry.
float online_softmax_row(uint32_t visible, uint32_t dropout_bits, float* scores, Softmax& softmax) {
  Floats largest = splat(softmax.max);
  for (int64_t at = 0; at < kWordKeys; at += kLanes) {
    const Floats score = hn::IfThenElse(lanes_of(visible, at), load(scores + at), splat(-INFINITY));
    store(score, scores + at);
    largest = hn::Max(score, largest);
  }
  largest = hn::MaxOfLanes(kTag, largest);
  Floats total = splat(0);
  for (int64_t at = 0; at < kWordKeys; at += kLanes) {
    const Floats weight = exp_of_gap(hn::Sub(load(scores + at), largest));
    store(hn::IfThenElseZero(lanes_of(dropout_bits, at), weight), scores + at);
    total = hn::Add(total, weight);
  }
  const float carry = hn::GetLane(exp_of_gap(hn::Sub(splat(softmax.max), largest)));
  softmax = {hn::GetLane(largest), softmax.sum * carry + hn::ReduceSum(kTag, total)};
  return carry;
}

// Up to kWordKeys keys or values, read in place if possible and otherwise converted to floats.
class FewKeys {
 public:
  FewKeys(const AttentionHead& head, prim::AttentionOperand operand)
      : source_(head, operand), floats_(kWordKeys, source_.width()) {}

  HeadMatrix get(Range keys) const {
    const bool in_place = source_.is_plain() && source_.run(keys).end == keys.end;
    return in_place ? source_.from(keys.begin) : floats_.read(source_, keys);
  }
  // The leading part of `keys` that can be read in place, unless that would be very few.
  Range readable_in_place(Range keys) const {
    const Range run = source_.run(keys);
    return run.size() >= kWordKeys / 2 ? run : keys;
  }

 private:
  KeyRows source_;
  Block floats_;
};

// Running totals in fp64. A row's fp32 sums are flushed into them at intervals, which bounds their rounding
// error.
class Totals {
 public:
  static constexpr int64_t kKeysBetweenMoves = 1024;

  Totals(int64_t rows, int64_t width) : width_(width), values_(rows * width) {
    std::fill_n(values_.get(), rows * width, 0.0);
  }

  void take(int64_t row, Softmax& softmax, float* sums) {
    const double carry = std::exp(double{max_[row].value_or(softmax.max)} - softmax.max);
    max_[row] = softmax.max;
    weights_[row] = weights_[row] * carry + std::exchange(softmax.sum, 0.0F);
    double* values = &values_[row * width_];
    for (int64_t i = 0; i < width_; ++i) values[i] = values[i] * carry + std::exchange(sums[i], 0.0F);
  }

  void give_back(int64_t row, Softmax& softmax, float* sums) {
    take(row, softmax, sums);
    softmax.sum = static_cast<float>(weights_[row]);
    std::copy_n(&values_[row * width_], width_, sums);
  }

 private:
  int64_t width_;
  Scratch<double> values_;
  std::array<double, kFewQueries> weights_{};
  std::array<std::optional<float>, kFewQueries> max_;
};

void attend_rows(const AttentionHead& head, Range queries) {
  const HeadMatrix query_matrix = head.matrix(prim::kQuery);
  const Results results(head);
  const Block rows(queries.size(), query_matrix.width);
  const Block sums(queries.size(), results.width());
  const FewKeys key_source(head, prim::kKey);
  const FewKeys value_source(head, prim::kValue);
  rows.read(query_matrix, queries, static_cast<float>(head.rule().scale));
  sums.clear({0, queries.size()});
  std::array<Softmax, kFewQueries> softmax;
  for (int64_t row = 0; row < queries.size(); ++row) softmax[row] = start(head, queries.begin + row);

  const Range reach = head.reach(queries);
  std::array<float, kWordKeys> scores{};
  std::optional<Totals> totals;
  int64_t moved_at = reach.begin;
  for (Range keys{reach.begin, reach.begin}; keys.end < reach.end;) {
    if (keys.end - moved_at >= Totals::kKeysBetweenMoves) {
      if (!totals) totals.emplace(queries.size(), results.width());
      for (int64_t row = 0; row < queries.size(); ++row) totals->take(row, softmax[row], sums.row(row));
      moved_at = keys.end;
    }
    keys = key_source.readable_in_place(reach.part(keys.end, kWordKeys));
    std::array<uint32_t, kFewQueries> visible{};
    head.visible_words(queries, keys, visible.data());
    if (visible == decltype(visible){}) continue;
    const HeadMatrix key_matrix = key_source.get(keys);
    const HeadMatrix value_matrix = value_source.get(keys);
    const auto dot = with_model_float(key_matrix.dtype, []<class T>() { return dot_with_keys<T>; });
    const auto add = with_model_float(value_matrix.dtype, []<class T>() { return add_values<T>; });
    for (int64_t row = 0; row < queries.size(); ++row) {
      if (visible[row] == 0) continue;
      const Range query = queries.part(queries.begin + row, 1);
      uint32_t dropout_bits = ~0U;
      if (head.drops()) head.dropout_words(query, keys, &dropout_bits);
      dot(rows.row(row), key_matrix, keys.size(), scores.data());
      head.add_bias(query, keys, scores.data(), 1);
      const Floats carry = splat(online_softmax_row(visible[row], dropout_bits, scores.data(), softmax[row]));
      for (int64_t at = 0; at < sums.padded(); at += kLanes) {
        store(hn::Mul(load(sums.row(row) + at), carry), sums.row(row) + at);
      }
      add(scores.data(), value_matrix, keys.size(), sums.row(row));
    }
  }
  for (int64_t row = 0; row < queries.size(); ++row) {
    if (totals) totals->give_back(row, softmax[row], sums.row(row));
    results.write(queries.begin + row, softmax[row], sums, row);
  }
}

void attend_tiles(const AttentionHead& head, Range queries) {
  const HeadMatrix query_matrix = head.matrix(prim::kQuery);
  const Results results(head);
  const int64_t rows = round_up(queries.size(), kStrip);

  const Strips scaled_queries(rows, query_matrix.width);
  const Block incoming(kStrip, query_matrix.width);
  for (int64_t row = 0; row < rows; row += kStrip) {
    const Range strip = queries.part(queries.begin + row, kStrip);
    incoming.read(query_matrix, strip, static_cast<float>(head.rule().scale));
    incoming.clear({strip.size(), kStrip});
    scaled_queries.take(row, incoming.strip(0));
  }

  const Strips sums(rows, results.width());
  const Scratch<float> max(rows);
  const Scratch<float> sum(rows);
  sums.clear(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const Softmax first = start(head, std::min(queries.begin + row, queries.end - 1));
    max[row] = first.max;
    sum[row] = first.sum;
  }
  for_tiles(head, queries, [&](Range strip, const TileMasks& masks, const KeyBlock& block) FOOTHILL_LANES {
    const int64_t row = strip.begin - queries.begin;
    const Range keys = masks.keys();
    HWY_ALIGN float scores[kBlockKeys * kStrip];
    HWY_ALIGN float carry[kStrip];
    multiply(block.keys(keys.begin), scaled_queries.at(row), keys.size(), block.key_width(), nullptr,
             {scores});
    head.add_bias(strip, keys, scores, kStrip);
    online_softmax(masks, scores, &max[row], &sum[row], carry);
    multiply(block.values(keys.begin).transposed(), {scores}, block.value_width(), keys.size(), carry,
             sums.at(row));
  });

  const Block outgoing(kStrip, results.width());
  for (int64_t row = 0; row < queries.size(); ++row) {
    if (row % kStrip == 0) sums.give(row, outgoing.strip(0));
    results.write(queries.begin + row, {max[row], sum[row]}, outgoing, row % kStrip);
  }
}

}  // namespace

void attend_block(const AttentionHead& head, Range queries) {
  if (queries.size() <= kFewQueries) return attend_rows(head, queries);
  attend_tiles(head, queries);
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {
namespace {

HWY_EXPORT(attend_block);

class AttentionKernel final : public AttentionKernelBase {
  bool may_fault(const Launch& launch) const override {
    return launch.as<prim::Attention>().sequences.has_value();
  }

  DTypeSet dtypes_of(size_t operand) const override {
    if (operand == prim::kKey || operand == prim::kValue) return kModelFloats | kI8 | kU8;
    const bool is_index = operand >= prim::Attention::kQueryStarts && operand <= prim::Attention::kPages;
    return is_index ? kIndices : kModelFloats;
  }

  void run(const Launch& launch) const override {
    for_each_block(launch, [](const AttentionHead& head, Range rows) {
      HWY_DYNAMIC_DISPATCH(attend_block)(head, rows);
    });
  }
};

const Registration<prim::Attention, AttentionKernel> kAttention;

}  // namespace
}  // namespace foothill::cpu
#endif
