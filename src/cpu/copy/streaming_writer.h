// Writes one thread's part of a large copy, with non-temporal stores where they help.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/tile_iterator.h"

namespace foothill::cpu {

// An output too large to stay in the cache is streamed past it, which saves reading each line before it is
// overwritten. A smaller one is stored as usual, so that the next operator finds it in the cache.
class StreamingWriter {
 public:
  // `output_bytes` is what the whole job writes, on all threads.
  explicit StreamingWriter(int64_t output_bytes);
  // Other threads see the writes only after this.
  ~StreamingWriter();
  StreamingWriter(const StreamingWriter&) = delete;
  StreamingWriter& operator=(const StreamingWriter&) = delete;

  bool streams() const { return streams_; }

  // While streaming, it fetches the source `ahead` bytes on.
  void move_bytes(std::byte* to, const std::byte* from, int64_t bytes, int64_t ahead = kBytesAhead);
  // As move_tile.
  void move(std::byte* to, TileStrides to_strides, const std::byte* from, TileStrides from_strides,
            int64_t rows, int64_t columns, int64_t width);

 private:
  static constexpr int64_t kLine = 64;
  static constexpr int64_t kBytesAhead = 2048;

  void move_rows(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t rows,
                 int64_t bytes);
  void release_held_bytes();

  bool streams_;
  // Only whole lines can be streamed, so the start of one waits here in case the next run continues it.
  alignas(kLine) std::array<std::byte, kLine> line_;
  int64_t held_ = 0;
  std::byte* next_ = nullptr;
};

}  // namespace foothill::cpu
