#pragma once

#include "cpu/copy/tile_copy.h"
#include "cpu/simd/convert.h"

namespace foothill::cpu {

// Brings tiles of any layout and dtype into a dense block of a compute type.
class TileReader {
 public:
  TileReader(DType stored, DType working, int64_t largest_tile)
      : width_(bytes_of(stored)),
        convert_(converter(stored, working)),
        gathered_(largest_tile * width_),
        block_(bytes_of(working, largest_tile)) {}

  // The caller may change the block, which lasts until the next read.
  std::byte* read(const std::byte* from, TileStrides strides, int64_t rows, int64_t columns) const {
    if ((columns > 1 && strides.column != 1) || (rows > 1 && strides.row != columns)) {
      move_tile(gathered_.get(), {columns, 1}, from, strides, rows, columns, width_);
      from = gathered_.get();
    }
    convert_(block_.get(), from, rows * columns);
    return block_.get();
  }

 private:
  int64_t width_;
  Converter convert_;
  Scratch<std::byte> gathered_;
  Scratch<std::byte> block_;
};

}  // namespace foothill::cpu
