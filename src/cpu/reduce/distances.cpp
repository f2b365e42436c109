// As a matrix product, with another step in place of its multiply-add.
#include "prim/reduce/distances.h"

#include <algorithm>
#include <cmath>

#include "cpu/gemm/tiling.h"
#include "cpu/kernel.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/distances.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

constexpr int kRows = HWY_REGISTERS >= 32 ? 8 : 4;
constexpr int64_t kWidth = 2 * kLanes;

template <class Step>
HWY_NOINLINE void fold_differences(const Launch& launch, const ProductTile& tile, bool takes_root,
                                   const Step& step) {
  const auto [rows, columns, depth] = tile.shape;
  const int64_t all_columns = launch[1].shape[2];
  const int64_t first_row = tile.batch * launch[0].shape[1] + tile.row;
  const Scratch<float> panel(depth * kWidth);
  for (int64_t column = 0; column < columns; column += kWidth) {
    const int64_t counts[2] = {columns - column, std::max<int64_t>(columns - column - kLanes, 0)};
    const float* b = data<float>(launch[1]) + tile.batch * depth * all_columns + tile.column + column;
    for (int64_t at = 0; at < 2 * depth; ++at)
      store(load(b + at / 2 * all_columns + at % 2 * kLanes, counts[at % 2]), &panel[at * kLanes]);
    for (int64_t row = 0; row < rows; row += kRows) {
      const float* a[kRows];
      Floats totals[2 * kRows];
#pragma GCC unroll 16
      for (int i = 0; i < 2 * kRows; ++i) {
        a[i / 2] = data<float>(launch[0]) + (first_row + std::min(row + i / 2, rows - 1)) * depth;
        totals[i] = splat(0);
      }
      for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 16
        for (int i = 0; i < 2 * kRows; ++i)
          totals[i] = step(totals[i], hn::Sub(splat(a[i / 2][k]), load(&panel[k * kWidth + i % 2 * kLanes])));
      }
#pragma GCC unroll 16
      for (int i = 0; i < 2 * kRows; ++i) {
        if (row + i / 2 >= rows) break;
        float* to = data<float>(launch[2]) + (first_row + row + i / 2) * all_columns + tile.column + column;
        store(takes_root ? hn::Sqrt(totals[i]) : totals[i], to + i % 2 * kLanes, counts[i % 2]);
      }
    }
  }
}

}  // namespace

void measure_tile(const Launch& launch, const ProductTile& tile) {
  const double p = launch.as<prim::Distances>().p;
  const auto fold = [&](const auto& step) { fold_differences(launch, tile, p == 2, step); };
  if (p == 2) return fold([](Floats total, Floats x) FOOTHILL_LANES { return hn::MulAdd(x, x, total); });
  if (p == 1) return fold([](Floats total, Floats x) FOOTHILL_LANES { return hn::Add(total, hn::Abs(x)); });
  if (p == 0) {
    return fold([](Floats total, Floats x) FOOTHILL_LANES {
      return hn::Add(total, hn::IfThenZeroElse(hn::Eq(x, splat(0)), splat(1)));
    });
  }
  // As integers, magnitudes keep their order, and NaN is the largest.
  fold([](Floats total, Floats x) FOOTHILL_LANES {
    const hn::RebindToSigned<FloatTag> integers;
    return hn::BitCast(kTag, hn::Max(hn::BitCast(integers, total), hn::BitCast(integers, hn::Abs(x))));
  });
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {
namespace {

HWY_EXPORT(measure_tile);

class DistancesKernel final : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    const double p = launch.as<prim::Distances>().p;
    if (launch[0].dtype != DType::f32) return "this dtype";
    if (launch[0].shape[2] > kLongestRunOfTerms) return "rows so long that a sum in order loses bits";
    return p == 0 || p == 1 || p == 2 || std::isinf(p) ? "" : "this order";
  }

  void run(const Launch& launch) const override {
    const Dims& pairs = launch[2].shape;
    for_product_tiles(pairs[0], {pairs[1], pairs[2], launch[0].shape[2]}, kGemmColumns,
                      [&](const ProductTile& tile) { HWY_DYNAMIC_DISPATCH(measure_tile)(launch, tile); });
  }
};

const Registration<prim::Distances, DistancesKernel> kDistances;

}  // namespace
}  // namespace foothill::cpu
#endif
