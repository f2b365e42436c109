// Tells npu-smi how much of each device's memory this process holds.
#pragma once

#include <cstdint>

namespace foothill::runtime {

void post_usage(int physical_device, int64_t change) noexcept;

}  // namespace foothill::runtime
