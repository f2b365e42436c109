// Keeps the journal's operator call counts and peak memory.
#pragma once

#include "device/observer.h"

namespace foothill::observe {

// Null without a journal.
Observer* op_counter();

}  // namespace foothill::observe
