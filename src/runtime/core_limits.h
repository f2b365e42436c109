// How many cores a client has allowed a device or a stream. Nothing here runs on cores, so they are only
// kept.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace foothill::runtime {

// Indexed by aclrtDevResLimitType. 0 means no limit.
using CoreLimits = std::array<std::atomic<uint32_t>, 2>;

}  // namespace foothill::runtime
