// Queues tasks that run whatever a test gives them.
#pragma once

#include <cstdint>
#include <functional>

#include "acl/acl.h"

namespace support {

enum Size : int64_t { kTiny = 16, kLarge = 1 << 20 };

void launch(aclrtStream stream, Size size, std::initializer_list<std::function<void()>> bodies);

}  // namespace support
