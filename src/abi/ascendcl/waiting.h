// What the entry points that wait share.
#pragma once

#include "runtime/context.h"

namespace foothill::abi {

inline runtime::Deadline deadline_after(int32_t milliseconds) {
  if (milliseconds == -1) return std::nullopt;
  if (milliseconds < 0)
    refuse_runtime_call("timeout is {}, but must be a number of milliseconds, or -1.", milliseconds);
  return runtime::Clock::now() + std::chrono::milliseconds(milliseconds);
}

// Fails if the current device's work is aborted during the wait, which then ended without it.
inline void unless_aborted(FunctionRef<void()> wait) {
  const runtime::Device* device = runtime::find_current_device();
  const uint64_t before = device == nullptr ? 0 : device->aborts.load();
  wait();
  if (device != nullptr && device->aborts != before)
    fail(Status::task_aborted, "The work of device {} was aborted.", device->id());
}

}  // namespace foothill::abi
