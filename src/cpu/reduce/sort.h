#pragma once

#include "base/view.h"
#include "prim/reduce/sort.h"

namespace foothill::cpu {

// Does prim::Sort's work, on dense views that are not empty.
void sort_positions(const View& x, const View& positions, prim::Order order);

}  // namespace foothill::cpu
