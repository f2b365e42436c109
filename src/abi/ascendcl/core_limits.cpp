// Limits on the cores of a device or a stream, which torch.compile's graph back ends read and restore.
#include "abi/ascendcl/entry.h"
#include "abi/enum_code.h"
#include "abi/streams.h"
#include "runtime/context.h"

using namespace foothill;
using abi::guard;

namespace {

runtime::CoreKind kind_of(const aclrtDevResLimitType& type) {
  const int code = abi::code_of(type);
  if (code != ACL_RT_DEV_RES_CUBE_CORE && code != ACL_RT_DEV_RES_VECTOR_CORE)
    refuse_runtime_call("type is {}, which is no kind of core.", code);
  return static_cast<runtime::CoreKind>(code);
}

}  // namespace

aclError aclrtGetDeviceResLimit(int32_t deviceId, aclrtDevResLimitType type, uint32_t* value) {
  return abi::answer(__func__, value, "value",
                     [&] { return cores_of(runtime::device(deviceId), kind_of(type)); });
}

aclError aclrtSetDeviceResLimit(int32_t deviceId, aclrtDevResLimitType type, uint32_t value) {
  return guard(__func__, [&] { runtime::device(deviceId).core_limits.set(kind_of(type), value); });
}

aclError aclrtResetDeviceResLimit(int32_t deviceId) {
  return guard(__func__, [&] { runtime::device(deviceId).core_limits.reset(); });
}

aclError aclrtGetStreamResLimit(aclrtStream stream, aclrtDevResLimitType type, uint32_t* value) {
  return abi::answer(__func__, value, "value",
                     [&] { return cores_of(*abi::stream_of(stream), kind_of(type)); });
}

aclError aclrtSetStreamResLimit(aclrtStream stream, aclrtDevResLimitType type, uint32_t value) {
  return guard(__func__, [&] { abi::stream_of(stream)->core_limits.set(kind_of(type), value); });
}

aclError aclrtResetStreamResLimit(aclrtStream stream) {
  return guard(__func__, [&] { abi::stream_of(stream)->core_limits.reset(); });
}

aclError aclrtUseStreamResInCurrentThread(aclrtStream stream) {
  return guard(__func__, [&] { use_limits_of(*abi::stream_of(stream)); });
}

aclError aclrtUnuseStreamResInCurrentThread(aclrtStream stream) {
  return guard(__func__, [&] { stop_using_limits_of(*abi::stream_of(stream)); });
}

aclError aclrtGetResInCurrentThread(aclrtDevResLimitType type, uint32_t* value) {
  return abi::answer(__func__, value, "value", [&] {
    runtime::current_device();
    return cores_of_this_thread(kind_of(type));
  });
}
