// A large range is zeroed without committing those of its pages that are still untouched. So a cache that is
// sized by the device's capacity costs the host only what is used of it.
#pragma once

#include "device/launch.h"

namespace foothill {

inline constexpr size_t kLargeZeroFill = size_t{8} << 20;

// Whether all that it does is to clear every byte of its last operand's extent, of kLargeZeroFill or more.
bool is_large_zero_fill(const Launch& launch);

}  // namespace foothill
