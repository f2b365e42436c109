// Conversions between dense blocks. They let a kernel see only compute types.
#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace foothill::cpu {

// The blocks must not overlap, unless they are the same and so are their element widths.
using Converter = void (*)(void* to, const void* from, int64_t count);

// From a dtype to its compute type, or from a compute type to any dtype; otherwise null.
// Floats round once, to nearest even. A float becomes an integer by truncating to int64, saturating there
// (NaN gives 0), and then wrapping, as integers do. A complex number loses its imaginary part.
Converter converter(DType from, DType to);

}  // namespace foothill::cpu
