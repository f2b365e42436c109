// Sharing what aclrtMalloc gave with other processes, by a key of printable text.
#pragma once

#include <span>
#include <string>

#include "runtime/device.h"

namespace foothill::runtime {

// The range lies in one allocation, all of which moves into shared memory. Unless it is open to all, only
// the processes that are then allowed can import it.
std::string export_memory(const void* address, size_t bytes, bool is_open_to_all);
void allow_import(const std::string& key, std::span<const int32_t> processes);

// It stays valid until it is closed, whatever the exporter does.
void* import_memory(Device& device, const std::string& key);

// Ends this process's latest import of the key, or else its export.
void close_shared_memory(const std::string& key);
// For an allocation that is being freed.
void withdraw_exports(const void* address);

}  // namespace foothill::runtime
