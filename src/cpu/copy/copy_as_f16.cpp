#include "prim/copy_as_f16.h"

#include "cpu/copy/streaming_writer.h"
#include "cpu/copy/tile_copy.h"
#include "cpu/kernel.h"
#include "cpu/simd/vector_math.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

constexpr int64_t kWidth = 2;
// Small enough that reading one tile overlaps with writing the last.
constexpr int64_t kTileElements = 1024;

class CopyAsF16Kernel final : public Kernel {
  bool accepts(const Launch& /*launch*/, size_t /*operand*/, const View& /*view*/) const override {
    return true;
  }

  void run(const Launch& launch) const override {
    const View& from = launch[0];
    const View& to = launch[1];
    // In the input's order, so that a dense input is converted where it lies.
    const std::array views = {&to, &from};
    const TileIterator iterator(views, kTileElements);
    const TileStrides strides = iterator.strides(1);
    const Converter convert = vector_converter(DType::bf16, DType::f16);
    parallel_for(iterator.tile_count(), 2 * iterator.largest_tile() * kWidth,
                 [&](int64_t begin, int64_t end) {
                   StreamingWriter writer(to.numel() * kWidth);
                   alignas(64) std::array<std::byte, kTileElements * kWidth> block;
                   TileIterator::Cursor tile(iterator, begin);
                   for (int64_t index = begin; index < end; ++index, tile.advance()) {
                     const int64_t rows = tile.rows();
                     const int64_t columns = tile.columns();
                     const std::byte* source = from.base + tile.offset(1) * kWidth;
                     if (strides.column != 1 || (rows > 1 && strides.row != columns)) {
                       move_tile(block.data(), {columns, 1}, source, strides, rows, columns, kWidth);
                       source = block.data();
                     }
                     convert(block.data(), source, rows * columns);
                     writer.move(to.base + tile.offset(0) * kWidth, iterator.strides(0), block.data(),
                                 {columns, 1}, rows, columns, kWidth);
                   }
                 });
  }
};

const Registration<prim::CopyAsF16, CopyAsF16Kernel> kCopyAsF16;

}  // namespace
}  // namespace foothill::cpu
