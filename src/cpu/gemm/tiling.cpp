#include "cpu/gemm/tiling.h"

#include <algorithm>

#include "base/dims.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

// Bounds a tile's sums, which may be held in scratch.
constexpr int64_t kTallest = 768;
// In multiply-adds: a smaller tile is not worth another thread.
constexpr double kMinWork = 1 << 18;
// With this many tiles for each thread, it matters little whether they divide evenly.
constexpr int64_t kPlentyOfTiles = 8;

// One side of a product, in equal pieces but for the last.
struct Cut {
  Cut(int64_t length, int64_t longest, int64_t unit) : length(length), unit(unit) {
    aim_for(ceil_div(length, longest));
  }

  void aim_for(int64_t pieces) {
    step = std::min(length, round_up(ceil_div(length, pieces), unit));
    count = ceil_div(length, step);
  }
  bool can_refine() const { return step > unit; }
  void refine() {
    for (int64_t pieces = count + 1, before = count; count == before; ++pieces) aim_for(pieces);
  }

  int64_t length;
  int64_t unit;
  int64_t step = 0;
  int64_t count = 0;
};

// Even a single row costs as much as reading b.
double work_of(const Cut& rows, const Cut& columns, int64_t depth) {
  return static_cast<double>(std::max(rows.step, prim::kGemvMaxRows) * columns.step) * (depth + 1);
}

bool keeps_threads_busy(int64_t tiles) {
  return tiles % thread_count() == 0 || tiles >= kPlentyOfTiles * thread_count();
}

}  // namespace

void for_product_tiles(int64_t batches, ProductShape shape, int64_t widest,
                       FunctionRef<void(const ProductTile&)> body) {
  if (batches == 0 || shape.rows == 0 || shape.columns == 0) return;
  Cut rows(shape.rows, kTallest, 12);
  Cut columns(shape.columns, widest, gemm_panel_width());
  while (!keeps_threads_busy(batches * rows.count * columns.count) &&
         work_of(rows, columns, shape.depth) >= 2 * kMinWork) {
    // Splitting rows costs more, as each part packs b again.
    Cut& cut = rows.step > 4 * columns.step || !columns.can_refine() ? rows : columns;
    if (!cut.can_refine()) break;
    cut.refine();
  }
  const int64_t each = rows.count * columns.count;
  const int64_t tiles = batches * each;
  const auto together = static_cast<int64_t>(kMinWork / work_of(rows, columns, shape.depth)) + 1;
  parallel_parts(ceil_div(tiles, together), [&](int64_t part) {
    for (int64_t tile = part * together; tile < std::min(tiles, (part + 1) * together); ++tile) {
      const int64_t row = tile % each / columns.count * rows.step;
      const int64_t column = tile % columns.count * columns.step;
      body({tile / each,
            row,
            column,
            {std::min(rows.step, shape.rows - row), std::min(columns.step, shape.columns - column),
             shape.depth}});
    }
  });
}

}  // namespace foothill::cpu
