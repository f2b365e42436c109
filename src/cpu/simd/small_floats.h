// Conversions between f32 and the 8- and 4-bit floats, which take a byte for each element here.
#pragma once

#include "cpu/simd/convert.h"

namespace foothill::cpu {

// Null unless one side is f32 and the other a small float.
Converter small_float_converter(DType from, DType to);

}  // namespace foothill::cpu
