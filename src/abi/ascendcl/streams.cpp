// Streams, and waiting for them.
#include "runtime/streams.h"

#include "abi/ascendcl/entry.h"
#include "abi/ascendcl/waiting.h"
#include "abi/enum_code.h"
#include "abi/streams.h"
#include "runtime/context.h"

using namespace foothill;
using abi::answer;
using abi::deadline_after;
using abi::guard;
using abi::stream_of;

namespace {

aclrtStream create_stream() {
  return runtime::streams().add(std::make_shared<runtime::Stream>(runtime::current_device()));
}

// A card refuses this from another device: github.com/ggml-org/llama.cpp/issues/9250.
void destroy_stream(aclrtStream stream) {
  const runtime::Device& owner = runtime::streams().at(stream)->device();
  const runtime::Device* current = runtime::find_current_device();
  if (current != nullptr && current != &owner) {
    fail(Status::stream_of_other_context,
         "The stream is not in the current context: it belongs to device {}, and device {} is current.",
         owner.id(), current->id());
  }
  runtime::destroy_stream(stream);
}

void synchronize_device(runtime::Deadline deadline) {
  runtime::Device& device = runtime::current_device();
  for (const auto& stream : runtime::streams().all()) {
    if (&stream->device() == &device) stream->refuse_if_captured("synchronize a device that has");
  }
  abi::unless_aborted([&] { runtime::drain(device, deadline); });
  runtime::faults().report_on_device(device.id());
}

void synchronize_stream(aclrtStream stream, runtime::Deadline deadline) {
  abi::unless_aborted([&] { stream_of(stream)->synchronize(deadline); });
}

bool switch_of(uint64_t value, std::string_view name) {
  if (value > 1) refuse_runtime_call("{} is {}, but must be 0 or 1.", name, value);
  return value == 1;
}

}  // namespace

aclError aclrtCreateStream(aclrtStream* stream) {
  return answer(__func__, stream, "stream", [] { return create_stream(); });
}

// The priority and the flags only tune a card's scheduler.
aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t /*priority*/, uint32_t flag) {
  return answer(__func__, stream, "stream", [&] {
    constexpr uint32_t kBuilt = ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC | ACL_STREAM_HUGE;
    if ((flag & ~kBuilt) != 0) not_built("A stream with flag {:#x}", flag & ~kBuilt);
    return create_stream();
  });
}

aclError aclrtDeviceGetStreamPriorityRange(int32_t* leastPriority, int32_t* greatestPriority) {
  return answer(__func__, leastPriority, "leastPriority",
                [&] { return abi::pointee(greatestPriority, "greatestPriority") = 0; });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return guard(__func__, [&] { destroy_stream(stream); });
}

aclError aclrtDestroyStreamForce(aclrtStream stream) {
  return guard(__func__, [&] { destroy_stream(stream); });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return guard(__func__, [&] { synchronize_stream(stream, std::nullopt); });
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout) {
  return guard(__func__, [&] { synchronize_stream(stream, deadline_after(timeout)); });
}

aclError aclrtSynchronizeDevice() {
  return guard(__func__, [] { synchronize_device(std::nullopt); });
}

aclError aclrtSynchronizeDeviceWithTimeout(int32_t timeout) {
  return guard(__func__, [&] { synchronize_device(deadline_after(timeout)); });
}

aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status) {
  return answer(__func__, status, "status", [&] {
    return stream_of(stream)->query() ? ACL_STREAM_STATUS_COMPLETE : ACL_STREAM_STATUS_NOT_READY;
  });
}

aclError aclrtStreamGetId(aclrtStream stream, int32_t* streamId) {
  return answer(__func__, streamId, "streamId", [&] { return stream_of(stream)->id().number; });
}

aclError aclrtCtxGetCurrentDefaultStream(aclrtStream* stream) {
  return answer(__func__, stream, "stream", [] { return runtime::current_context()->default_stream; });
}

aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode) {
  return guard(__func__, [&] { stream_of(stream)->stops_on_failure = switch_of(mode, "mode"); });
}

aclError aclrtSetStreamAttribute(aclrtStream stream, aclrtStreamAttr attribute, aclrtStreamAttrValue* value) {
  return guard(__func__, [&] {
    const auto target = stream_of(stream);
    const aclrtStreamAttrValue& given = abi::pointee(value, "value");
    switch (abi::code_of(attribute)) {
      case ACL_STREAM_ATTR_FAILURE_MODE:
        target->stops_on_failure = switch_of(given.failureMode, "value");
        break;
      case ACL_STREAM_ATTR_FLOAT_OVERFLOW_CHECK:
        target->overflow_switch = switch_of(given.overflowSwitch, "value");
        break;
      case ACL_STREAM_ATTR_CACHE_OP_INFO: break;  // it only adds detail to a card's profiler
      default: not_built("Stream attribute {}", abi::code_of(attribute));
    }
  });
}

aclError aclrtSetStreamOverflowSwitch(aclrtStream stream, uint32_t flag) {
  return guard(__func__, [&] { stream_of(stream)->overflow_switch = switch_of(flag, "flag"); });
}

aclError aclrtGetStreamOverflowSwitch(aclrtStream stream, uint32_t* flag) {
  return answer(__func__, flag, "flag", [&] { return stream_of(stream)->overflow_switch.load(); });
}
