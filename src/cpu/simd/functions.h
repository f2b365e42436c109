// The elementwise functions over dense blocks of one compute type.
#pragma once

#include <cstdint>

#include "base/dtype.h"
#include "device/function.h"

namespace foothill::cpu {

// The result may be the very block of an argument of its own width.
using BlockFunction = void (*)(void* result, const void* const* arguments, int64_t count);

// Null where the function has no meaning for the type, or is not built for it.
BlockFunction block_function(Function function, DType type);

}  // namespace foothill::cpu
