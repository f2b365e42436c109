// Limits on the cores of a device or a stream, which torch.compile's graph back ends read and restore.
#include "abi/ascendcl/entry.h"
#include "abi/enum_code.h"
#include "abi/streams.h"
#include "base/chip.h"
#include "runtime/context.h"

using namespace foothill;
using abi::guard;

namespace {

thread_local std::weak_ptr<runtime::Stream> threads_stream;

int index_of(const aclrtDevResLimitType& type) {
  const int code = abi::code_of(type);
  if (code != ACL_RT_DEV_RES_CUBE_CORE && code != ACL_RT_DEV_RES_VECTOR_CORE)
    refuse_runtime_call("type is {}, which is no kind of core.", code);
  return code;
}

uint32_t cores_of_chip(int kind) {
  return kind == ACL_RT_DEV_RES_CUBE_CORE ? chip().cube_cores : chip().vector_cores;
}

uint32_t limit_of(const runtime::Device& device, int kind) {
  const uint32_t own = device.core_limits[kind];
  return own != 0 ? own : cores_of_chip(kind);
}

uint32_t limit_of(const runtime::Stream& stream, int kind) {
  const uint32_t own = stream.core_limits[kind];
  return own != 0 ? own : limit_of(stream.device(), kind);
}

void set(runtime::CoreLimits& limits, int kind, uint32_t value) {
  if (value == 0 || value > cores_of_chip(kind))
    refuse_runtime_call("value is {}, but {} has from 1 to {} such cores.", value, chip().name,
                        cores_of_chip(kind));
  limits[kind] = value;
}

void reset(runtime::CoreLimits& limits) {
  for (auto& limit : limits) limit = 0;
}

}  // namespace

aclError aclrtGetDeviceResLimit(int32_t deviceId, aclrtDevResLimitType type, uint32_t* value) {
  return abi::answer(__func__, value, "value",
                     [&] { return limit_of(runtime::device(deviceId), index_of(type)); });
}

aclError aclrtSetDeviceResLimit(int32_t deviceId, aclrtDevResLimitType type, uint32_t value) {
  return guard(__func__, [&] { set(runtime::device(deviceId).core_limits, index_of(type), value); });
}

aclError aclrtResetDeviceResLimit(int32_t deviceId) {
  return guard(__func__, [&] { reset(runtime::device(deviceId).core_limits); });
}

aclError aclrtGetStreamResLimit(aclrtStream stream, aclrtDevResLimitType type, uint32_t* value) {
  return abi::answer(__func__, value, "value",
                     [&] { return limit_of(*abi::stream_of(stream), index_of(type)); });
}

aclError aclrtSetStreamResLimit(aclrtStream stream, aclrtDevResLimitType type, uint32_t value) {
  return guard(__func__, [&] { set(abi::stream_of(stream)->core_limits, index_of(type), value); });
}

aclError aclrtResetStreamResLimit(aclrtStream stream) {
  return guard(__func__, [&] { reset(abi::stream_of(stream)->core_limits); });
}

aclError aclrtUseStreamResInCurrentThread(aclrtStream stream) {
  return guard(__func__, [&] { threads_stream = abi::stream_of(stream); });
}

aclError aclrtUnuseStreamResInCurrentThread(aclrtStream stream) {
  return guard(__func__, [&] {
    if (abi::stream_of(stream) == threads_stream.lock()) threads_stream.reset();
  });
}

aclError aclrtGetResInCurrentThread(aclrtDevResLimitType type, uint32_t* value) {
  return abi::answer(__func__, value, "value", [&] {
    const std::shared_ptr<runtime::Stream> stream = threads_stream.lock();
    return stream ? limit_of(*stream, index_of(type)) : limit_of(runtime::current_device(), index_of(type));
  });
}
