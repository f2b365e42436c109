// GEMV: products with so few rows that reading b takes all the time, as in decoding. Part of gemm.cpp.
#if defined(FOOTHILL_CPU_FEW_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FOOTHILL_CPU_FEW_ROWS_INL_H_
#undef FOOTHILL_CPU_FEW_ROWS_INL_H_
#else
#define FOOTHILL_CPU_FEW_ROWS_INL_H_
#endif

#include <algorithm>

#include "base/dims.h"
#include "cpu/gemm/gemm.h"
#include "cpu/simd/targets.h"
#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {

// Lines of b that are read side by side.
inline constexpr int kLinesAtOnce = 4;

template <class T>
struct LineCursors {
  // Lines first, first + gap and so on. Those from `end` on repeat the first.
  LineCursors(const Matrix& b, int64_t first, int64_t gap, int64_t end) {
    for (int i = 0; i < kLinesAtOnce; ++i) {
      const bool exists = first + i * gap < end;
      lines[i] = static_cast<const T*>(b.data) + (exists ? first + i * gap : first) * b.stride;
      count += exists;
    }
  }

  const T* lines[kLinesAtOnce];
  int count = 0;
};

// Each line's sums go to a column of c. Those columns lie `gap` apart.
template <int kRows, class T>
HWY_NOINLINE void dot_columns(const float* a, int64_t a_stride, const LineCursors<T>& b, int64_t depth,
                              int64_t gap, Accumulator<float> c) {
  Floats sums[kRows][kLinesAtOnce];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kLinesAtOnce; ++i) sums[i / kLinesAtOnce][i % kLinesAtOnce] = hn::Zero(kTag);
  for_vectors(depth, [&](int64_t k, int64_t count) FOOTHILL_LANES {
    Floats factors[kRows];
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) factors[row] = load(a + row * a_stride + k, count);
#pragma GCC unroll 4
    for (int i = 0; i < kLinesAtOnce; ++i) {
      const Floats weights = load(b.lines[i] + k, count);
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) sums[row][i] = hn::MulAdd(factors[row], weights, sums[row][i]);
    }
  });
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kLinesAtOnce; ++i) {
    if (i % kLinesAtOnce >= b.count) continue;
    float& to = c.data[i / kLinesAtOnce * c.stride + i % kLinesAtOnce * gap];
    to = hn::ReduceSum(kTag, sums[i / kLinesAtOnce][i % kLinesAtOnce]) + (c.accumulate ? to : 0);
  }
}

// Each cursor takes a quarter of the columns, and so reads memory sequentially. Adjacent columns would share
// a page, which defeats the hardware prefetcher and halves the speed.
template <class T>
void stream_columns(ProductShape shape, const float* a, int64_t a_stride, const Matrix& b,
                    Accumulator<float> c) {
  const int64_t gap = ceil_div(shape.columns, kLinesAtOnce);
  for (int64_t column = 0; column < gap; ++column) {
    const LineCursors<T> streams(b, column, gap, shape.columns);
    // Memory is idle while later rows read the same lines again.
    constexpr int kMostRows = HWY_REGISTERS >= 32 ? 4 : 2;
    for (int64_t row = 0, rows = 0; row < shape.rows; row += rows) {
      rows = shape.rows - row >= kMostRows ? kMostRows : std::min<int64_t>(shape.rows - row, 2);
      const auto dot = rows == kMostRows ? dot_columns<kMostRows, T>
                       : rows == 2       ? dot_columns<2, T>
                                         : dot_columns<1, T>;
      dot(a + row * a_stride, a_stride, streams, shape.depth, gap,
          {c.data + row * c.stride + column, c.stride, c.accumulate});
    }
  }
}

// Adds kCount lines of b, each times its factor, to rows of sums, and fetches what lies `ahead` of them.
template <int kRows, int kCount, class T>
HWY_NOINLINE void add_lines(const float* a, int64_t a_stride, const LineCursors<T> b, int64_t ahead,
                            int64_t columns, const Accumulator<float> c) {
  Floats factors[kRows][kCount];
#pragma GCC unroll 8
  for (int i = 0; i < kRows * kCount; ++i) {
    factors[i / kCount][i % kCount] = splat(a[i / kCount * a_stride + i % kCount]);
  }
  for_vectors(columns, [&](int64_t column, int64_t count) FOOTHILL_LANES {
    Floats weights[kCount];
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) {
      __builtin_prefetch(b.lines[i] + column + ahead);
      weights[i] = load(b.lines[i] + column, count);
    }
#pragma GCC unroll 2
    for (int row = 0; row < kRows; ++row) {
      float* to = c.data + row * c.stride + column;
      Floats sum = load(to, count);
#pragma GCC unroll 4
      for (int i = 0; i < kCount; ++i) sum = hn::MulAdd(factors[row][i], weights[i], sum);
      store(sum, to, count);
    }
  });
}

template <class T>
void stream_rows(ProductShape shape, const float* a, int64_t a_stride, const Matrix& b,
                 Accumulator<float> c) {
  for (int64_t row = 0; !c.accumulate && row < shape.rows; ++row) {
    std::fill_n(c.data + row * c.stride, shape.columns, 0.0F);
  }
  for (int64_t k = 0; k < shape.depth;) {
    const int64_t count = shape.depth - k >= kLinesAtOnce ? kLinesAtOnce : 1;
    const LineCursors<T> streams(b, k, 1, k + count);
    for (int64_t row = 0; row < shape.rows;) {
      const bool pair = count == kLinesAtOnce && row + 1 < shape.rows;
      const auto add = pair         ? add_lines<2, kLinesAtOnce, T>
                       : count == 1 ? add_lines<1, 1, T>
                                    : add_lines<1, kLinesAtOnce, T>;
      add(a + row * a_stride + k, a_stride, streams, 2 * kLinesAtOnce * b.stride, shape.columns,
          {c.data + row * c.stride, c.stride});
      row += pair ? 2 : 1;
    }
    k += count;
  }
}

inline void multiply_gemv(ProductShape shape, const float* a, int64_t a_stride, const Matrix& b,
                          Accumulator<float> c) {
  with_model_float(b.dtype, [&]<class T>() {
    (b.transposed ? stream_columns<T> : stream_rows<T>)(shape, a, a_stride, b, c);
  });
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
