// Runs a plan again with its tensors at other addresses. `addresses` has one for each slot.
#pragma once

#include "plan/executable.h"

namespace foothill {

// Whether the plan is still right. It has assumed that tensors which overlapped keep their distance, and
// that others do not come to overlap unless both are only read.
bool assumptions_hold(const Executable& plan, std::span<std::byte* const> addresses);

// A copy for one run, with the addresses checked against the allocation map. The plan itself never changes.
Executable rebound(const Executable& plan, std::span<std::byte* const> addresses);

}  // namespace foothill
