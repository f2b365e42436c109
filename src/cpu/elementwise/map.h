// Runs several Maps in one pass over memory.
#pragma once

#include <span>

#include "device/launch.h"

namespace foothill::cpu {

// Takes each piece of the operands through all of the Maps in turn. The operands must be dense and of one
// length, and any two must be the same memory or share none.
void run_chain(std::span<const Launch* const> chain);

// Has the effect of running the Maps, of which none is a large zero fill, in order. Those that share tensors
// become chains.
void run_chained(std::span<const Launch* const> maps);

}  // namespace foothill::cpu
