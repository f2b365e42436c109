// Copies and transposes tiles. Elements are only moved, so the code is instantiated by width and not by
// dtype.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/tile_iterator.h"

namespace foothill::cpu {

// The address may lie outside the tensor, so it is never formed as a pointer into it. GCC drops a call
// that it has not inlined, as having no effect.
[[gnu::always_inline]] inline void prefetch(const std::byte* from, int64_t distance) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) + distance));
}

// Copies rows x columns elements of `width` bytes (1, 2, 4, 8 or 16). The two sides must not overlap.
void move_tile(std::byte* to, TileStrides to_strides, const std::byte* from, TileStrides from_strides,
               int64_t rows, int64_t columns, int64_t width);

}  // namespace foothill::cpu
