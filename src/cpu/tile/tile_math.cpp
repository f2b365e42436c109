#include "cpu/tile/tile_math.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "cpu/copy/tile_copy.h"
#include "cpu/gemm/gemm.h"
#include "cpu/kernel.h"
#include "cpu/onednn.h"
#include "cpu/scratch.h"
#include "cpu/simd/convert.h"
#include "cpu/simd/functions.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

// Several for each thread, as blocks may differ in their work.
constexpr int64_t kPartsPerThread = 8;

void copy_from_axis(std::byte* to, const View& to_view, const std::byte* from, const View& from_view,
                    int axis) {
  const int64_t width = bytes_of(to_view.dtype);
  const int left = to_view.rank() - axis;
  if (left > 2) {
    for (int64_t index = 0; index < to_view.shape[axis]; ++index) {
      copy_from_axis(to + index * to_view.strides[axis] * width, to_view,
                     from + index * from_view.strides[axis] * width, from_view, axis + 1);
    }
    return;
  }
  const auto strides_of = [&](const View& view) {
    return TileStrides{.row = left == 2 ? view.strides[axis] : 0,
                       .column = left > 0 ? view.strides.back() : 1};
  };
  move_tile(to, strides_of(to_view), from, strides_of(from_view), left == 2 ? to_view.shape[axis] : 1,
            left > 0 ? to_view.shape.back() : 1, width);
}

Matrix matrix_at(const std::byte* first, const View& view, bool hf32) {
  const bool transposed = view.strides[1] != 1;
  return {.data = first,
          .stride = view.strides[transposed ? 1 : 0],
          .transposed = transposed,
          .dtype = view.dtype,
          .precision = hf32 ? prim::Precision::hf32 : prim::Precision::full};
}

template <class T>
void sort_rows(const View& tile, bool descending) {
  const DType type = compute_type(tile.dtype);
  const int64_t length = tile.shape.back();
  const Scratch<T> values(tile.numel());
  converter(tile.dtype, type)(values.get(), data(tile), tile.numel());
  for (T* row = values.get(); row < values.get() + tile.numel(); row += length) {
    std::sort(row, std::partition(row, row + length, [](T value) { return !std::isnan(value); }));
    if (descending) std::reverse(row, row + length);
  }
  converter(type, tile.dtype)(data(tile), values.get(), tile.numel());
}

class CpuTileMath final : public TileMath {
 public:
  std::string_view target() const override {
#ifdef __x86_64__
    const int64_t targets = hwy::SupportedTargets();
    return (targets & HWY_AVX3) != 0 ? "x86-64-v4" : (targets & HWY_AVX2) != 0 ? "x86-64-v3" : "x86-64";
#else
    return "generic";
#endif
  }

  void in_parallel(int64_t count, FunctionRef<void(int64_t, int64_t)> body) const override {
    if (count == 0) return;
    const int64_t step = ceil_div(count, kPartsPerThread * thread_count());
    parallel_parts(ceil_div(count, step),
                   [&](int64_t part) { body(part * step, std::min(count, (part + 1) * step)); });
  }

  LocalBlock borrow(size_t bytes) const override {
    const ScratchBlock block = borrow_scratch(bytes);
    return {.address = block.address, .bytes = block.bytes};
  }
  void give_back(LocalBlock block) const noexcept override {
    return_scratch({.address = block.address, .bytes = block.bytes});
  }

  BlockFunction function(Function function, DType type) const override {
    return block_function(function, type);
  }
  BlockFunction libdevice(std::string_view name) const override { return libdevice_function(name); }
  Converter converter(DType from, DType to) const override { return cpu::converter(from, to); }

  void copy(const View& to, const View& from) const override {
    if (to.numel() > 0) copy_from_axis(data(to), to, data(from), from, 0);
  }

  Product product(const View& a, const View& b, const View& c, bool accumulate, bool hf32) const override {
    if (Product native = onednn::prepare_tile_product(a, b, c, accumulate)) return native;
    return [=](const std::byte* left, const std::byte* right, std::byte* sums) {
      gemm<float>({.rows = c.shape[0], .columns = c.shape[1], .depth = a.shape[1]}, matrix_at(left, a, hf32),
                  matrix_at(right, b, hf32),
                  {.data = reinterpret_cast<float*>(sums), .stride = c.strides[0], .accumulate = accumulate});
    };
  }

  void sort(const View& tile, bool descending) const override {
    switch (compute_type(tile.dtype)) {
      case DType::f32: return sort_rows<float>(tile, descending);
      case DType::f64: return sort_rows<double>(tile, descending);
      case DType::i64: return sort_rows<int64_t>(tile, descending);
      default: not_built("Sorting {} in a kernel", tile.dtype);
    }
  }
};

}  // namespace

const TileMath& tile_math() {
  static const auto& instance = *new CpuTileMath;
  return instance;
}

}  // namespace foothill::cpu
