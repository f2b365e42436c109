// Pads in one pass, writing the output from its first byte to its last.
#include "prim/pad.h"

#include <algorithm>

#include "cpu/copy/streaming_writer.h"
#include "cpu/copy/tile_copy.h"
#include "cpu/kernel.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

// Short rows are put together in a block of this size. A long one is a tile, or several.
constexpr int64_t kBlockBytes = 4096;
constexpr int64_t kLongestTileBytes = 32768;

// The input covers `count` of the output's `length` positions, from `before`.
struct Axis {
  int64_t length = 1;
  int64_t before = 0;
  int64_t count = 1;
  int64_t stride = 1;  // the input's

  // The positions from `first` to at most `first + most`.
  Axis part(int64_t first, int64_t most) const {
    const int64_t end = std::min(first + most, length);
    const int64_t start = std::max(before, first);
    return {end - first, start - first, std::min(before + count, end) - start, stride};
  }
};

// The output as planes, which are cut into tiles. Each tile is one run of the output.
struct Tiling {
  explicit Tiling(const Launch& launch) : width(bytes_of(launch[2].dtype)) {
    const View& x = launch[0];
    for (int index = 0; index < x.rank(); ++index) {
      append(
          {launch[2].shape[index], launch.as<prim::Pad>().before[index], x.shape[index], x.strides[index]});
    }
    if (rank > 0) columns = axes[--rank];
    if (rank > 0) rows = axes[--rank];
    tile_columns = std::min(columns.length, kLongestTileBytes / width);
    tile_rows = std::clamp<int64_t>(kBlockBytes / width / columns.length, 1, rows.length);
    across = ceil_div(columns.length, tile_columns);
    down = ceil_div(rows.length, tile_rows);
    planes = launch[2].numel() / (rows.length * columns.length);
  }

  void append(const Axis& axis) {
    if (axis.length == 1) return;
    if (rank > 0 && axis.count == axis.length && axes[rank - 1].stride == axis.stride * axis.length) {
      Axis& outer = axes[rank - 1];
      outer = {outer.length * axis.length, outer.before * axis.length, outer.count * axis.length,
               axis.stride};
    } else {
      axes[rank++] = axis;
    }
  }

  // Where the input of a plane starts, unless the plane is all padding.
  std::optional<int64_t> offset_of(int64_t plane) const {
    int64_t offset = 0;
    for (int index = rank - 1; index >= 0; plane /= axes[index--].length) {
      const int64_t position = plane % axes[index].length - axes[index].before;
      if (position < 0 || position >= axes[index].count) return std::nullopt;
      offset += position * axes[index].stride;
    }
    return offset;
  }

  int64_t width;
  std::array<Axis, kMaxRank> axes;  // those outside a plane
  int rank = 0;
  Axis rows;
  Axis columns;
  int64_t tile_rows;
  int64_t tile_columns;
  int64_t across;
  int64_t down;
  int64_t planes;
};

// One thread's writer of tiles.
class Padder {
 public:
  Padder(const Launch& launch, const Tiling& tiling)
      : launch_(launch), tiling_(tiling), width_(tiling.width), writer_(launch[2].numel() * width_) {
    move_tile(padding_.data(), {0, 1}, data(launch[1]), {0, 0}, 1, kBlockBytes / width_, width_);
  }

  void write_tile(int64_t tile) {
    const Tiling& all = tiling_;
    const int64_t column = tile % all.across * all.tile_columns;
    const int64_t row = tile / all.across % all.down * all.tile_rows;
    const int64_t plane = tile / all.across / all.down;
    const Axis rows = all.rows.part(row, all.tile_rows);
    const Axis columns = all.columns.part(column, all.tile_columns);
    std::byte* to =
        data(launch_[2]) + ((plane * all.rows.length + row) * all.columns.length + column) * width_;
    const std::optional<int64_t> offset = all.offset_of(plane);
    if (!offset || rows.count <= 0 || columns.count <= 0) return fill(to, rows.length * columns.length);
    const int64_t within_plane = (row + rows.before - all.rows.before) * rows.stride +
                                 (column + columns.before - all.columns.before) * columns.stride;
    write_around(to, data(launch_[0]) + (*offset + within_plane) * width_, rows, columns);
  }

 private:
  using Block = std::array<std::byte, kBlockBytes>;

  void write_around(std::byte* to, const std::byte* from, const Axis& rows, const Axis& columns) {
    const TileStrides to_strides{columns.length, 1};
    const TileStrides from_strides{rows.stride, columns.stride};
    const int64_t count = rows.count * columns.count;
    const int64_t total = rows.length * columns.length;
    const int64_t lead = rows.before * columns.length + columns.before;
    if (rows.count > 1 && columns.count < columns.length) {
      std::copy_n(padding_.begin(), total * width_, block_.begin());
      move_tile(&block_[lead * width_], to_strides, from, from_strides, rows.count, columns.count, width_);
      return writer_.move_bytes(to, block_.data(), total * width_);
    }
    fill(to, lead);
    writer_.move(to + lead * width_, to_strides, from, from_strides, rows.count, columns.count, width_);
    fill(to + (lead + count) * width_, total - lead - count);
  }

  void fill(std::byte* to, int64_t count) {
    for (int64_t done = 0; done < count * width_; done += kBlockBytes) {
      writer_.move_bytes(to + done, padding_.data(), std::min(kBlockBytes, count * width_ - done));
    }
  }

  const Launch& launch_;
  const Tiling& tiling_;
  int64_t width_;
  StreamingWriter writer_;
  alignas(64) Block padding_;
  Block block_;
};

class PadKernel final : public MovingKernel {
  bool accepts(const Launch& /*launch*/, size_t operand, const View& view) const override {
    return operand == 0 || view.is_dense();
  }

  void run(const Launch& launch) const override {
    const Tiling tiling(launch);
    const int64_t tile_bytes = tiling.tile_rows * tiling.tile_columns * tiling.width;
    parallel_for(tiling.planes * tiling.down * tiling.across, 2 * tile_bytes,
                 [&](int64_t begin, int64_t end) {
                   Padder padder(launch, tiling);
                   for (int64_t tile = begin; tile < end; ++tile) padder.write_tile(tile);
                 });
  }
};

const Registration<prim::Pad, PadKernel> kPad;

}  // namespace
}  // namespace foothill::cpu
