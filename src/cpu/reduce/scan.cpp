#include "prim/reduce/scan.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "cpu/elements.h"
#include "cpu/kernel.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

constexpr int64_t kStripWidth = 64;

template <class T, class Total, class Combine>
void scan_rows(const View& x, const View& result, Total identity, Combine combine) {
  const int64_t length = x.shape[1];
  parallel_for(x.shape[0], 4 * bytes_of(x.dtype, length), [&](int64_t begin, int64_t end) {
    const T* from = data<T>(x);
    T* to = data<T>(result);
    for (int64_t row = begin; row < end; ++row) {
      Total total = identity;
      for (int64_t at = row * length; at < (row + 1) * length; ++at) {
        total = combine(total, from[at]);
        to[at] = static_cast<T>(total);
      }
    }
  });
}

template <class T, class Total, class Combine>
void scan_strips(const View& x, const View& result, Total identity, Combine combine) {
  if (x.shape[2] == 1) return scan_rows<T>(x, result, identity, combine);
  const int64_t length = x.shape[1];
  const int64_t inner = x.shape[2];
  const int64_t strips = ceil_div(inner, kStripWidth);
  const int64_t cost = 2 * bytes_of(x.dtype, length * inner) / strips;
  parallel_for(x.shape[0] * strips, cost, [&](int64_t begin, int64_t end) {
    std::array<Total, kStripWidth> totals;
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t column = strip % strips * kStripWidth;
      const int64_t width = std::min(kStripWidth, inner - column);
      const T* from = data<T>(x) + strip / strips * length * inner + column;
      T* to = data<T>(result) + strip / strips * length * inner + column;
      std::fill_n(totals.begin(), width, identity);
      for (int64_t at = 0; at < length * inner; at += inner) {
        for (int64_t i = 0; i < width; ++i) {
          totals[i] = combine(totals[i], from[at + i]);
          to[at + i] = static_cast<T>(totals[i]);
        }
      }
    }
  });
}

template <class T, class Total = T>
void scan(const Launch& launch) {
  if (launch.as<prim::Scan>().fold == prim::ReduceOp::sum) {
    return scan_strips<T>(launch[0], launch[1], Total{0}, std::plus<Total>());
  }
  scan_strips<T>(launch[0], launch[1], Total{1}, std::multiplies<Total>());
}

// The latest NaN wins, or else the latest of a tie.
template <class T>
void scan_extremes(const Launch& launch) {
  using Limits = std::numeric_limits<T>;
  const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  const bool is_max = launch.as<prim::Scan>().fold == prim::ReduceOp::max;
  scan_strips<T>(launch[0], launch[1], is_max ? lowest : highest, [is_max](T best, T next) {
    return std::isnan(next) || (is_max ? next >= best : next <= best) ? next : best;
  });
}

class ScanKernel final : public Kernel {
  void run(const Launch& launch) const override {
    const prim::ReduceOp fold = launch.as<prim::Scan>().fold;
    if (fold == prim::ReduceOp::max || fold == prim::ReduceOp::min) {
      return with_compute_type(launch[0].dtype, [&]<class T>() {
        if constexpr (std::is_arithmetic_v<T>) scan_extremes<T>(launch);
      });
    }
    switch (launch[0].dtype) {
      case DType::f32: return scan<float, double>(launch);
      case DType::f64: return scan<double>(launch);
      case DType::c128: return scan<Complex>(launch);
      default: return scan<uint64_t>(launch);  // signed integers wrap alike
    }
  }
};

const Registration<prim::Scan, ScanKernel> kScan;

}  // namespace
}  // namespace foothill::cpu
