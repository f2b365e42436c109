// The inner loops of reductions over f32, f16 and bf16, built for each instruction set.
#pragma once

#include <cstdint>

#include "base/dtype.h"
#include "prim/reduce/reduce.h"

namespace foothill::cpu {

// Folds `rows` dense rows of `columns` elements, which start `stride` elements apart, into floats.
using TileFold = void (*)(void* result, const void* tile, int64_t rows, int64_t stride, int64_t columns);

// Into one value for each column, or else into one in all. Null for what has no loop of its own.
TileFold vector_fold(prim::Reduce reduce, DType dtype, bool by_column);

}  // namespace foothill::cpu
