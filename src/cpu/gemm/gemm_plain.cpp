// Products in the compute types that models do not use: a blocked loop.
#include <algorithm>

#include "cpu/elements.h"
#include "cpu/gemm/gemm.h"
#include "cpu/scratch.h"

namespace foothill::cpu {
namespace {

constexpr int64_t kSide = 64;

// Up to kSide x kSide elements, row by row.
template <class T>
class Block {
 public:
  void read(const Lines<T>& matrix, int64_t row, int64_t rows, int64_t column, int64_t columns) {
    if (matrix.transposed) {
      for (int64_t j = 0; j < columns; ++j) {
        const T* line = matrix.read(column + j, row, rows, buffer_.get());
        for (int64_t i = 0; i < rows; ++i) values_[i * kSide + j] = line[i];
      }
    } else {
      for (int64_t i = 0; i < rows; ++i) {
        std::copy_n(matrix.read(row + i, column, columns, buffer_.get()), columns, &values_[i * kSide]);
      }
    }
  }

  const T* row(int64_t index) const { return &values_[index * kSide]; }

 private:
  Scratch<T> values_{kSide * kSide};
  Scratch<T> buffer_{kSide};
};

template <class T>
void add_product(ProductShape shape, const Block<T>& a, const Block<T>& b, T* c, int64_t stride) {
  for (int64_t row = 0; row < shape.rows; ++row) {
    T* __restrict sums = c + row * stride;
    for (int64_t k = 0; k < shape.depth; ++k) {
      const T factor = a.row(row)[k];
      const T* line = b.row(k);
      for (int64_t column = 0; column < shape.columns; ++column) sums[column] += factor * line[column];
    }
  }
}

}  // namespace

template <class T>
void gemm(ProductShape shape, const Lines<T>& a, const Lines<T>& b, Accumulator<T> c) {
  for (int64_t row = 0; !c.accumulate && row < shape.rows; ++row) {
    std::fill_n(c.data + row * c.stride, shape.columns, T{});
  }
  Block<T> a_block;
  Block<T> b_block;
  for (int64_t column = 0; column < shape.columns; column += kSide) {
    const int64_t columns = std::min(kSide, shape.columns - column);
    for (int64_t k = 0; k < shape.depth; k += kSide) {
      const int64_t depth = std::min(kSide, shape.depth - k);
      b_block.read(b, k, depth, column, columns);
      for (int64_t row = 0; row < shape.rows; row += kSide) {
        const int64_t rows = std::min(kSide, shape.rows - row);
        a_block.read(a, row, rows, k, depth);
        add_product({rows, columns, depth}, a_block, b_block, c.data + row * c.stride + column, c.stride);
      }
    }
  }
}

template void gemm(ProductShape, const Lines<double>&, const Lines<double>&, Accumulator<double>);
template void gemm(ProductShape, const Lines<uint64_t>&, const Lines<uint64_t>&, Accumulator<uint64_t>);
template void gemm(ProductShape, const Lines<Complex>&, const Lines<Complex>&, Accumulator<Complex>);

}  // namespace foothill::cpu
