// The arithmetic of reductions, done by the back end on dense rows. UCC's own has no fp16, truncates bf16
// and loses NaN in a maximum.
#pragma once

#include "comm/operation.h"

namespace foothill::comm {

// Folds the rows in order. `to` may be the very elements of one.
void combine(Reduction reduction, const View& to, std::span<const View> rows);

// Rounds if the dtypes differ.
void assign(const View& to, const View& from);

}  // namespace foothill::comm
