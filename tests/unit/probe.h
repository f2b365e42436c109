// Queues tasks that run whatever a test gives them.
#pragma once

#include <cstdint>
#include <functional>

#include <atomic>
#include "acl/acl.h"

namespace support {

enum Size : int64_t { kTiny = 16, kLarge = 1 << 20 };

inline std::atomic<int> preparations = 0;  // of such launches

void launch(aclrtStream stream, Size size, std::initializer_list<std::function<void()>> bodies);

}  // namespace support
