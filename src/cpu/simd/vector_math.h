// The block functions and converters that are built for each instruction set.
#pragma once

#include "cpu/simd/convert.h"
#include "cpu/simd/functions.h"

namespace foothill::cpu {

// Each gives null for what is left to a plain loop.
BlockFunction vector_function(Function function);
Converter vector_converter(DType from, DType to);

}  // namespace foothill::cpu
