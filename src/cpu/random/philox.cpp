#include "cpu/random/philox.h"

#include <array>
#include <numbers>

#include "cpu/kernel.h"
#include "cpu/simd/targets.h"
#include "cpu/thread_pool.h"
#include "prim/random/dropout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/random/philox.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/simd/word_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kGroupCounters = kGroupWords / 4;
static_assert(kGroupCounters % kLanes == 0);

struct Quad {
  Words a, b, c, d;
};

HWY_INLINE void multiply_wide(Words x, uint32_t factor, Words& high, Words& low) {
  const Words even = hn::BitCast(kWords, hn::MulEven(x, word(factor)));
  const Words odd = hn::BitCast(kWords, hn::MulEven(hn::DupOdd(x), word(factor)));
  high = hn::OddEven(odd, hn::DupOdd(even));
  low = hn::OddEven(hn::DupEven(odd), even);
}

// The outputs for kLanes consecutive counters. `counter` is a multiple of kLanes, so no lane carries.
HWY_INLINE Quad philox(prim::RandomKey key, uint64_t counter) {
  const auto offset = static_cast<uint64_t>(key.offset);
  Quad state{hn::Add(hn::Iota(kWords, 0), word(counter)), word(counter >> 32), word(offset),
             word(offset >> 32)};
  const auto seed = static_cast<uint64_t>(key.seed);
  Words first_key = word(seed);
  Words second_key = word(seed >> 32);
  for (int round = 0; round < 10; ++round) {
    Quad next;
    multiply_wide(state.c, 0xCD9E8D57, next.a, next.b);
    multiply_wide(state.a, 0xD2511F53, next.c, next.d);
    next.a = hn::Xor3(next.a, state.b, first_key);
    next.c = hn::Xor3(next.c, state.d, second_key);
    state = next;
    first_key = hn::Add(first_key, word(0x9E3779B9));
    second_key = hn::Add(second_key, word(0xBB67AE85));
  }
  return state;
}

// Each of a word's 32 bits compares its own random number with the threshold, from the top bit down. Most
// comparisons end after a few bits, so a mask bit costs about 12 random bits and not 32.
HWY_INLINE Words mask_words(prim::RandomKey key, uint32_t threshold, uint64_t first) {
  Words below = word(0);
  Words tied = word(~0U);
  const auto compare = [&](Words bits) FOOTHILL_LANES {
    const Words limit = word(0U - (threshold >> 31));
    below = hn::OrAnd(below, tied, hn::AndNot(bits, limit));
    tied = hn::AndNot(hn::Xor(bits, limit), tied);
    threshold <<= 1;
  };
  for (uint64_t step = 0; threshold != 0 && !hn::AllTrue(kWords, hn::Eq(tied, word(0))); ++step) {
    const Quad drawn = philox(key, first | (step << 60));
    compare(drawn.a);
    compare(drawn.b);
    compare(drawn.c);
    compare(drawn.d);
  }
  return hn::Not(below);
}

// Fused multiply-adds are avoided from here on, as not every processor has them.
template <size_t kCount>
HWY_INLINE Floats polynomial(Floats x, const std::array<float, kCount>& highest_first) {
  Floats sum = splat(highest_first[0]);
  for (size_t i = 1; i < kCount; ++i) sum = hn::Add(hn::Mul(sum, x), splat(highest_first[i]));
  return sum;
}

HWY_INLINE Floats to_floats(Words x) {
  return hn::ConvertTo(kTag, hn::BitCast(hn::RebindToSigned<FloatTag>(), x));
}

HWY_INLINE Floats unit_interval(Words x) { return hn::Mul(to_floats(hn::ShiftRight<8>(x)), splat(0x1p-24F)); }

// -2 ln(u) for u in (0, 1], which is split into a power of two and a factor near 1.
HWY_INLINE Floats squared_radius(Words x) {
  const Floats u = hn::Mul(hn::Add(to_floats(hn::ShiftRight<1>(x)), splat(0.5F)), splat(0x1p-31F));
  const Words bits = hn::BitCast(kWords, u);
  const Words below_root_two = hn::BitCast(kWords, splat(std::numbers::sqrt2_v<float>));
  const Words halvings = hn::ShiftRight<23>(hn::Sub(below_root_two, bits));
  const Floats factor = hn::BitCast(kTag, hn::Add(bits, hn::ShiftLeft<23>(halvings)));
  const Floats s = hn::Div(hn::Sub(factor, splat(1)), hn::Add(factor, splat(1)));
  const Floats series = polynomial(hn::Mul(s, s), std::array{4.0F / 9, 4.0F / 7, 4.0F / 5, 4.0F / 3, 4.0F});
  return hn::Sub(hn::Mul(to_floats(halvings), splat(2 * std::numbers::ln2_v<float>)), hn::Mul(s, series));
}

// A point on the unit circle. The upper bits place it in a quarter, and the lowest two choose the quarter.
HWY_INLINE void direction(Words bits, Floats& x, Floats& y) {
  const Floats angle =
      hn::Mul(hn::Sub(unit_interval(bits), splat(0.5F)), splat(std::numbers::pi_v<float> / 2));
  const Floats square = hn::Mul(angle, angle);
  const Floats sine = hn::Mul(
      angle, polynomial(square, std::array{1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F}));
  const Floats cosine =
      hn::Xor(polynomial(square, std::array{1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1.0F}),
              hn::BitCast(kTag, hn::ShiftLeft<31>(bits)));
  const auto swapped = has_bits(bits, word(2));
  x = hn::IfThenElse(swapped, sine, cosine);
  y = hn::IfThenElse(swapped, cosine, sine);
}

}  // namespace

void draw_words(prim::RandomKey key, int64_t first, int64_t count, uint32_t* words) {
  for (int64_t counter = 0; counter < count / 4; counter += kLanes) {
    const Quad drawn = philox(key, first / 4 + counter);
    uint32_t* to = words + counter / kGroupCounters * kGroupWords + counter % kGroupCounters;
    hn::StoreU(drawn.a, kWords, to);
    hn::StoreU(drawn.b, kWords, to + kGroupCounters);
    hn::StoreU(drawn.c, kWords, to + 2 * kGroupCounters);
    hn::StoreU(drawn.d, kWords, to + 3 * kGroupCounters);
  }
}

void make_uniform(const uint32_t* words, int64_t count, float low, float high, float ceiling, float* out) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats value =
        hn::Add(hn::Mul(unit_interval(hn::LoadU(kWords, words + i)), splat(high - low)), splat(low));
    store(hn::Min(value, splat(ceiling)), out + i);
  }
}

// Box and Muller's transform, which pairs each word of a group's first half with one of its second.
void make_normal(const uint32_t* words, int64_t count, float mean, float deviation, float* out) {
  constexpr int64_t kHalf = kGroupWords / 2;
  for (int64_t pair = 0; pair < count / 2; pair += kLanes) {
    const int64_t i = pair / kHalf * kGroupWords + pair % kHalf;
    const Floats radius = hn::Mul(hn::Sqrt(squared_radius(hn::LoadU(kWords, words + i))), splat(deviation));
    Floats x;
    Floats y;
    direction(hn::LoadU(kWords, words + i + kHalf), x, y);
    store(hn::Add(hn::Mul(radius, x), splat(mean)), out + i);
    store(hn::Add(hn::Mul(radius, y), splat(mean)), out + i + kHalf);
  }
}

// Fills groups `begin` to `end` of a mask, each of kGroupCounters words.
void draw_mask(prim::RandomKey key, uint32_t threshold, int64_t begin, int64_t end, const View& mask) {
  const hn::Repartition<uint8_t, FloatTag> bytes;
  const int64_t last = std::min(end * kGroupCounters, mask.numel() / 4);
  for (int64_t i = begin * kGroupCounters; i < last; i += kLanes) {
    const auto drawn = hn::BitCast(bytes, mask_words(key, threshold, i));
    hn::StoreN(drawn, bytes, data<uint8_t>(mask) + 4 * i, 4 * (last - i));
  }
}

// Elements `begin` to `end`, the first a multiple of kLanes.
void apply_mask(const Launch& launch, int64_t begin, int64_t end) {
  const Floats scale = splat(static_cast<float>(launch.as<prim::Dropout>().scale));
  const Words places = hn::Shl(word(1), hn::Iota(kWords, 0));
  const auto* mask = data<uint8_t>(launch[1]);
  with_model_float(launch[0].dtype, [&]<class T>() FOOTHILL_LANES {
    const T* x = data<T>(launch[0]);
    T* out = data<T>(launch[2]);
    for_vectors(end - begin, [&](int64_t index, int64_t count) FOOTHILL_LANES {
      const uint64_t i = begin + index;
      uint32_t bits = mask[i / 8] >> (i % 8);
      if (count > 8) bits |= mask[i / 8 + 1] << 8;
      const Floats factor = hn::IfThenElseZero(has_bits(word(bits), places), scale);
      store(hn::Mul(load(x + i, count), factor), out + i, count);
    });
  });
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {

HWY_EXPORT(draw_words);
HWY_EXPORT(make_uniform);
HWY_EXPORT(make_normal);
HWY_EXPORT(draw_mask);
HWY_EXPORT(apply_mask);

prim::RandomKey whole_key(prim::RandomKey key, const View& stored) {
  const auto* added = data<uint64_t>(stored);
  if (added == nullptr) return key;
  return {static_cast<int64_t>(key.seed + added[0]), static_cast<int64_t>(key.offset + added[1])};
}

void random_words(prim::RandomKey key, int64_t first, int64_t count, uint32_t* words) {
  HWY_DYNAMIC_DISPATCH(draw_words)(key, first, count, words);
}

void uniform_floats(const uint32_t* words, int64_t count, float low, float high, float ceiling, float* out) {
  HWY_DYNAMIC_DISPATCH(make_uniform)(words, count, low, high, ceiling, out);
}

void normal_floats(const uint32_t* words, int64_t count, float mean, float deviation, float* out) {
  HWY_DYNAMIC_DISPATCH(make_normal)(words, count, mean, deviation, out);
}

namespace {

constexpr int64_t kGroupBits = 512;

class DropoutMaskKernel final : public Kernel {
  void run(const Launch& launch) const override {
    const auto& mask = launch.as<prim::DropoutMask>();
    if (mask.drop_prob == 1) {
      std::fill_n(data(launch[1]), launch[1].numel(), std::byte{0});
      return;
    }
    const prim::RandomKey key = whole_key(mask.key, launch[0]);
    const auto threshold = static_cast<uint32_t>(mask.drop_prob * 0x1p32);
    parallel_for(ceil_div(launch[1].numel() * 8, kGroupBits), 4 * kGroupBits,
                 [&](int64_t begin, int64_t end) {
                   HWY_DYNAMIC_DISPATCH(draw_mask)(key, threshold, begin, end, launch[1]);
                 });
  }
};

class DropoutKernel final : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    return kModelFloats.has(launch[0].dtype) ? "" : "this dtype";
  }
  void run(const Launch& launch) const override {
    const int64_t count = launch[0].numel();
    const int64_t bytes = bytes_of(launch[0].dtype, 2 * kGroupBits);
    parallel_for(ceil_div(count, kGroupBits), bytes, [&](int64_t begin, int64_t end) {
      HWY_DYNAMIC_DISPATCH(apply_mask)(launch, begin * kGroupBits, std::min(count, end * kGroupBits));
    });
  }
};

const Registration<prim::DropoutMask, DropoutMaskKernel> kDropoutMask;
const Registration<prim::Dropout, DropoutKernel> kDropout;

}  // namespace
}  // namespace foothill::cpu
#endif
