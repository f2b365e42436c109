#include "prim/linalg/triangular.h"

#include <algorithm>

#include "cpu/elements.h"
#include "cpu/kernel.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

// Right-hand sides that are solved side by side.
constexpr int64_t kStripWidth = 64;

// The rows of `b` and `x` lie `pitch` elements apart.
template <class T>
void substitute(prim::SolveTriangular form, const T* a, int64_t order, const T* b, T* x, int64_t pitch,
                int64_t width) {
  std::array<T, kStripWidth> rest;
  for (int64_t step = 0; step < order; ++step) {
    const int64_t row = form.upper ? order - 1 - step : step;
    const int64_t first_solved = form.upper ? row + 1 : 0;
    std::copy_n(b + row * pitch, width, rest.begin());
    for (int64_t k = first_solved; k < first_solved + step; ++k) {
      const T factor = a[row * order + k];
      for (int64_t i = 0; i < width; ++i) rest[i] -= factor * x[k * pitch + i];
    }
    const T pivot = a[row * order + row];
    for (int64_t i = 0; i < width; ++i) x[row * pitch + i] = form.unit_diagonal ? rest[i] : rest[i] / pivot;
  }
}

template <class T>
void solve(const Launch& launch) {
  const View& x = launch[2];
  const int64_t order = x.shape[1];
  const int64_t sides = x.shape[2];
  const int64_t strips = ceil_div(sides, kStripWidth);
  const int64_t cost = bytes_of(x.dtype, order * order / 2) * std::min(sides, kStripWidth);
  parallel_for(x.shape[0] * strips, cost, [&](int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t system = strip / strips;
      const int64_t column = strip % strips * kStripWidth;
      const int64_t start = system * order * sides + column;
      substitute(launch.as<prim::SolveTriangular>(), data<T>(launch[0]) + system * order * order, order,
                 data<T>(launch[1]) + start, data<T>(x) + start, sides,
                 std::min(kStripWidth, sides - column));
    }
  });
}

class SolveTriangularKernel final : public Kernel {
  void run(const Launch& launch) const override {
    switch (launch[0].dtype) {
      case DType::f32: return solve<float>(launch);
      case DType::f64: return solve<double>(launch);
      default: return solve<Complex>(launch);
    }
  }
};

const Registration<prim::SolveTriangular, SolveTriangularKernel> kSolveTriangular;

}  // namespace
}  // namespace foothill::cpu
