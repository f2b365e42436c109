#include <algorithm>

#include "cpu/elements.h"
#include "cpu/gemm/plain_rows.h"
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

// A left factor that is not plain is copied a band at a time.
constexpr int64_t kCopiedElements = int64_t{1} << 19;
constexpr int64_t kLeastCopiedRows = 384;
constexpr int64_t kLongestCopiedRow = int64_t{16} << 10;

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
  if (a.is_plain()) {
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
    if constexpr (std::is_same_v<T, float>) {
      const bool repays_copy = shape_.columns > kGemmColumns && shape_.depth <= kLongestCopiedRow;
      if (!is_gemv_ && batches == 1 && shape_.depth > 0 && (repays_copy || factor(kA, 0, 0, 0).is_plain()))
        return run_on_plain_rows();
    }
    for_product_tiles(batches, shape_, widest_tile(),
                      [&](const ProductTile& tile) { compute(tile, factor(kA, tile.batch, tile.row, 0)); });
  }

 private:
  // Nothing has checked the address or the strides of an empty factor.
  Matrix factor(size_t operand, int64_t batch, int64_t row, int64_t column) const {
    return shape_.depth == 0 ? Matrix{} : matrix_of(launch_[operand], batch, precision_).from(row, column);
  }

  void run_on_plain_rows() const {
    const int64_t most = factor(kA, 0, 0, 0).is_plain()
                             ? shape_.rows
                             : std::max(kLeastCopiedRows, kCopiedElements / shape_.depth);
    const int64_t step = ceil_div(shape_.rows, ceil_div(shape_.rows, most));
    for (int64_t first = 0; first < shape_.rows; first += step) {
      const ProductShape band{std::min(step, shape_.rows - first), shape_.columns, shape_.depth};
      const PlainRows<float> a(factor(kA, 0, first, 0), band.rows, band.depth);
      for_product_tiles(1, band, kPlainGemmColumns, [&](const ProductTile& tile) {
        compute({0, first + tile.row, tile.column, tile.shape}, a.matrix().from(tile.row, 0));
      });
    }
  }

  int64_t widest_tile() const {
    if (!is_gemv_) return kGemmColumns;
    const int64_t cached = kGemvSums / shape_.rows;
    if (!matrix_of(launch_[kB], 0, precision_).transposed) return cached;
    return std::min(cached, ceil_div(kStreamedElements, shape_.depth + 1));
  }

  void compute(const ProductTile& tile, const Matrix& a) const {
    const int64_t stride = out_.strides[out_.rank() - 2];
    const int64_t width = bytes_of(out_.dtype);
    std::byte* out = data(out_) + (batch_offset(out_, tile.batch) + tile.row * stride + tile.column) * width;
    const auto [rows, columns, depth] = tile.shape;
    // GEMV accumulates in its output, which would falsely share a cache line with the next thread's.
    if (width == sizeof(T) && !is_gemv_) return sum_into(tile, a, {reinterpret_cast<T*>(out), stride});
    const int64_t pitch = round_up(columns, 16);
    const Scratch<T> sums(rows * pitch);
    sum_into(tile, a, {sums.get(), pitch});
    const Converter narrow = converter(DType::f32, out_.dtype);
    for (int64_t row = 0; row < rows; ++row) narrow(out + row * stride * width, &sums[row * pitch], columns);
  }

  void sum_into(const ProductTile& tile, const Matrix& a, Accumulator<T> sums) const {
    if (launch_[kBias].present()) {
      start_from_bias(tile, sums);
      sums.accumulate = true;
    }
    const Matrix b = factor(kB, tile.batch, 0, tile.column);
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
