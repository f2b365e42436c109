// Address ranges and physical memory that are allocated apart, and joined by mapping. All sizes are
// multiples of kLargePage; those of the two allocations are rounded up to one.
#pragma once

#include "runtime/device.h"
#include "runtime/handles.h"

namespace foothill::runtime {

void* reserve_addresses(size_t bytes);
// Fails while part of the range is mapped.
void release_addresses(void* address);

Handle allocate_physical(Device& device, size_t bytes);
// Memory that is still mapped lasts until it is unmapped.
void free_physical(Handle handle);

void map_memory(void* address, size_t bytes, Handle physical, size_t offset);
// Waits for queued work first. The contents stay with the physical memory.
void unmap_memory(void* address);

}  // namespace foothill::runtime
