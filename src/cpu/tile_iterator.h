// The one strided iterator, like PyTorch's TensorIterator. It sorts and merges the axes of same-shaped views,
// and cuts them into tiles.
#pragma once

#include <limits>
#include <span>

#include <vector>
#include "base/view.h"
#include "cpu/scratch.h"

namespace foothill::cpu {

// The steps, in elements, that one view takes within a tile.
struct TileStrides {
  int64_t row;
  int64_t column;
};

// The tile for views that are transposed relative to the last one, and contiguous for at least `least_rows`.
struct LargeTile {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t least_rows = std::numeric_limits<int64_t>::max();
};

class TileIterator {
 public:
  // Walks in the memory order of the last view, which should be the output. The views must not be empty.
  // It keeps only their layouts.
  TileIterator(std::span<const View* const> views, int64_t tile_elements, LargeTile large = {});
  // Where whole rows and columns leave room in a tile, lets it take several layers of them along a third
  // axis.
  void use_layers(int64_t tile_elements);

  int64_t tile_count() const { return tile_count_; }
  int64_t largest_tile() const {
    return (rank_ > 2 ? steps_[rank_ - 3] : 1) * steps_[rank_ - 2] * steps_[rank_ - 1];
  }
  int64_t layer_stride(size_t view) const { return rank_ > 2 ? stride(rank_ - 3, view) : 0; }
  TileStrides strides(size_t view) const { return {stride(rank_ - 2, view), stride(rank_ - 1, view)}; }
  // Whether all of a view's strides are zero.
  bool is_constant(size_t view) const;
  // Whether each axis along which a view has stride 0 lies within one tile.
  bool tiles_span_still_axes(size_t view) const;
  bool has_large_tiles() const { return has_large_tiles_; }

  class Cursor {
   public:
    Cursor(const TileIterator& iterator, int64_t tile);
    void advance();

    int64_t layers() const { return iterator_.rank_ > 2 ? extent(iterator_.rank_ - 3) : 1; }
    int64_t rows() const { return extent(iterator_.rank_ - 2); }
    int64_t columns() const { return extent(iterator_.rank_ - 1); }
    // Of the tile's first element, from the view's base.
    int64_t offset(size_t view) const { return offsets_[view]; }

   private:
    int64_t extent(int axis) const {
      const int64_t left = iterator_.lengths_[axis] - position_[axis];
      return left < iterator_.steps_[axis] ? left : iterator_.steps_[axis];
    }
    void move(int axis, int64_t distance);

    const TileIterator& iterator_;
    std::array<int64_t, kMaxRank> position_;
    Scratch<int64_t> offsets_;
  };

 private:
  int64_t stride(int axis, size_t view) const { return table_[(axis + 1) * view_count_ + view]; }
  int64_t& stride(int axis, size_t view) { return table_[(axis + 1) * view_count_ + view]; }
  void gather_axes(std::span<const View* const> views);
  void swap_axes(int a, int b);
  bool bring_transposed_axis_inside();

  size_t view_count_;
  int rank_ = 0;  // at least 2: the last two axes are a tile's rows and columns
  std::array<int64_t, kMaxRank> lengths_;
  std::array<int64_t, kMaxRank> steps_;
  std::vector<int64_t> table_;  // the views' offsets, and then their strides along each axis
  int64_t tile_count_ = 1;
  bool has_large_tiles_ = false;
};

}  // namespace foothill::cpu
