// Copies, packs and unpacks 4-bit elements. Of the two in a byte, the first is in the low half.
#include "device/nibble_copy.h"

#include <array>
#include <atomic>
#include <cstring>

#include "cpu/kernel.h"
#include "cpu/thread_pool.h"
#include "cpu/tile_iterator.h"

namespace foothill::cpu {
namespace {

constexpr int64_t kTileElements = 4096;

// One row of a tile. Places count elements from `bytes`, and may be negative.
struct Row {
  uint8_t* bytes;
  int64_t first;
  int64_t stride;
  bool packed;

  uint8_t* byte_at(int64_t place) const { return bytes + (place >> 1); }
  static int shift_at(int64_t place) { return static_cast<int>(place & 1) * 4; }

  uint8_t get(int64_t column) const {
    const int64_t place = first + column * stride;
    return packed ? (*byte_at(place) >> shift_at(place)) & 15 : bytes[place];
  }

  // The byte's other half may be another thread's to write.
  void put_nibble(int64_t column, uint8_t code) const {
    const int64_t place = first + column * stride;
    const int shift = shift_at(place);
    const std::atomic_ref byte(*byte_at(place));
    uint8_t old = byte.load(std::memory_order_relaxed);
    while (
        !byte.compare_exchange_weak(old, (old & ~(15 << shift)) | code << shift, std::memory_order_relaxed)) {
    }
  }
};

// Columns `begin` to `end` of `from`, a byte for each. They are put in `room` unless they already lie so.
const uint8_t* unpacked(const Row& from, int64_t begin, int64_t end, uint8_t* room) {
  if (from.stride == 1 && !from.packed) return from.bytes + from.first + begin;
  uint8_t* to = room;
  if (from.stride == 1) {
    if (begin < end && ((from.first + begin) & 1) != 0) *to++ = from.get(begin++);
    const uint8_t* bytes = from.byte_at(from.first + begin);
    const int64_t pairs = (end - begin) / 2;
    for (int64_t pair = 0; pair < pairs; ++pair) {
      to[2 * pair] = bytes[pair] & 15;
      to[2 * pair + 1] = bytes[pair] >> 4;
    }
    to += 2 * pairs;
    begin += 2 * pairs;
  }
  while (begin < end) *to++ = from.get(begin++);
  return room;
}

// Whole bytes of a dense row, from column `begin` on.
void pack_pairs(const Row& to, const Row& from, int64_t begin, int64_t pairs) {
  uint8_t* bytes = to.byte_at(to.first + begin);
  if (from.packed && from.stride == 1 && ((from.first + begin) & 1) == 0) {
    std::memmove(bytes, from.byte_at(from.first + begin), pairs);
    return;
  }
  std::array<uint8_t, kTileElements> room;
  const uint8_t* codes = unpacked(from, begin, begin + 2 * pairs, room.data());
  for (int64_t pair = 0; pair < pairs; ++pair) bytes[pair] = codes[2 * pair] | codes[2 * pair + 1] << 4;
}

void pack_row(const Row& to, const Row& from, int64_t columns) {
  int64_t column = 0;
  if (to.stride == 1) {
    if ((to.first & 1) != 0) to.put_nibble(column++, from.get(0));
    const int64_t pairs = (columns - column) / 2;
    pack_pairs(to, from, column, pairs);
    column += 2 * pairs;
  }
  for (; column < columns; ++column) to.put_nibble(column, from.get(column));
}

void unpack_row(const Row& to, const Row& from, int64_t columns) {
  if (to.stride == 1) {
    unpacked(from, 0, columns, to.bytes + to.first);
    return;
  }
  for (int64_t column = 0; column < columns; ++column) {
    to.bytes[to.first + column * to.stride] = from.get(column);
  }
}

class NibbleCopyKernel final : public Kernel {
  bool accepts(const Launch& /*launch*/, size_t /*operand*/, const View& /*view*/) const override {
    return true;
  }

  void run(const Launch& launch) const override {
    const std::array views = {&launch[0], &launch[1]};
    const TileIterator iterator(views, kTileElements);
    const auto copy_row = bits_of(launch[1].dtype) == 4 ? pack_row : unpack_row;
    parallel_for(iterator.tile_count(), 2 * iterator.largest_tile(), [&](int64_t begin, int64_t end) {
      TileIterator::Cursor tile(iterator, begin);
      const auto row_of = [&](size_t view, int64_t row) {
        const TileStrides strides = iterator.strides(view);
        return Row{.bytes = reinterpret_cast<uint8_t*>(launch[view].base),
                   .first = tile.offset(view) + row * strides.row,
                   .stride = strides.column,
                   .packed = bits_of(launch[view].dtype) == 4};
      };
      for (int64_t index = begin; index < end; ++index, tile.advance()) {
        for (int64_t row = 0; row < tile.rows(); ++row) {
          copy_row(row_of(1, row), row_of(0, row), tile.columns());
        }
      }
    });
  }
};

const Registration<NibbleCopy, NibbleCopyKernel> kNibbleCopy;

}  // namespace
}  // namespace foothill::cpu
