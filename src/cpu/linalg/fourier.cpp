// Stockham's transform, on several signals side by side so that every step is a vector's. A length with a
// large prime factor goes through Bluestein's convolution.
#include "prim/linalg/fourier.h"

#include <algorithm>
#include <bit>
#include <complex>
#include <cstring>
#include <numbers>
#include <utility>
#include <vector>

#include "cpu/kernel.h"
#include "cpu/scratch.h"
#include "cpu/simd/clones.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

constexpr int64_t kLargestRadix = 127;

// One point of each signal.
template <class T>
struct Points {
  static constexpr int64_t kCount = 32 / sizeof(T);
  using Lanes [[gnu::vector_size(32)]] = T;

  Points operator+(const Points& other) const { return {re + other.re, im + other.im}; }
  Points operator-(const Points& other) const { return {re - other.re, im - other.im}; }
  Points operator*(T factor) const { return {re * factor, im * factor}; }
  Points operator*(std::complex<T> z) const {
    return {re * z.real() - im * z.imag(), re * z.imag() + im * z.real()};
  }
  Points over_i() const { return {im, -re}; }
  Points conjugate() const { return {re, -im}; }

  Lanes re;
  Lanes im;
};

template <class T>
std::complex<T> root_of_unity(int64_t power, int64_t order) {
  return std::complex<T>(
      std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(power) / static_cast<double>(order)));
}

// Nothing, if one is too large.
std::vector<int64_t> radices_of(int64_t length) {
  std::vector<int64_t> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? radices : std::vector<int64_t>();
}

template <class T>
class Stockham {
 public:
  explicit Stockham(int64_t length) : radices_(radices_of(length)), roots_(length) {
    for (int64_t at = 0; at < length; ++at) roots_[at] = root_of_unity<T>(at, length);
  }

  int64_t length() const { return std::ssize(roots_); }

  // Leaves the result in `x`, which it may have swapped with `spare`.
  void run(Points<T>*& x, Points<T>*& spare) const {
    for (int64_t done = 1; const int64_t radix : radices_) {
      pass(radix, done, x, spare);
      std::swap(x, spare);
      done *= radix;
    }
  }

 private:
  FOOTHILL_CLONES void pass(int64_t radix, int64_t done, const Points<T>* __restrict x,
                            Points<T>* __restrict y) const {
    const int64_t step = length() / radix;
    for (int64_t first = 0; first < step; first += done) {
      for (int64_t at = 0; at < done; ++at) {
        const auto in = [&](int64_t index) -> const Points<T>& { return x[first + at + index * step]; };
        const auto out = [&](int64_t index, const Points<T>& value) {
          y[first * radix + at + index * done] = index == 0 ? value : value * roots_[first * index];
        };
        if (radix == 2) {
          out(0, in(0) + in(1));
          out(1, in(0) - in(1));
        } else if (radix == 4) {
          out(0, (in(0) + in(2)) + (in(1) + in(3)));
          out(1, (in(0) - in(2)) + (in(1) - in(3)).over_i());
          out(2, (in(0) + in(2)) - (in(1) + in(3)));
          out(3, (in(0) - in(2)) - (in(1) - in(3)).over_i());
        } else {
          odd_butterfly(radix, step, in, out);
        }
      }
    }
  }

  // Opposite inputs share a cosine and a sine, and so do opposite outputs.
  void odd_butterfly(int64_t radix, int64_t step, const auto& in, const auto& out) const {
    Points<T> sums[kLargestRadix / 2 + 1];
    Points<T> differences[kLargestRadix / 2 + 1];
    Points<T> total = in(0);
    for (int64_t j = 1; j <= radix / 2; ++j) {
      sums[j] = in(j) + in(radix - j);
      differences[j] = (in(radix - j) - in(j)).over_i();
      total = total + sums[j];
    }
    out(0, total);
    for (int64_t k = 1; k <= radix / 2; ++k) {
      Points<T> even = in(0);
      Points<T> odd{};
      for (int64_t j = 1, power = k; j <= radix / 2; ++j, power += power + k < radix ? k : k - radix) {
        even = even + sums[j] * roots_[power * step].real();
        odd = odd + differences[j] * roots_[power * step].imag();
      }
      out(k, even + odd);
      out(radix - k, even - odd);
    }
  }

  std::vector<int64_t> radices_;
  std::vector<std::complex<T>> roots_;
};

template <class T>
class Transform {
 public:
  explicit Transform(int64_t length)
      : stockham_(length == 1 || !radices_of(length).empty() ? length
                                                             : std::bit_ceil<uint64_t>(2 * length - 1)) {
    if (room() == length) return;
    const Scratch<Points<T>> memory(2 * room());
    Points<T>* filter = memory.get();
    Points<T>* spare = filter + room();
    std::fill_n(filter, room(), Points<T>{});
    for (int64_t at = 0; at < length; ++at) {
      chirp_.push_back(root_of_unity<T>(at * at % (2 * length), 2 * length));
      filter[at].re[0] = chirp_[at].real();
      filter[at].im[0] = -chirp_[at].imag();
      filter[(room() - at) % room()] = filter[at];
    }
    stockham_.run(filter, spare);
    for (int64_t at = 0; at < room(); ++at)
      filter_.emplace_back(filter[at].re[0] / room(), filter[at].im[0] / room());
  }

  // How many points each of `run`'s buffers holds.
  int64_t room() const { return stockham_.length(); }

  void run(Points<T>*& x, Points<T>*& spare) const {
    if (chirp_.empty()) return stockham_.run(x, spare);
    for (int64_t at = 0; at < room(); ++at)
      x[at] = at < std::ssize(chirp_) ? x[at] * chirp_[at] : Points<T>{};
    stockham_.run(x, spare);
    for (int64_t at = 0; at < room(); ++at) x[at] = (x[at] * filter_[at]).conjugate();
    stockham_.run(x, spare);
    for (int64_t at = 0; at < std::ssize(chirp_); ++at) x[at] = x[at].conjugate() * chirp_[at];
  }

 private:
  Stockham<T> stockham_;
  std::vector<std::complex<T>> chirp_;
  std::vector<std::complex<T>> filter_;  // the spectrum of the chirp's conjugate
};

template <class T>
void transform_signals(const Launch& launch) {
  constexpr int64_t kCount = Points<T>::kCount;
  constexpr int64_t kPasses = 8;
  const int64_t length = launch[0].shape[1];
  const int64_t signals = launch[0].shape[2];
  const int64_t bins = launch[2].shape[1];
  const int64_t groups = ceil_div(signals, kCount);
  const Transform<T> transform(length);
  parallel_for(
      launch[0].shape[0] * groups, kPasses * length * sizeof(Points<T>), [&](int64_t begin, int64_t end) {
        const Scratch<Points<T>> memory(2 * transform.room());
        Points<T>* x = memory.get();
        Points<T>* spare = x + transform.room();
        for (int64_t group = begin; group < end; ++group) {
          const int64_t first = group % groups * kCount;
          const auto move = [&](auto count) {
            const T* re = data<T>(launch[0]);
            const T* im = data<T>(launch[1]);
            for (int64_t at = 0, from = group / groups * length * signals + first; at < length;
                 ++at, from += signals) {
              x[at] = Points<T>();
              std::memcpy(&x[at].re, re + from, count * sizeof(T));
              if (im != nullptr) std::memcpy(&x[at].im, im + from, count * sizeof(T));
            }
            transform.run(x, spare);
            T* to = data<T>(launch[2]) + 2 * (group / groups * bins * signals + first);
            for (int64_t bin = 0; bin < bins; ++bin, to += 2 * signals) {
              for (int64_t lane = 0; lane < count; ++lane) {
                to[2 * lane] = x[bin].re[lane];
                to[2 * lane + 1] = x[bin].im[lane];
              }
            }
          };
          signals - first >= kCount ? move(std::integral_constant<int64_t, kCount>()) : move(signals - first);
        }
      });
}

class FourierKernel final : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    return launch[0].shape[1] >= int64_t{1} << 31 ? "a transform of 2^31 points or more" : "";
  }

  void run(const Launch& launch) const override {
    launch[0].dtype == DType::f32 ? transform_signals<float>(launch) : transform_signals<double>(launch);
  }
};

const Registration<prim::Fourier, FourierKernel> kFourier;

}  // namespace
}  // namespace foothill::cpu
