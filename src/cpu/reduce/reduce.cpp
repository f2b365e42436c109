// Reductions. Each tile is folded in cache, and the tiles' results are then folded in pairs.
#include "prim/reduce/reduce.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "cpu/kernel.h"
#include "cpu/reduce/vector_reduce.h"
#include "cpu/simd/clones.h"
#include "cpu/simd/functions.h"
#include "cpu/thread_pool.h"
#include "cpu/tile_reader.h"

namespace foothill::cpu {
namespace {

using prim::OnLoad;
using prim::ReduceOp;

constexpr int64_t kTileElements = 4096;
constexpr int64_t kMaxColumns = 1024;
constexpr int64_t kMinRowsInTile = 8;
constexpr int64_t kShortRun = 16;
// Long reductions with few results are cut into parts. The cuts never depend on the thread count.
constexpr int64_t kWantedParts = 16;
constexpr int64_t kMinElementsInPart = int64_t{32} << 10;

// The kept axes of x, or the reduced ones, with offsets from x's first element.
View axes_of(const View& x, const View& result, bool kept) {
  View part = x;
  part.offset = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((x.shape[axis] == result.shape[axis]) != kept) part.shape[axis] = 1;
  }
  return part;
}

// A reduction's loop order: over tiles of results, and for each over the tiles of the reduced axes.
class Layout {
 public:
  Layout(const View& x, const View& result)
      : kept_(axes_of(x, result, true)),
        reduced_(axes_of(x, result, false)),
        views_{&result, &kept_, &reduced_},
        width_(choose_width()),
        results_(kept_views(), width_ > 1
                                   ? kMaxColumns
                                   : std::clamp<int64_t>(kMinElementsInPart / count(), 1, kMaxColumns)),
        terms_(reduced_views(), std::max(kTileElements / width_, kMinRowsInTile)) {}

  int64_t count() const { return reduced_.numel(); }
  // The most results that are worked on side by side.
  int64_t width() const { return width_; }
  int64_t largest_tile() const { return width_ * terms_.largest_tile(); }
  const TileIterator& results() const { return results_; }
  const TileIterator& terms() const { return terms_; }
  int64_t result_stride() const { return results_.strides(0).column; }
  int64_t column_stride() const { return results_.strides(1).column; }

  // Calls visit(offset in the result, offset from x's first element, columns) for each group in a tile.
  template <class Visit>
  void for_groups(const TileIterator::Cursor& tile, const Visit& visit) const {
    for (int64_t row = 0; row < tile.rows(); ++row) {
      for (int64_t column = 0; column < tile.columns(); column += width_) {
        visit(tile.offset(0) + row * results_.strides(0).row + column * result_stride(),
              tile.offset(1) + row * results_.strides(1).row + column * column_stride(),
              std::min(width_, tile.columns() - column));
      }
    }
  }

 private:
  std::span<const View* const> kept_views() const { return {views_.data(), 2}; }
  std::span<const View* const> reduced_views() const { return {&views_.back(), 1}; }

  // Results go one at a time if their terms lie in long runs, or if few of them are neighbors.
  int64_t choose_width() const {
    const TileIterator terms(reduced_views(), kShortRun);
    if (terms.strides(0).column == 1 && TileIterator::Cursor(terms, 0).columns() == kShortRun) return 1;
    const TileIterator results(kept_views(), kMaxColumns);
    const int64_t columns = TileIterator::Cursor(results, 0).columns();
    return columns >= kShortRun / 2 || count() < kShortRun ? columns : 1;
  }

  View kept_;
  View reduced_;
  std::array<const View*, 3> views_;
  int64_t width_;
  TileIterator results_;
  TileIterator terms_;
};

BlockFunction combiner(ReduceOp fold, DType working) {
  const bool truths = working == DType::boolean;
  switch (fold) {
    case ReduceOp::sum: return block_function(Function::add, working);
    case ReduceOp::product: return block_function(Function::mul, working);
    case ReduceOp::max: return block_function(truths ? Function::bit_or : Function::maximum, working);
    default: return block_function(truths ? Function::bit_and : Function::minimum, working);
  }
}

// One thread's partial results for a group of columns. They are merged pairwise, so a sum's rounding error
// grows with the logarithm of its length.
class PairwiseReducer {
 public:
  PairwiseReducer(prim::Reduce reduce, DType stored, DType working, const Layout& layout)
      : on_load_(reduce.on_load),
        working_(working),
        by_column_(layout.width() > 1),
        combine_(combiner(reduce.fold, working)),
        fold_stored_(vector_fold(reduce, stored, by_column_)),
        fold_block_(vector_fold({reduce.fold, OnLoad::nothing}, working, by_column_)),
        reader_(stored, working, layout.largest_tile()),
        rows_in_tile_(layout.terms().largest_tile()),
        level_bytes_(bytes_of(working, layout.width())),
        levels_(level_bytes_ * (std::bit_width(static_cast<uint64_t>(layout.count())) + 1)) {}

  // Each column's value is to be subtracted from its terms.
  void set_centers(const std::byte* centers, int64_t stride, int64_t columns) {
    const int64_t bytes = bytes_of(working_);
    if (!centers_) centers_.emplace(rows_in_tile_ * level_bytes_);
    move_tile(centers_->get(), {0, 1}, centers, {0, stride}, 1, columns, bytes);
    for (int64_t rows = 1; rows < rows_in_tile_; rows *= 2) {
      std::memcpy(centers_->get() + rows * columns * bytes, centers_->get(),
                  std::min(rows, rows_in_tile_ - rows) * columns * bytes);
    }
  }

  void add(const std::byte* tile, TileStrides strides, int64_t rows, int64_t columns) {
    const int64_t width = by_column_ ? columns : 1;
    std::byte* result = level(depth_++);
    if (fold_stored_ != nullptr && strides.column == 1 && !centers_) {
      fold_stored_(result, tile, rows, strides.row, columns);
    } else {
      fold(result, reader_.read(tile, strides, rows, columns), rows * columns, width);
    }
    for (int carries = std::countr_one(tiles_++); carries > 0; --carries) merge_top(width);
  }

  // Also resets the reducer.
  const std::byte* finish(int64_t width) {
    while (depth_ > 1) merge_top(width);
    depth_ = 0;
    tiles_ = 0;
    return level(0);
  }

 private:
  static void apply(BlockFunction function, std::byte* to, const std::byte* other, int64_t count) {
    const std::array<const void*, 2> arguments = {to, other};
    function(to, arguments.data(), count);
  }

  std::byte* level(int depth) const { return levels_.get() + depth * level_bytes_; }

  void merge_top(int64_t width) {
    --depth_;
    apply(combine_, level(depth_ - 1), level(depth_), width);
  }

  void fold(std::byte* result, std::byte* block, int64_t count, int64_t width) const {
    if (centers_) apply(block_function(Function::sub, working_), block, centers_->get(), count);
    if (on_load_ != OnLoad::nothing) {
      apply(block_function(on_load_ == OnLoad::abs ? Function::abs : Function::mul, working_), block, block,
            count);
    }
    int64_t rows = count / width;
    if (fold_block_ != nullptr) {
      return by_column_ ? fold_block_(result, block, rows, width, width)
                        : fold_block_(result, block, 1, 0, count);
    }
    for (; rows > 1; rows -= rows / 2) {
      apply(combine_, block, block + bytes_of(working_, (rows - rows / 2) * width), rows / 2 * width);
    }
    std::memcpy(result, block, bytes_of(working_, width));
  }

  OnLoad on_load_;
  DType working_;
  bool by_column_;
  BlockFunction combine_;
  TileFold fold_stored_;
  TileFold fold_block_;
  TileReader reader_;
  int64_t rows_in_tile_;
  std::optional<Scratch<std::byte>> centers_;  // repeated for each row of a tile
  int64_t level_bytes_;
  Scratch<std::byte> levels_;
  int depth_ = 0;
  uint64_t tiles_ = 0;
};

// Folds `count` tiles of terms from the cursor on, for the results whose first term is at `x`.
void add_terms(PairwiseReducer& reducer, const Layout& layout, TileIterator::Cursor& terms, int64_t count,
               const std::byte* x, int64_t bytes, int64_t columns) {
  const TileStrides strides = layout.terms().strides(0);
  for (; count > 0; --count, terms.advance()) {
    const std::byte* tile = x + terms.offset(0) * bytes;
    if (layout.width() == 1) {
      reducer.add(tile, strides, terms.rows(), terms.columns());
      continue;
    }
    for (int64_t row = 0; row < terms.rows(); ++row) {
      reducer.add(tile + row * strides.row * bytes, {strides.column, layout.column_stride()}, terms.columns(),
                  columns);
    }
  }
}

// Each part takes `share` tiles of terms, and writes a whole dense result after that of the part before.
void reduce_in_parts(prim::Reduce reduce, const View& x, const View& centers, const View& result,
                     const Layout& layout, int64_t share, std::byte* to) {
  const int64_t tiles = layout.results().tile_count();
  const int64_t parts = ceil_div(layout.terms().tile_count(), share);
  const int64_t bytes = bytes_of(result.dtype);
  const int64_t cost = bytes_of(x.dtype, x.numel()) / (tiles * parts);
  parallel_for(tiles * parts, cost, [&](int64_t begin, int64_t end) {
    PairwiseReducer reducer(reduce, x.dtype, result.dtype, layout);
    TileIterator::Cursor tile(layout.results(), begin % tiles);
    TileIterator::Cursor all_terms(layout.terms(), 0);  // comes back to its start after each round
    for (int64_t item = begin; item < end; ++item, tile.advance()) {
      const int64_t first = item / tiles * share;
      const int64_t count = std::min(share, layout.terms().tile_count() - first);
      std::byte* partial = to + (item / tiles * result.numel() - result.offset) * bytes;
      layout.for_groups(tile, [&](int64_t place, int64_t offset, int64_t columns) {
        if (centers.present()) {
          reducer.set_centers(data(centers) + (place - result.offset) * bytes, layout.result_stride(),
                              columns);
        }
        std::optional<TileIterator::Cursor> some_terms;
        add_terms(reducer, layout, parts == 1 ? all_terms : some_terms.emplace(layout.terms(), first), count,
                  data(x) + offset * bytes_of(x.dtype), bytes_of(x.dtype), columns);
        move_tile(partial + place * bytes, {0, layout.result_stride()}, reducer.finish(columns), {0, 1}, 1,
                  columns, bytes);
      });
    }
  });
}

void reduce_view(prim::Reduce reduce, const View& x, const View& centers, const View& result,
                 int64_t wanted_parts) {
  const Layout layout(x, result);
  const int64_t tiles = layout.results().tile_count();
  const int64_t term_tiles = layout.terms().tile_count();
  const int64_t most_parts = std::min(wanted_parts, x.numel() / kMinElementsInPart) / tiles;
  const int64_t share = ceil_div(term_tiles, std::max<int64_t>(most_parts, 1));
  const int64_t parts = ceil_div(term_tiles, share);
  if (parts == 1) return reduce_in_parts(reduce, x, centers, result, layout, share, data(result));
  const Scratch<std::byte> partials(bytes_of(result.dtype, parts * result.numel()));
  reduce_in_parts(reduce, x, centers, result, layout, share, partials.get());
  reduce_view({reduce.fold, OnLoad::nothing},
              View::dense(partials.get(), {parts, result.numel()}, result.dtype), {},
              View::dense(data(result), {1, result.numel()}, result.dtype), 1);
}

class ReducingKernel : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    return converter(launch[0].dtype, launch[1].dtype) == nullptr ? "this dtype" : "";
  }
  bool accepts(const Launch& /*launch*/, size_t operand, const View& view) const override {
    return operand == 0 || view.is_dense();
  }
};

class ReduceKernel final : public ReducingKernel {
  void run(const Launch& launch) const override {
    reduce_view(launch.as<prim::Reduce>(), launch[0], {}, launch[1], kWantedParts);
  }
};

class CenteredSumKernel final : public ReducingKernel {
  void run(const Launch& launch) const override {
    reduce_view({ReduceOp::sum, launch.as<prim::CenteredSum>().on_load}, launch[0], launch[1], launch[2],
                kWantedParts);
  }
};

template <class T, bool kLargest>
bool beats(T value, T best) {
  // Written so that a NaN beats any number, and nothing beats a NaN.
  return !((kLargest ? value <= best : value >= best) | std::isnan(best));
}

// `block` holds rows of `columns` candidates, from position `first` on. Both ways run in vectors.
template <class T, bool kLargest>
FOOTHILL_CLONES void update_extremes(T* __restrict best, int64_t* __restrict positions,
                                     const T* __restrict block, int64_t first, int64_t rows,
                                     int64_t columns) {
  if (first == 0) {
    std::copy_n(block, columns, best);
    std::fill_n(positions, columns, 0);
  }
  // In one column a new leader soon becomes rare, so a run is only searched if it has one.
  constexpr int64_t kRun = 64;
  for (int64_t begin = 0; begin < rows; begin += kRun) {
    const int64_t end = std::min(rows, begin + kRun);
    if (columns == 1) {
      int32_t has_leader = 0;
      for (int64_t row = begin; row < end; ++row) has_leader |= beats<T, kLargest>(block[row], *best);
      for (int64_t row = begin; has_leader != 0 && row < end; ++row) {
        if (!beats<T, kLargest>(block[row], *best)) continue;
        *best = block[row];
        *positions = first + row;
      }
      continue;
    }
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        const T value = block[row * columns + column];
        const bool wins = beats<T, kLargest>(value, best[column]);
        best[column] = wins ? value : best[column];
        positions[column] = wins ? first + row : positions[column];
      }
    }
  }
}

template <class T>
void find_extremes(const Launch& launch) {
  const View& x = launch[0];
  const View values = View::dense(data(launch[1]), launch[1].shape, launch[1].dtype);
  const Layout layout(x, values);
  const int64_t stride = layout.terms().strides(0).column;
  const int64_t step = layout.terms().largest_tile();
  const auto update = launch.as<prim::FindExtreme>().fold == ReduceOp::max ? update_extremes<T, true>
                                                                           : update_extremes<T, false>;
  const int64_t tiles = layout.results().tile_count();
  parallel_for(tiles, bytes_of(x.dtype, x.numel()) / tiles, [&](int64_t begin, int64_t end) {
    const TileReader reader(x.dtype, values.dtype, layout.largest_tile());
    const Scratch<T> best(layout.width());
    const Scratch<int64_t> positions(layout.width());
    const auto search = [&](int64_t place, int64_t offset, int64_t columns) {
      for (int64_t first = 0; first < layout.count(); first += step) {
        const int64_t rows = std::min(step, layout.count() - first);
        const std::byte* tile = data(x) + (offset + first * stride) * bytes_of(x.dtype);
        const std::byte* block = reader.read(tile, {stride, layout.column_stride()}, rows, columns);
        update(best.get(), positions.get(), reinterpret_cast<const T*>(block), first, rows, columns);
      }
      for (int64_t column = 0; column < columns; ++column) {
        data<T>(values)[place + column * layout.result_stride()] = best[column];
        data<int64_t>(launch[2])[place + column * layout.result_stride()] = positions[column];
      }
    };
    TileIterator::Cursor tile(layout.results(), begin);
    for (int64_t item = begin; item < end; ++item, tile.advance()) layout.for_groups(tile, search);
  });
}

class FindExtremeKernel final : public ReducingKernel {
  void run(const Launch& launch) const override {
    switch (launch[1].dtype) {
      case DType::boolean: return find_extremes<uint8_t>(launch);
      case DType::i64: return find_extremes<int64_t>(launch);
      case DType::u64: return find_extremes<uint64_t>(launch);
      case DType::f32: return find_extremes<float>(launch);
      default: return find_extremes<double>(launch);
    }
  }
};

const Registration<prim::Reduce, ReduceKernel> kReduce;
const Registration<prim::CenteredSum, CenteredSumKernel> kCenteredSum;
const Registration<prim::FindExtreme, FindExtremeKernel> kFindExtreme;

}  // namespace
}  // namespace foothill::cpu
