#include "cpu/copy/copy.h"

#include "cpu/copy/streaming_writer.h"
#include "cpu/kernel.h"
#include "cpu/thread_pool.h"
#include "device/map.h"

namespace foothill::cpu {
namespace {

constexpr int64_t kTileBytes = int64_t{32} << 10;

class CopyKernel final : public MovingKernel {
  bool accepts(const Launch& /*launch*/, size_t /*operand*/, const View& /*view*/) const override {
    return true;
  }
  void run(const Launch& launch) const override { copy_view(launch[1], launch[0]); }
};

const Registration<Copy, CopyKernel> kCopy;

}  // namespace

void copy_view(const View& to, const View& from) { copy_shifted(to, from, std::array{Shift{0, 0}}); }

void copy_shifted(const View& to, const View& from, std::span<const Shift> shifts) {
  if (to.numel() == 0) return;
  const int64_t width = bytes_of(to.dtype);
  const std::array views = {&from, &to};
  const TileIterator iterator(views, kTileBytes / width);
  const int64_t tiles = iterator.tile_count();
  const int64_t copies = std::ssize(shifts);
  parallel_for(copies * tiles, 2 * iterator.largest_tile() * width, [&](int64_t begin, int64_t end) {
    StreamingWriter writer(copies * to.numel() * width);
    // The cursor wraps around after the last tile.
    TileIterator::Cursor tile(iterator, begin % tiles);
    for (int64_t index = begin; index < end; ++index, tile.advance()) {
      const Shift shift = shifts[index / tiles];
      writer.move(to.base + (tile.offset(1) + shift.to) * width, iterator.strides(1),
                  from.base + (tile.offset(0) + shift.from) * width, iterator.strides(0), tile.rows(),
                  tile.columns(), width);
    }
  });
}

}  // namespace foothill::cpu
