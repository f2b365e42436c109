// Address ranges and physical memory that are allocated apart, and joined by mapping. All sizes are
// multiples of kLargePage; those of the two allocations are rounded up to one.
#pragma once

#include <span>

#include "runtime/device.h"
#include "runtime/handles.h"

namespace foothill::runtime {

void* reserve_addresses(size_t bytes);
// Fails while part of the range is mapped.
void release_addresses(void* address);

// Without a device, it is pinned host memory.
Handle allocate_physical(Device* device, size_t bytes);
// Memory that is still mapped lasts until it is unmapped.
void free_physical(Handle handle);

void map_memory(void* address, size_t bytes, Handle physical, size_t offset);
// Waits for queued work first. The contents stay with the physical memory.
void unmap_memory(void* address);

// The number names it to other processes until the handle is freed. Unless it is open to all, only the
// processes that are then allowed can import it.
uint64_t export_physical(Handle handle, bool is_open_to_all);
void allow_import(uint64_t shareable, std::span<const int32_t> processes);
Handle import_physical(Device& device, uint64_t shareable);

}  // namespace foothill::runtime
