#include "observe/memory_meter.h"

#include <utility>

namespace foothill::observe {

void MemoryMeter::allocated(const Allocation& allocation) {
  if (allocation.kind == MemoryKind::pinned || allocation.is_borrowed) return;
  const std::lock_guard lock(mutex_);
  allocations_.insert_or_assign(allocation.range.begin, Span{allocation.range, allocation.device});
  MemoryUse& use = devices_[allocation.device];
  use.allocated += allocation.range.size();
  use.in_use += allocation.range.size();
  memory_changed(allocation.device, use);
}

void MemoryMeter::freed(const Allocation& allocation) {
  const std::lock_guard lock(mutex_);
  const auto node = allocations_.extract(allocation.range.begin);
  if (!node) return;
  const auto& [range, device, in_use] = node.mapped();
  auto block = blocks_.lower_bound(range.begin);
  while (block != blocks_.end() && block->first < range.end) drop_block(block++);
  MemoryUse& use = devices_[device];
  use.allocated -= range.size();
  if (in_use) use.in_use -= range.size();
  memory_changed(device, use);
}

void MemoryMeter::block_taken(ByteRange block) {
  const std::lock_guard lock(mutex_);
  auto pool = allocations_.upper_bound(block.begin);
  if (pool == allocations_.begin()) return;
  --pool;
  if (pool->second.range.end <= block.begin) return;
  const int device = pool->second.device;
  MemoryUse& use = devices_[device];
  // In an expandable segment, one block lies across several allocations.
  for (; pool != allocations_.end() && pool->first < block.end; ++pool) {
    if (std::exchange(pool->second.in_use, false)) use.in_use -= pool->second.range.size();
  }
  if (const auto stale = blocks_.find(block.begin); stale != blocks_.end()) drop_block(stale);
  blocks_.emplace(block.begin, Span{block, device});
  use.in_use += block.size();
  memory_changed(device, use);
}

void MemoryMeter::block_returned(uintptr_t address) {
  const std::lock_guard lock(mutex_);
  const auto block = blocks_.find(address);
  if (block == blocks_.end()) return;
  const int device = block->second.device;
  drop_block(block);
  memory_changed(device, devices_[device]);
}

void MemoryMeter::drop_block(Spans::iterator block) {
  devices_[block->second.device].in_use -= block->second.range.size();
  blocks_.erase(block);
}

}  // namespace foothill::observe
