// The checks that FOOTHILL_CHECK asks for. docs/guide/find-bugs.md says what each finds.
#pragma once

#include "device/backend.h"
#include "device/observer.h"

namespace foothill::observe {

// Each is null if none of its checks is wanted.
Observer* checker();
Observer* nan_checker();

// `backend`, or if host-access is wanted, one over it that hands out addresses which the host cannot touch.
Backend& guarded(Backend& backend);

// Reports that this thread has touched such an address.
void report_host_access(uintptr_t address);

}  // namespace foothill::observe
