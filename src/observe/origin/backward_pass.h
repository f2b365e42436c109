// Autograd runs a backward pass on threads of its own, which have no frame of the user's.
#pragma once

namespace foothill::observe {

// The number of the backward pass that this thread runs for another, or -1. Defined in src/abi/compat.
int backward_pass();

}  // namespace foothill::observe
