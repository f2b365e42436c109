// Products of matrices on one thread, for use inside parallel jobs. Nothing is set up or cached, and the
// order of a sum depends only on its length, so a product may be cut into tiles in any way.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.h"
#include "cpu/scratch.h"
#include "prim/gemm/matmul.h"

namespace foothill::cpu {

// Turns `count` stored elements into values of their compute type.
using Upcast = void (*)(void* to, const void* from, int64_t count);

// Null if the elements can be used as they are.
Upcast upcast_for(DType dtype, prim::Precision precision);

// A matrix in memory, as dense lines that lie `stride` elements apart.
struct Matrix {
  const void* data;
  int64_t stride;
  bool transposed = false;  // the lines are columns, not rows
  DType dtype = DType::f32;
  prim::Precision precision = prim::Precision::full;

  bool is_plain() const { return !transposed && upcast_for(dtype, precision) == nullptr; }

  Matrix from(int64_t row, int64_t column) const {
    Matrix rest = *this;
    const int64_t offset = transposed ? column * stride + row : row * stride + column;
    rest.data = static_cast<const std::byte*>(data) + offset * bytes_of(dtype);
    return rest;
  }
};

// A matrix that is produced piece by piece. `read` gives elements [first, first + count) of a line, where
// they lie or in `buffer`, which it may overrun by a cache line.
template <class T>
struct Lines {
  FunctionRef<const T*(int64_t line, int64_t first, int64_t count, T* buffer)> read;
  bool transposed;
  // Given if the rows can be read where they lie.
  const T* rows = nullptr;
  int64_t stride = 0;
};

// Serves as Lines::read for a matrix in memory.
template <class T>
class LineReader {
 public:
  explicit LineReader(const Matrix& matrix)
      : data_(static_cast<const std::byte*>(matrix.data)),
        width_(bytes_of(matrix.dtype)),
        pitch_(matrix.stride * width_),
        transposed_(matrix.transposed),
        widen_(upcast_for(matrix.dtype, matrix.precision)) {}

  Lines<T> lines() const {
    const bool is_plain = !transposed_ && widen_ == nullptr;
    return {*this, transposed_, is_plain ? reinterpret_cast<const T*>(data_) : nullptr, pitch_ / width_};
  }

  const T* operator()(int64_t line, int64_t first, int64_t count, T* buffer) const {
    const std::byte* from = data_ + line * pitch_ + first * width_;
    // These reads are too short for the hardware prefetcher.
    if (pitch_ > count * width_) {
      for (int64_t byte = 0; byte < count * width_; byte += 64) __builtin_prefetch(from + 6 * pitch_ + byte);
    }
    if (widen_ == nullptr) return reinterpret_cast<const T*>(from);
    widen_(buffer, from, count);
    return buffer;
  }

 private:
  const std::byte* data_;
  int64_t width_;
  int64_t pitch_;
  bool transposed_;
  Upcast widen_;
};

// Of rows x depth by depth x columns.
struct ProductShape {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// A product's output: rows that lie `stride` elements apart.
template <class T>
struct Accumulator {
  T* data;
  int64_t stride;
  bool accumulate = false;  // adds to what is there
};

// Cuts a long product into parts of at most `longest` terms, and adds the parts up in fp64. In fp32 alone, a
// sum stops growing at 2^24 times its terms. `multiply` makes the part that begins at term `first`.
void sum_in_parts(ProductShape shape, int64_t longest, Accumulator<float> c,
                  FunctionRef<void(ProductShape part, int64_t first, Accumulator<float> sums)> multiply);
// The most terms that are added sequentially in fp32.
inline constexpr int64_t kLongestRunOfTerms = 1024;

// A product is made this many columns at a time, so a wider tile gains nothing.
inline constexpr int64_t kGemmColumns = 256;
// A left factor that is plain costs nothing to read again, so its tiles can be narrow, which balances the
// threads.
inline constexpr int64_t kPlainGemmColumns = 128;
// Tiles whose width is a multiple of this waste no lanes.
int64_t gemm_panel_width();

// T is float, which is vectorized, or else double, uint64_t or Complex.
template <class T>
void gemm(ProductShape shape, const Lines<T>& a, const Lines<T>& b, Accumulator<T> c);
template <>
void gemm(ProductShape shape, const Lines<float>& a, const Lines<float>& b, Accumulator<float> c);

// For float, the matrices may be f32, f16 or bf16.
template <class T>
void gemm(ProductShape shape, const Matrix& a, const Matrix& b, Accumulator<T> c) {
  gemm<T>(shape, LineReader<T>(a).lines(), LineReader<T>(b).lines(), c);
}

// A right factor that is packed once, for many products.
class PackedFactor {
 public:
  PackedFactor(int64_t depth, int64_t columns, const Matrix& b);

  // Shares a large product among the threads.
  void multiply(int64_t rows, const Matrix& a, Accumulator<float> c) const;

 private:
  int64_t depth_;
  int64_t columns_;
  Scratch<float> panels_;
};

// For up to prim::kGemvMaxRows rows of f32 that lie `a_stride` apart. It reads b once and as it lies, so it
// ignores b.precision.
void gemv(ProductShape shape, const float* a, int64_t a_stride, const Matrix& b, Accumulator<float> c);

}  // namespace foothill::cpu
