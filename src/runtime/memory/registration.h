// Host memory that the client registers, which pins it and may let devices use it at the same address.
#pragma once

#include "runtime/memory/allocations.h"

namespace foothill::runtime {

// The range is pageable memory, or lies in one pinned allocation.
void register_host_memory(void* address, size_t bytes, bool is_mapped);
// Waits for queued work that may use the memory.
void unregister_host_memory(void* address);
// For a pinned allocation that is being freed.
void forget_registrations(ByteRange range);

// The block of device memory, or of mapped host memory, at an address. Null if there is none.
std::shared_ptr<const Block> device_block_at(uintptr_t address);

}  // namespace foothill::runtime
