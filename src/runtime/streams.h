// All the streams of the process.
#pragma once

#include "runtime/handles.h"
#include "runtime/stream.h"

namespace foothill::runtime {

HandleTable<Stream>& streams();

// Lets the stream's queued work end first. An unreported fault stays with its device.
void destroy_stream(Handle handle);

// Waits for what is queued on the device's streams. Reports no fault.
void drain(const Device& device, Deadline deadline = {});
void drain_all();
// Skips all that is queued on the device, and waits for what is running unless that waits for others.
void abort_work(Device& device);
// Only for those that are not held, and observers hear nothing of it.
void wait_for_running_streams();
// The same, if one of them is far behind its caller.
void let_streams_catch_up();

}  // namespace foothill::runtime
