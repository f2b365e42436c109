// What the gather and scatter kernels share.
#pragma once

#include <array>
#include <limits>
#include <optional>

#include "cpu/kernel.h"
#include "cpu/read_once.h"
#include "cpu/scratch.h"
#include "cpu/tile_iterator.h"
#include "prim/index/index.h"

namespace foothill::cpu {

// A kernel that takes any strides.
class IndexKernel : public MovingKernel {
 protected:
  bool accepts(const Launch& /*launch*/, size_t /*operand*/, const View& /*view*/) const override {
    return true;
  }
};

// Pairs each element of `listed` (a gather's result, a scatter's updates) with the element of `indexed` that
// its index names. The constructor checks every index. The views must not be empty, `indexed` aside.
class IndexWalk {
 public:
  static constexpr int64_t kSkipped = std::numeric_limits<int64_t>::min();

  // `length` pairs, as offsets from the views' bases. `indexed` is kSkipped for a skipped index.
  struct Run {
    int64_t indexed;
    int64_t listed;
    int64_t length;
  };

  IndexWalk(const View& indexed, int axis, const View& index, const prim::IndexRule& rule,
            const View& listed);

  int64_t tile_count() const { return iterator_.tile_count(); }
  int64_t largest_tile() const { return iterator_.largest_tile(); }
  // The steps within a run.
  TileStrides indexed_steps() const { return iterator_.strides(kIndexed); }
  TileStrides listed_steps() const { return iterator_.strides(kListed); }
  int64_t longest_run() const { return has_rows() ? TileIterator::Cursor(iterator_, 0).columns() : 1; }

  // Whether no two tiles can reach one element of `indexed`.
  bool tiles_are_apart() const { return iterator_.tiles_span_still_axes(kIndexed); }

  // Runs that reach one element of `indexed` start at the same place, and come in index order.
  template <class Visit>
  void visit_runs(int64_t first_tile, int64_t end_tile, Visit visit) const {
    const TileStrides indexed = indexed_steps();
    const TileStrides listed = listed_steps();
    const TileStrides named = iterator_.strides(kOffsets);
    const bool whole_rows = has_rows();
    const auto* positions = reinterpret_cast<const int64_t*>(views_[kOffsets].base);
    const int64_t step = step_;
    const Usable usable = usable_;
    TileIterator::Cursor tile(iterator_, first_tile);
    for (int64_t count = first_tile; count < end_tile; ++count, tile.advance()) {
      const int64_t columns = tile.columns();
      for (int64_t row = 0; row < tile.rows(); ++row) {
        const int64_t* offsets = positions + tile.offset(kOffsets) + row * named.row;
        const int64_t indexed_row = tile.offset(kIndexed) + row * indexed.row;
        const int64_t listed_row = tile.offset(kListed) + row * listed.row;
        const auto run_at = [=](int64_t column, int64_t length) {
          const int64_t position = read_once(offsets[column * named.column]);
          return Run{
              usable.holds(position) ? indexed_row + column * indexed.column + position * step : kSkipped,
              listed_row + column * listed.column, length};
        };
        if (whole_rows) {
          visit(run_at(0, columns));
          continue;
        }
        for (int64_t column = 0; column < columns; ++column) visit(run_at(column, 1));
      }
    }
  }

 private:
  enum : uint8_t { kIndexed, kOffsets, kListed, kOrder };

  // The index values that are used: all but kSkipped, or fewer where the caller's index is read in place.
  struct Usable {
    uint64_t least = uint64_t{1} + kSkipped;
    uint64_t count = std::numeric_limits<uint64_t>::max();

    bool holds(int64_t position) const { return position - least < count; }
  };

  bool has_rows() const { return iterator_.strides(kOffsets).column == 0 && indexed_steps().column != 0; }

  View checked_positions(const View& indexed, int axis, const View& index, const prim::IndexRule& rule);

  std::optional<Scratch<int64_t>> resolved_;  // where the index cannot be read as it is
  int64_t step_ = 1;                          // from one position of `indexed` to the next
  Usable usable_;
  std::array<View, 4> views_;
  std::array<const View*, 4> pointers_;
  TileIterator iterator_;
};

// Calls visit.template operator()<kWidth>() with an element's bytes as a constant.
template <class Visit>
void with_width(DType dtype, const Visit& visit) {
  switch (bytes_of(dtype)) {
    case 1: return visit.template operator()<1>();
    case 2: return visit.template operator()<2>();
    case 4: return visit.template operator()<4>();
    case 8: return visit.template operator()<8>();
    default: return visit.template operator()<16>();
  }
}

}  // namespace foothill::cpu
