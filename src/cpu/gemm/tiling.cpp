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

// Each band of a tile packs b again.
constexpr int64_t kShortestBand = 120;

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
  const auto tile_at = [&](int64_t tile) -> ProductTile {
    const int64_t row = tile % each / columns.count * rows.step;
    const int64_t column = tile % columns.count * columns.step;
    return {
        tile / each,
        row,
        column,
        {std::min(rows.step, shape.rows - row), std::min(columns.step, shape.columns - column), shape.depth}};
  };
  // The last tiles go in bands, so that threads of unequal speed still finish together.
  const int64_t bands =
      together > 1 || thread_count() == 1 ? 1 : std::clamp<int64_t>(rows.step / kShortestBand, 1, 4);
  const int64_t banded = bands == 1 ? 0 : std::min<int64_t>(tiles, thread_count());
  const int64_t whole = ceil_div(tiles - banded, together);
  parallel_parts(whole + banded * bands, [&](int64_t part) {
    if (part < whole) {
      for (int64_t tile = part * together; tile < std::min(tiles, (part + 1) * together); ++tile)
        body(tile_at(tile));
      return;
    }
    ProductTile band = tile_at(whole + (part - whole) / bands);
    const int64_t height = round_up(ceil_div(band.shape.rows, bands), rows.unit);
    const int64_t above = (part - whole) % bands * height;
    band.row += above;
    band.shape.rows = std::min(height, band.shape.rows - above);
    if (band.shape.rows > 0) body(band);
  });
}

}  // namespace foothill::cpu
