// What a training job calls to stop a device, and to look for broken memory before it goes on.
#include "abi/ascendcl/entry.h"
#include "runtime/streams.h"

using namespace foothill;
using abi::guard;

// A task that has started is never cut short, so there is nothing for a timeout to bound.
aclError aclrtDeviceTaskAbort(int32_t deviceId, uint32_t /*timeout*/) {
  return guard(__func__, [&] { runtime::abort_work(runtime::device(deviceId)); });
}

// A simulated device has no uncorrectable errors.
aclError aclrtGetMemUceInfo(int32_t deviceId, aclrtMemUceInfo* /*memUceInfoArray*/, size_t /*arraySize*/,
                            size_t* retSize) {
  return abi::answer(__func__, retSize, "retSize", [&] {
    runtime::device(deviceId);
    return 0;
  });
}

aclError aclrtMemUceRepair(int32_t deviceId, aclrtMemUceInfo* /*memUceInfoArray*/, size_t arraySize) {
  return guard(__func__, [&] {
    runtime::device(deviceId);
    if (arraySize != 0)
      refuse_runtime_call("arraySize is {}, but device {} has no broken memory.", arraySize, deviceId);
  });
}
