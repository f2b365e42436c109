// The allocation map: every live block of device memory and pinned host memory, by address.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "device/observer.h"

namespace foothill::runtime {

// Whoever holds a block keeps its addresses accessible, even after it has been freed.
struct Block : Allocation {
  std::shared_ptr<const void> storage;
  std::atomic<bool> freed = false;
};

class AllocationMap {
 public:
  // `charge` is dropped as soon as the block is removed, so capacity does not depend on stream timing.
  void insert(const Allocation& allocation, std::shared_ptr<const void> storage,
              std::shared_ptr<const void> charge = nullptr);
  // False unless a block of that kind begins at `address`.
  bool remove(const void* address, MemoryKind kind, bool is_borrowed = false);

  // The lowest block that intersects `range`, or null.
  std::shared_ptr<const Block> find(ByteRange range) const;
  std::shared_ptr<const Block> at(uintptr_t address) const { return find({address, address + 1}); }

 private:
  struct Entry {
    std::shared_ptr<Block> block;
    std::shared_ptr<const void> charge;
  };

  mutable std::mutex mutex_;
  std::map<uintptr_t, Entry> by_end_;
};

AllocationMap& allocations();

// Uncommitted device memory that goes back to the back end with its last owner.
std::shared_ptr<std::byte> device_pages(size_t bytes);

class Device;

void* allocate_device_memory(Device& device, size_t bytes);
void free_device_memory(const void* address);
void* allocate_pinned_memory(size_t bytes);
void free_pinned_memory(const void* address);

}  // namespace foothill::runtime
