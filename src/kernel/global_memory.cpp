#include "kernel/global_memory.h"

#include <algorithm>

#include "device/backend.h"
#include "runtime/memory/registration.h"

namespace foothill::kernel {
namespace {

bool is_mapped(const std::shared_ptr<const runtime::Block>& block) {
  return block && block->kind == MemoryKind::mapped;
}

}  // namespace

// Adjacent mappings count as one allocation, which is followed only as far as `wanted` needs.
ByteRange GlobalMemory::allocation_at(uintptr_t address, ByteRange wanted) {
  for (const KernelPointer& pointer : launch_.pointers) {
    if (pointer.allocation.contains({address, address + 1})) return pointer.allocation;
  }
  const auto block = runtime::device_block_at(address);
  if (!block) return {};
  if (std::ranges::find(held_, block) == held_.end()) held_.push_back(block);
  ByteRange range = block->range;
  for (auto next = block; is_mapped(next) && wanted.end > range.end;) {
    if (next = runtime::allocations().at(range.end); is_mapped(next)) range.end = next->range.end;
  }
  for (auto next = block; is_mapped(next) && wanted.begin < range.begin;) {
    if (next = runtime::allocations().at(range.begin - 1); is_mapped(next)) range.begin = next->range.begin;
  }
  return range;
}

GlobalMemory::Window GlobalMemory::find(uintptr_t pointer, ByteRange range) {
  // A pointer that the kernel has made itself may be far from what it reaches.
  const ByteRange allocation =
      allocation_at(parameter_at(launch_.pointers, pointer) != nullptr ? pointer : range.begin, range);
  auto* const address = reinterpret_cast<std::byte*>(allocation.begin);
  return {.pointer = pointer, .range = allocation, .shift = backend().host_address(address) - address};
}

void GlobalMemory::fault(const AccessSite& site, uintptr_t pointer, ByteRange range) {
  const ByteRange allocation = window_of(pointer).range;
  const std::string access =
      text("A {} through {}", site.writes ? "store" : "load", name_of(launch_.pointers, pointer));
  if (allocation.size() == 0) {
    throw KernelFault(
        KernelFault::Kind::bounds, site.origin,
        text("{} reaches {:#x}, which is not device memory: it is null, a host address or freed.", access,
             range.begin));
  }
  throw KernelFault(
      KernelFault::Kind::bounds, site.origin,
      text("{} reaches its bytes {} to {}, but its allocation spans only {} to {}.", access,
           static_cast<intptr_t>(range.begin - pointer), static_cast<intptr_t>(range.end - pointer),
           static_cast<intptr_t>(allocation.begin - pointer),
           static_cast<intptr_t>(allocation.end - pointer)));
}

}  // namespace foothill::kernel
