#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "base/error.h"
#include "cpu/kernel.h"
#include "cpu/random/philox.h"
#include "cpu/scratch.h"
#include "cpu/simd/convert.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

using Distribution = prim::Random::Distribution;

constexpr int64_t kBlock = 1024;
constexpr int64_t kCostOfDraw = 32;  // in bytes moved

// Reads a key's words in pairs, from any place.
class Draws {
 public:
  Draws(prim::RandomKey key, int64_t first) : key_(key), position_(2 * first) {}

  uint64_t bits() {
    const int64_t within = position_ % kGroupWords;
    if (position_ - within != loaded_) {
      loaded_ = position_ - within;
      random_words(key_, loaded_, kGroupWords, words_.data());
    }
    position_ += 2;
    return words_[within] | (uint64_t{words_[within + 1]} << 32);
  }

  // From 0 to below 1.
  double fraction() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  double exponential() { return -std::log1p(-fraction()); }

  // From 0 to `most`. It takes 128 bits, so that no range has a bias that could be measured.
  uint64_t up_to(uint64_t most) {
    const __uint128_t count = __uint128_t{most} + 1;
    const __uint128_t low = (bits() * count) >> 64;
    return static_cast<uint64_t>((bits() * count + low) >> 64);
  }

 private:
  prim::RandomKey key_;
  int64_t position_;
  int64_t loaded_ = -1;
  std::array<uint32_t, kGroupWords> words_{};
};

// `value` rounded to a float dtype, then moved down by one place if asked.
double rounded(double value, DType dtype, bool step_down) {
  uint64_t bits = 0;
  converter(DType::f64, dtype)(&bits, &value, 1);
  const uint64_t sign = uint64_t{1} << (bits_of(dtype) - 1);
  if (step_down) bits = bits == 0 || (bits & sign) != 0 ? (bits | sign) + 1 : bits - 1;
  if (dtype == DType::f64) return std::bit_cast<double>(bits);
  float wide = 0;
  converter(dtype, DType::f32)(&wide, &bits, 1);
  return wide;
}

class Filler {
 public:
  Filler(const prim::Random& random, DType dtype) : random_(random), dtype_(dtype) {
    const DType grid = is_floating(dtype) ? dtype : DType::f64;
    ceiling_ = std::max(rounded(random.low, grid, false), rounded(random.high, grid, true));
  }

  // `first` is a multiple of kBlock, and `count` is at most kBlock.
  void fill(int64_t first, int64_t count, std::byte* out) const {
    if (random_.distribution == Distribution::integers) return fill_integers(first, count, out);
    if (kModelFloats.has(dtype_)) return fill_floats(first, count, out);
    fill_doubles(first, count, out);
  }

 private:
  void fill_floats(int64_t first, int64_t count, std::byte* out) const {
    const int64_t padded = round_up(count, kGroupWords);
    std::array<uint32_t, kBlock> words;
    std::array<float, kBlock> values;
    random_words(random_.key, first, padded, words.data());
    if (random_.distribution == Distribution::uniform) {
      uniform_floats(words.data(), padded, static_cast<float>(random_.low), static_cast<float>(random_.high),
                     static_cast<float>(ceiling_), values.data());
    } else {
      normal_floats(words.data(), padded, static_cast<float>(random_.mean),
                    static_cast<float>(random_.deviation), values.data());
    }
    converter(DType::f32, dtype_)(out, values.data(), count);
  }

  void fill_doubles(int64_t first, int64_t count, std::byte* out) const {
    const bool uniform = random_.distribution == Distribution::uniform;
    Draws draws(random_.key, uniform ? first : 2 * first);
    std::array<double, kBlock> values;
    for (double& value : std::span(values).first(count)) {
      if (uniform) {
        value = std::min(random_.low + draws.fraction() * (random_.high - random_.low), ceiling_);
      } else {
        const double radius = random_.deviation * std::sqrt(2 * draws.exponential());
        value = random_.mean + radius * std::cos(2 * std::numbers::pi * draws.fraction());
      }
    }
    converter(DType::f64, dtype_)(out, values.data(), count);
  }

  void fill_integers(int64_t first, int64_t count, std::byte* out) const {
    const auto least = static_cast<uint64_t>(random_.least);
    Draws draws(random_.key, 2 * first);
    std::array<uint64_t, kBlock> values;
    for (uint64_t& value : std::span(values).first(count)) value = least + draws.up_to(random_.most - least);
    converter(DType::i64, dtype_)(out, values.data(), count);
  }

  const prim::Random& random_;
  DType dtype_;
  double ceiling_;
};

class RandomKernel final : public Kernel {
  void run(const Launch& launch) const override {
    const View& out = launch[1];
    prim::Random random = launch.as<prim::Random>();
    random.key = whole_key(random.key, launch[0]);
    const Filler filler(random, out.dtype);
    const int64_t count = out.numel();
    parallel_for(ceil_div(count, kBlock), kBlock * kCostOfDraw, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock) {
        filler.fill(first, std::min(kBlock, count - first), data(out) + bytes_of(out.dtype, first));
      }
    });
  }
};

class PermutationKernel final : public Kernel {
  void run(const Launch& launch) const override {
    const std::span out(data<int64_t>(launch[0]), launch[0].numel());
    Draws draws(launch.as<prim::Permutation>().key, 0);
    for (int64_t i = 0; i < out.size(); ++i) {
      out[i] = i;
      std::swap(out[i], out[draws.up_to(i)]);
    }
  }
};

void check_weights(std::span<const double> weights, int64_t row) {
  double sum = 0;
  for (const double& weight : weights) {
    if (!(weight >= 0) || std::isinf(weight)) {
      fault("The probability at index {} of row {} is {}, but must be finite and not negative.",
            &weight - weights.data(), row, weight);
    }
    sum += weight;
  }
  if (sum == 0 || std::isinf(sum)) fault("The probabilities of row {} sum to {}.", row, sum);
}

void sample_with_replacement(std::span<const double> weights, Draws draws, std::span<int64_t> out) {
  const Scratch<double> storage(std::ssize(weights));
  const std::span sums(storage.get(), weights.size());
  std::partial_sum(weights.begin(), weights.end(), sums.begin());
  const double most = std::nextafter(sums.back(), 0);
  for (int64_t& index : out) {
    index = std::ranges::upper_bound(sums, std::min(draws.fraction() * sums.back(), most)) - sums.begin();
  }
}

// The exponential race: each category draws an exponential time at its own rate, and the earliest win.
void sample_without_replacement(std::span<const double> weights, Draws draws, std::span<int64_t> out) {
  using Arrival = std::pair<double, int64_t>;
  const Scratch<Arrival> storage(std::ssize(weights));
  const std::span arrivals(storage.get(), weights.size());
  for (int64_t i = 0; i < weights.size(); ++i) {
    const double wait = draws.exponential();
    arrivals[i] = {weights[i] > 0 ? std::log(wait) - std::log(weights[i]) : INFINITY, i};
  }
  std::ranges::partial_sort(arrivals, arrivals.begin() + std::ssize(out));
  std::ranges::transform(arrivals.first(out.size()), out.begin(), &Arrival::second);
}

class MultinomialKernel final : public Kernel {
  bool may_fault(const Launch& /*launch*/) const override { return true; }

  void run(const Launch& launch) const override {
    const auto& multinomial = launch.as<prim::Multinomial>();
    const prim::RandomKey key = whole_key(multinomial.key, launch[0]);
    const int64_t rows = launch[1].shape[0];
    const int64_t categories = launch[1].shape[1];
    const int64_t samples = launch[2].shape[1];
    const auto weights = [&](int64_t row) {
      return std::span(data<double>(launch[1]) + row * categories, categories);
    };
    for (int64_t row = 0; row < rows; ++row) check_weights(weights(row), row);
    parallel_for(rows, (categories + samples) * kCostOfDraw, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const std::span out(data<int64_t>(launch[2]) + row * samples, samples);
        if (multinomial.replacement || samples == 1) {
          sample_with_replacement(weights(row), {key, row * samples}, out);
        } else {
          sample_without_replacement(weights(row), {key, row * categories}, out);
        }
      }
    });
  }
};

const Registration<prim::Random, RandomKernel> kRandom;
const Registration<prim::Permutation, PermutationKernel> kPermutation;
const Registration<prim::Multinomial, MultinomialKernel> kMultinomial;

}  // namespace
}  // namespace foothill::cpu
