// Times each task while a client's profiler is on, for the tables that torch_npu.profiler builds.
#pragma once

#include <string>

#include "device/observer.h"

namespace foothill::observe {

// It hears nothing outside a profile.
Observer& profiler();
bool is_profiling();

void start_profile();
// Writes a new folder in `folder`, laid out as the vendor's msprof leaves it.
void stop_profile(const std::string& folder);

}  // namespace foothill::observe
