// Writes what each stream does as a trace that Perfetto opens.
#pragma once

#include "device/observer.h"

namespace foothill::observe {

// Null unless FOOTHILL_TRACE is set. Fails for as long as that names no file that can be written.
Observer* tracer();

}  // namespace foothill::observe
