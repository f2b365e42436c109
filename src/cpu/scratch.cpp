#include "cpu/scratch.h"

#include <algorithm>
#include <array>
#include <bit>
#include <new>

#include "base/host_limits.h"

// Only a build with ASan is sure to have the header.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace foothill::cpu {
namespace {

constexpr size_t kCacheLine = 64;
constexpr std::align_val_t kAlignment{kCacheLine};
// What one thread keeps for reuse; anything beyond goes back to the system.
constexpr size_t kMostKeptBytes = size_t{64} << 20;

struct Shelf {
  std::array<ScratchBlock, 32> blocks;
  size_t count;
  size_t bytes;
  bool closed;  // the thread is exiting, but its last destructors may still run kernels
};

thread_local Shelf shelf{};

struct ShelfOwner {
  ~ShelfOwner() {
    for (; shelf.count > 0; --shelf.count) {
      ::operator delete(shelf.blocks[shelf.count - 1].address, kAlignment);
    }
    shelf.closed = true;
  }
};

ScratchBlock take_block(size_t bytes) {
  const auto used = static_cast<int64_t>(bytes);
  if (bytes <= kMostKeptBytes) bytes = std::bit_ceil(bytes);
  for (size_t i = shelf.count; i-- > 0;) {
    const ScratchBlock block = shelf.blocks[i];
    if (block.bytes != bytes) continue;
    shelf.blocks[i] = shelf.blocks[--shelf.count];
    shelf.bytes -= bytes;
    return block;
  }
  expect_spare(used);
  return {static_cast<std::byte*>(::operator new(bytes, kAlignment)), bytes};
}

}  // namespace

ScratchBlock borrow_scratch(size_t bytes) {
  bytes += kCacheLine;
  const ScratchBlock block = take_block(bytes);
  ASAN_POISON_MEMORY_REGION(block.address + bytes, block.bytes - bytes);
  return block;
}

void return_scratch(ScratchBlock block) noexcept {
  ASAN_UNPOISON_MEMORY_REGION(block.address, block.bytes);
  if (shelf.closed || block.bytes > kMostKeptBytes) return ::operator delete(block.address, kAlignment);
  thread_local const ShelfOwner owner;
  while (shelf.count == shelf.blocks.size() || shelf.bytes + block.bytes > kMostKeptBytes) {
    ::operator delete(shelf.blocks[0].address, kAlignment);
    shelf.bytes -= shelf.blocks[0].bytes;
    std::shift_left(shelf.blocks.begin(), shelf.blocks.begin() + shelf.count--, 1);
  }
  shelf.blocks[shelf.count++] = block;
  shelf.bytes += block.bytes;
}

}  // namespace foothill::cpu
