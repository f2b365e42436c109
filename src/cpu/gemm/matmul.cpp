#include <algorithm>

#include "cpu/elements.h"
#include "cpu/gemm/tiling.h"
#include "cpu/kernel.h"
#include "cpu/onednn.h"
#include "cpu/scratch.h"
#include "cpu/simd/convert.h"

namespace foothill::cpu {
namespace {

enum : uint8_t { kA, kB, kBias, kProduct };

// The sums of a few rows stay in the first-level cache.
constexpr int64_t kGemvSums = 4096;
// Splitting b by columns costs nothing, so parts are small and a thread that wakes late delays little.
constexpr int64_t kStreamedElements = int64_t{64} << 10;

bool has_dense_columns(const View& view) {
  return view.shape[view.rank() - 2] <= 1 || view.strides[view.rank() - 2] == 1;
}

// The element offset of one matrix of a batch.
int64_t batch_offset(const View& view, int64_t batch) {
  int64_t offset = 0;
  for (int axis = view.rank() - 3; axis >= 0; --axis) {
    offset += batch % view.shape[axis] * view.strides[axis];
    batch /= view.shape[axis];
  }
  return offset;
}

Matrix matrix_of(const View& view, int64_t batch, prim::Precision precision) {
  const bool transposed = !view.has_dense_rows() || (view.shape.back() == 1 && has_dense_columns(view));
  return {.data = data(view) + batch_offset(view, batch) * bytes_of(view.dtype),
          .stride = view.strides[view.rank() - (transposed ? 1 : 2)],
          .transposed = transposed,
          .dtype = view.dtype,
          .precision = precision};
}

// Converts a's rows to floats once, since every line of b is multiplied by all of them.
void multiply_gemv(ProductShape shape, const Matrix& a, const Matrix& b, Accumulator<float> sums) {
  if (!a.transposed && upcast_for(a.dtype, a.precision) == nullptr) {
    return gemv(shape, static_cast<const float*>(a.data), a.stride, b, sums);
  }
  const LineReader<float> read(a);
  const Scratch<float> rows(shape.rows * shape.depth);
  for (int64_t row = 0; row < shape.rows; ++row) {
    float* to = &rows[row * shape.depth];
    if (a.transposed) {
      for (int64_t k = 0; k < shape.depth; ++k) to[k] = *read(k, row, 1, to + k);
    } else if (const float* line = read(row, 0, shape.depth, to); line != to) {
      std::copy_n(line, shape.depth, to);
    }
  }
  gemv(shape, rows.get(), shape.depth, b, sums);
}

template <class T>
class Product {
 public:
  Product(const Launch& launch, bool is_gemv)
      : launch_(launch),
        out_(launch[kProduct]),
        precision_(launch.as<prim::Matmul>().precision),
        shape_{out_.shape[out_.rank() - 2], out_.shape.back(), launch[kA].shape.back()},
        is_gemv_(is_gemv) {}

  void run() const {
    const int64_t batches = out_.shape.first(out_.rank() - 2).product();
    for_product_tiles(batches, shape_, widest_tile(), [&](const ProductTile& tile) { compute(tile); });
  }

 private:
  int64_t widest_tile() const {
    if (!is_gemv_) return kGemmColumns;
    const int64_t cached = kGemvSums / shape_.rows;
    if (!matrix_of(launch_[kB], 0, precision_).transposed) return cached;
    return std::min(cached, ceil_div(kStreamedElements, shape_.depth + 1));
  }

  void compute(const ProductTile& tile) const {
    const int64_t stride = out_.strides[out_.rank() - 2];
    const int64_t width = bytes_of(out_.dtype);
    std::byte* out = data(out_) + (batch_offset(out_, tile.batch) + tile.row * stride + tile.column) * width;
    const auto [rows, columns, depth] = tile.shape;
    // GEMV accumulates in its output, which would falsely share a cache line with the next thread's.
    if (width == sizeof(T) && !is_gemv_) return sum_into(tile, {reinterpret_cast<T*>(out), stride});
    const int64_t pitch = round_up(columns, 16);
    const Scratch<T> sums(rows * pitch);
    sum_into(tile, {sums.get(), pitch});
    const Converter narrow = converter(DType::f32, out_.dtype);
    for (int64_t row = 0; row < rows; ++row) narrow(out + row * stride * width, &sums[row * pitch], columns);
  }

  void sum_into(const ProductTile& tile, Accumulator<T> sums) const {
    if (launch_[kBias].present()) {
      start_from_bias(tile, sums);
      sums.accumulate = true;
    }
    // Nothing has checked the address or the strides of an empty factor.
    const bool empty = shape_.depth == 0;
    const Matrix a = empty ? Matrix{} : matrix_of(launch_[kA], tile.batch, precision_).from(tile.row, 0);
    const Matrix b = empty ? Matrix{} : matrix_of(launch_[kB], tile.batch, precision_).from(0, tile.column);
    if constexpr (std::is_same_v<T, float>) {
      if (is_gemv_) return multiply_gemv(tile.shape, a, b, sums);
    }
    gemm(tile.shape, a, b, sums);
  }

  void start_from_bias(const ProductTile& tile, Accumulator<T> sums) const {
    const View& bias = launch_[kBias];
    const int64_t columns = tile.shape.columns;
    converter(bias.dtype, compute_type(bias.dtype))(sums.data, data(bias) + bytes_of(bias.dtype, tile.column),
                                                    columns);
    for (int64_t row = 1; row < tile.shape.rows; ++row) {
      std::copy_n(sums.data, columns, sums.data + row * sums.stride);
    }
  }

  const Launch& launch_;
  const View& out_;
  prim::Precision precision_;
  ProductShape shape_;
  bool is_gemv_;
};

class Gemv final : public PreparedKernel {
  void run(const Launch& launch) const override { Product<float>(launch, true).run(); }
};

// It reads b as it lies, so it cannot round an f32 b to a lower precision.
Prepared prepare_gemv(const Launch& launch, bool /*forced*/) {
  const View& product = launch[kProduct];
  const bool rounds_b =
      launch.as<prim::Matmul>().precision != prim::Precision::full && launch[kB].dtype == DType::f32;
  const bool suits = compute_type(product.dtype) == DType::f32 &&
                     product.shape[product.rank() - 2] <= prim::kGemvMaxRows && !rounds_b;
  return suits ? std::make_shared<Gemv>() : nullptr;
}

class MatmulKernel final : public Kernel {
  bool accepts(const Launch& /*launch*/, size_t operand, const View& view) const override {
    return view.has_dense_rows() || (operand <= kB && has_dense_columns(view));
  }

  void run(const Launch& launch) const override {
    switch (compute_type(launch[kProduct].dtype)) {
      case DType::f32: return Product<float>(launch, false).run();
      case DType::f64: return Product<double>(launch, false).run();
      case DType::c128: return Product<Complex>(launch, false).run();
      default: return Product<uint64_t>(launch, false).run();  // signed integers wrap in the same way
    }
  }
};

const Registration<prim::Matmul, MatmulKernel> kMatmul{{"gemv", prepare_gemv},
                                                       {"onednn", onednn::prepare_matmul}};

}  // namespace
}  // namespace foothill::cpu
