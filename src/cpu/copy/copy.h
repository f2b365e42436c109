#pragma once

#include <span>

#include "base/view.h"

namespace foothill::cpu {

// Copies between views of one shape and element width that do not overlap, on the pool.
void copy_view(const View& to, const View& from);

// How far each side of a copy is displaced, in elements.
struct Shift {
  int64_t to;
  int64_t from;
};

// The same copy once for each shift, as one job. No two targets may overlap.
void copy_shifted(const View& to, const View& from, std::span<const Shift> shifts);

}  // namespace foothill::cpu
