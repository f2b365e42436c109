// Device memory takes the host's only as it is written. Linux kills a process that writes more than the host
// or its cgroup can back, so such work is refused before it is queued.
#pragma once

#include "device/task.h"

namespace foothill::runtime {

// Fails with Status::out_of_memory if the task would commit more than the host can spare.
void claim_host_memory(const Task& task);

}  // namespace foothill::runtime
