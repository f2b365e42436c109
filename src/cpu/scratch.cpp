#include "cpu/scratch.h"

#include <algorithm>
#include <array>
#include <bit>
#include <new>

#include "base/host/limits.h"
#include "base/view.h"

// Only a build with ASan is sure to have the header.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace foothill::cpu {
namespace {

constexpr std::align_val_t kAlignment{kCacheLine};
// What one thread keeps for reuse; anything beyond goes back to the system.
constexpr size_t kMaxKeptBytes = size_t{64} << 20;

struct ScratchCache {
  std::array<ScratchBlock, 32> blocks;
  size_t count;
  size_t bytes;
  bool closed;  // the thread is exiting, but its last destructors may still run kernels
};

thread_local ScratchCache cache{};

struct ScratchCacheOwner {
  ~ScratchCacheOwner() {
    for (; cache.count > 0; --cache.count) {
      ::operator delete(cache.blocks[cache.count - 1].address, kAlignment);
    }
    cache.closed = true;
  }
};

ScratchBlock take_block(size_t bytes) {
  const auto used = static_cast<int64_t>(bytes);
  if (bytes <= kMaxKeptBytes) bytes = std::bit_ceil(bytes);
  for (size_t i = cache.count; i-- > 0;) {
    const ScratchBlock block = cache.blocks[i];
    if (block.bytes != bytes) continue;
    cache.blocks[i] = cache.blocks[--cache.count];
    cache.bytes -= bytes;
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
  if (cache.closed || block.bytes > kMaxKeptBytes) return ::operator delete(block.address, kAlignment);
  thread_local const ScratchCacheOwner owner;
  while (cache.count == cache.blocks.size() || cache.bytes + block.bytes > kMaxKeptBytes) {
    ::operator delete(cache.blocks[0].address, kAlignment);
    cache.bytes -= cache.blocks[0].bytes;
    std::shift_left(cache.blocks.begin(), cache.blocks.begin() + cache.count--, 1);
  }
  cache.blocks[cache.count++] = block;
  cache.bytes += block.bytes;
}

}  // namespace foothill::cpu
