// The tiles of blocked attention. Queries lie along the lanes, a strip of them at a time, and keys down the
// rows. So a softmax needs no sums across lanes, and keys and values are never transposed.
#if defined(FOOTHILL_CPU_ATTENTION_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FOOTHILL_CPU_ATTENTION_TILES_INL_H_
#undef FOOTHILL_CPU_ATTENTION_TILES_INL_H_
#else
#define FOOTHILL_CPU_ATTENTION_TILES_INL_H_
#endif

#include <bit>
#include <functional>
#include <numeric>

#include "cpu/attention/attention_keys.h"
#include "cpu/scratch.h"
#include "cpu/simd/word_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {

inline constexpr int64_t kStrip = 2 * kLanes;
inline constexpr int64_t kBlockKeys = 3 * kWordKeys;

// exp(x) for x up to slightly above zero. Results that would be subnormal, and so slow to multiply, are
// flushed to zero.
HWY_INLINE Floats exp_of_gap(Floats x) {
  Integers twos;
  const Floats fraction = small_expm1(split_off_twos(x, twos));
  const Floats scale = power_of_two(twos);
  return hn::IfThenZeroElse(hn::Lt(x, splat(-80)), hn::MulAdd(fraction, scale, scale));
}

// A matrix of floats with any strides.
struct Strided {
  const float* first;
  int64_t row;
  int64_t column;

  Strided transposed() const { return {first, column, row}; }
};

// kStrip adjacent columns of a matrix.
struct Strip {
  float* first;
  int64_t stride = kStrip;
};

template <int kRows>
HWY_INLINE void multiply_rows(Strided a, Strip b, int64_t depth, const float* carry, Strip c) {
  Floats sums[kRows][2];
#pragma GCC unroll 6
  for (auto& sum : sums) sum[0] = sum[1] = splat(0);
#pragma GCC unroll 4
  for (; depth > 0; --depth, a.first += a.column, b.first += b.stride) {
    const Floats left = load(b.first);
    const Floats right = load(b.first + kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const Floats factor = splat(a.first[row * a.row]);
      sums[row][0] = hn::MulAdd(factor, left, sums[row][0]);
      sums[row][1] = hn::MulAdd(factor, right, sums[row][1]);
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < 2 * kRows; ++i) {
    float* to = c.first + i / 2 * c.stride + i % 2 * kLanes;
    const Floats sum = sums[i / 2][i % 2];
    store(carry == nullptr ? sum : hn::MulAdd(load(to), load(carry + i % 2 * kLanes), sum), to);
  }
}

// c = a b + c * carry, where a is [rows, depth] and `carry` has a factor for each column. Null means zeros.
inline HWY_NOINLINE void multiply(Strided a, Strip b, int64_t rows, int64_t depth, const float* carry,
                                  Strip c) {
  const auto take = [&]<int kRows>() FOOTHILL_LANES {
    for (; rows >= kRows && (kRows < 6 || rows != 8); rows -= kRows) {  // 4 + 4 is quicker than 6 + 2
      multiply_rows<kRows>(a, b, depth, carry, c);
      a.first += kRows * a.row;
      c.first += kRows * c.stride;
    }
  };
  take.template operator()<6>();
  take.template operator()<4>();
  take.template operator()<2>();
  take.template operator()<1>();
}

// Both lengths are multiples of 4.
inline void transpose(Strip from, int64_t rows, int64_t columns, Strip to) {
  const hn::FixedTag<float, 4> tag;
  for (int64_t row = 0; row < rows; row += 4) {
    for (int64_t column = 0; column < columns; column += 4) {
      const float* in = from.first + row * from.stride + column;
      float* out = to.first + column * to.stride + row;
      const auto a = hn::LoadU(tag, in);
      const auto b = hn::LoadU(tag, in + from.stride);
      const auto c = hn::LoadU(tag, in + 2 * from.stride);
      const auto d = hn::LoadU(tag, in + 3 * from.stride);
      const auto low_ac = hn::InterleaveLower(tag, a, c);
      const auto low_bd = hn::InterleaveLower(tag, b, d);
      const auto high_ac = hn::InterleaveUpper(tag, a, c);
      const auto high_bd = hn::InterleaveUpper(tag, b, d);
      hn::StoreU(hn::InterleaveLower(tag, low_ac, low_bd), tag, out);
      hn::StoreU(hn::InterleaveUpper(tag, low_ac, low_bd), tag, out + to.stride);
      hn::StoreU(hn::InterleaveLower(tag, high_ac, high_bd), tag, out + 2 * to.stride);
      hn::StoreU(hn::InterleaveUpper(tag, high_ac, high_bd), tag, out + 3 * to.stride);
    }
  }
}

// Rows of an operand as floats, padded with zeros to whole strips.
class Block {
 public:
  // An odd number of cache lines between rows spreads a column over all of the cache's sets.
  Block(int64_t rows, int64_t width)
      : padded_(round_up(width, kStrip)), stride_(round_up(padded_, 32) + 16), floats_(rows * stride_) {}

  int64_t padded() const { return padded_; }
  float* row(int64_t index) const { return floats_.get() + index * stride_; }
  Strided from(int64_t index) const { return {row(index), stride_, 1}; }
  Strip strip(int64_t index, int64_t column = 0) const { return {row(index) + column, stride_}; }

  void clear(Range rows) const { std::fill(row(rows.begin), row(rows.end), 0.0F); }

  HWY_NOINLINE void read(const HeadMatrix& matrix, Range rows, float factor = 1, int64_t first = 0) const {
    with_model_float(matrix.dtype, [&]<class T>() FOOTHILL_LANES {
      for (int64_t i = 0; i < rows.size(); ++i) {
        const T* source = matrix.row<T>(rows.begin + i);
        float* to = row(first + i);
        for (int64_t at = round_up(matrix.width, kLanes); at < padded_; at += kLanes) {
          store(splat(0), to + at);
        }
        for_vectors(matrix.width, [=](int64_t at, int64_t count) FOOTHILL_LANES {
          store(hn::Mul(load(source + at, count), splat(factor)), to + at);
        });
      }
    });
  }

  // Only the rows' own widths may be relied on.
  HeadMatrix read(const KeyRows& source, Range keys) const {
    const HeadMatrix floats(row(0), stride_, source.width());
    if (!source.is_plain()) {
      source.widen(keys, floats);
      return floats;
    }
    for (Range run = source.run(keys); !run.empty(); run = source.run({run.end, keys.end})) {
      read(source.from(run.begin), {0, run.size()}, 1, run.begin - keys.begin);
    }
    return floats;
  }

  // Writes row `index`, times `factor`, to row `target` of the matrix.
  HWY_NOINLINE void write(int64_t index, float factor, const HeadMatrix& matrix, int64_t target) const {
    with_model_float(matrix.dtype, [&]<class T>() FOOTHILL_LANES {
      const float* source = row(index);
      T* to = matrix.row<T>(target);
      for_vectors(matrix.width, [=](int64_t at, int64_t count) FOOTHILL_LANES {
        store(hn::Mul(load(source + at), splat(factor)), to + at, count);
      });
    });
  }

 private:
  int64_t padded_;
  int64_t stride_;
  Scratch<float> floats_;
};

// A Block's transpose, cut into strips. Rows are named by their place in the Block.
class Strips {
 public:
  Strips(int64_t rows, int64_t width) : padded_(round_up(width, kStrip)), floats_(rows * padded_) {}

  Strip at(int64_t row) const { return {floats_.get() + row * padded_}; }
  void clear(int64_t rows) const { std::fill_n(floats_.get(), rows * padded_, 0.0F); }
  void take(int64_t row, Strip rows) const { transpose(rows, kStrip, padded_, at(row)); }
  void give(int64_t row, Strip rows) const { transpose(at(row), padded_, kStrip, rows); }

 private:
  int64_t padded_;
  Scratch<float> floats_;
};

// The keys and values of one block, read only once some query sees them.
class KeyBlock {
 public:
  explicit KeyBlock(const AttentionHead& head)
      : key_rows_(head, prim::kKey),
        value_rows_(head, prim::kValue),
        keys_(kBlockKeys, key_rows_.width()),
        values_(kBlockKeys, value_rows_.width()) {}

  void hold(Range keys) {
    if (keys.begin == first_) return;
    first_ = keys.begin;
    keys_.read(key_rows_, keys);
    values_.read(value_rows_, keys);
  }

  int64_t key_width() const { return key_rows_.width(); }
  int64_t value_width() const { return value_rows_.width(); }
  Strided keys(int64_t key) const { return keys_.from(key - first_); }
  Strided values(int64_t key) const { return values_.from(key - first_); }

 private:
  KeyRows key_rows_;
  KeyRows value_rows_;
  Block keys_;
  Block values_;
  int64_t first_ = -1;
};

// The attention mask and the dropout mask of one tile, as bits.
class TileMasks {
 public:
  TileMasks(const AttentionHead& head, Range queries, Range block)
      : first_(block.begin), keys_(block), hides_(!head.sees_all(queries, block)), drops_(head.drops()) {
    if (hides_) keys_ = {block.end, block.begin};
    for (int64_t key = block.begin, index = 0; key < block.end; key += kWordKeys, ++index) {
      const Range keys = block.part(key, kWordKeys);
      if (hides_) head.visible_words(queries, keys, seen_[index]);
      if (hides_ && !widen_to(seen_[index], key)) continue;
      if (drops_) head.dropout_words(queries, keys, kept_[index]);
    }
  }

  // From the first key that some query sees to the last.
  Range keys() const { return keys_; }

  HWY_INLINE Floats where_seen(int64_t key, int64_t lane, Floats values, Floats otherwise) const {
    return hides_ ? hn::IfThenElse(test(seen_, key, lane), values, otherwise) : values;
  }
  HWY_INLINE Floats where_kept(int64_t key, int64_t lane, Floats values) const {
    return drops_ ? hn::IfThenElseZero(test(kept_, key, lane), values) : values;
  }

 private:
  using Bits = uint32_t[kBlockKeys / kWordKeys][kStrip];

  bool widen_to(const uint32_t* words, int64_t first_key) {
    const uint32_t any = std::accumulate(words, words + kStrip, 0U, std::bit_or());
    if (any == 0) return false;
    keys_ = {std::min(keys_.begin, first_key + std::countr_zero(any)), first_key + std::bit_width(any)};
    return true;
  }

  HWY_INLINE hn::Mask<FloatTag> test(const Bits& bits, int64_t key, int64_t lane) const {
    const uint64_t place = key - first_;
    return has_bits(hn::LoadU(kWords, bits[place / kWordKeys] + lane), word(1U << (place % kWordKeys)));
  }

  int64_t first_;
  Range keys_;
  bool hides_;
  bool drops_;
  Bits seen_ = {};
  Bits kept_ = {};
};

// Calls step(strip, masks, block) for each tile in which some query sees some key.
template <class Step>
HWY_INLINE void for_tiles(const AttentionHead& head, Range queries, const Step& step) {
  KeyBlock block(head);
  const Range reach = head.reach(queries);
  for (int64_t key = reach.begin; key < reach.end; key += kBlockKeys) {
    const Range keys = reach.part(key, kBlockKeys);
    for (int64_t query = queries.begin; query < queries.end; query += kStrip) {
      const Range strip = queries.part(query, kStrip);
      const Range near = head.reach(strip);
      if (near.end <= keys.begin || near.begin >= keys.end) continue;
      const TileMasks masks(head, strip, {keys.begin, std::min(keys.end, near.end)});
      if (masks.keys().empty()) continue;
      block.hold(keys);
      step(strip, masks, block);
    }
  }
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
