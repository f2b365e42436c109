// Streams, events and waiting.
#include "runtime/streams.h"

#include "abi/ascendcl/entry.h"
#include "abi/streams.h"
#include "runtime/context.h"
#include "runtime/event.h"
#include "runtime/stream_values.h"

using namespace foothill;
using abi::answer;
using abi::guard;
using abi::stream_of;
using runtime::events;

namespace {

runtime::Deadline deadline_after(int32_t milliseconds) {
  if (milliseconds == -1) return std::nullopt;
  if (milliseconds < 0)
    refuse_runtime_call("timeout is {}, but must be a number of milliseconds, or -1.", milliseconds);
  return runtime::Clock::now() + std::chrono::milliseconds(milliseconds);
}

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
  runtime::drain(device, deadline);
  runtime::faults().report_on_device(device.id());
}

aclrtEvent create_event(uint32_t flag) {
  constexpr uint32_t kBuilt =
      ACL_EVENT_SYNC | ACL_EVENT_CAPTURE_STREAM_PROGRESS | ACL_EVENT_TIME_LINE | ACL_EVENT_EXTERNAL;
  if ((flag & ~kBuilt) != 0) not_built("An event with flag {:#x}", flag & ~kBuilt);
  runtime::current_device();
  return events().add(
      std::make_shared<runtime::Event>((flag & ACL_EVENT_TIME_LINE) != 0, (flag & ACL_EVENT_EXTERNAL) != 0));
}

}  // namespace

aclError aclrtCreateStream(aclrtStream* stream) {
  return answer(__func__, stream, "stream", [] { return create_stream(); });
}

// The priority and the flags only tune a card's scheduler.
aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t /*priority*/, uint32_t flag) {
  return answer(__func__, stream, "stream", [&] {
    constexpr uint32_t kBuilt = ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC;
    if ((flag & ~kBuilt) != 0) not_built("A stream with flag {:#x}", flag & ~kBuilt);
    return create_stream();
  });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return guard(__func__, [&] { destroy_stream(stream); });
}

aclError aclrtDestroyStreamForce(aclrtStream stream) {
  return guard(__func__, [&] { destroy_stream(stream); });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return guard(__func__, [&] { stream_of(stream)->synchronize(); });
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout) {
  return guard(__func__, [&] { stream_of(stream)->synchronize(deadline_after(timeout)); });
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

aclError aclrtLaunchHostFunc(aclrtStream stream, aclrtHostFunc function, void* argument) {
  return guard(__func__, [&] {
    abi::pointee(function, "function");
    stream_of(stream)->call({.body = [=] { function(argument); }});
  });
}

// The one attribute only adds detail to a card's profiler.
aclError aclrtSetStreamAttribute(aclrtStream stream, aclrtStreamAttr attribute, aclrtStreamAttrValue* value) {
  return guard(__func__, [&] {
    stream_of(stream);
    abi::pointee(value, "value");
    if (attribute != ACL_STREAM_ATTR_CACHE_OP_INFO) not_built("Stream attribute {}", int(attribute));
  });
}

aclError aclrtSetStreamOverflowSwitch(aclrtStream stream, uint32_t flag) {
  return guard(__func__, [&] {
    if (flag > 1) refuse_runtime_call("flag is {}, but must be 0 or 1.", flag);
    stream_of(stream)->overflow_switch = flag == 1;
  });
}

aclError aclrtGetStreamOverflowSwitch(aclrtStream stream, uint32_t* flag) {
  return answer(__func__, flag, "flag", [&] { return stream_of(stream)->overflow_switch.load(); });
}

aclError aclrtCreateEvent(aclrtEvent* event) {
  return answer(__func__, event, "event", [] { return create_event(ACL_EVENT_SYNC | ACL_EVENT_TIME_LINE); });
}

aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag) {
  return answer(__func__, event, "event", [&] { return create_event(flag); });
}

aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t flag) {
  return answer(__func__, event, "event", [&] { return create_event(flag); });
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return guard(__func__, [&] { events().remove(event); });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return guard(__func__, [&] { events().at(event)->record(*stream_of(stream)); });
}

aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) {
  return guard(__func__, [&] { events().at(event)->reset(*stream_of(stream)); });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return guard(__func__, [&] { events().at(event)->hold_back(*stream_of(stream)); });
}

aclError aclrtValueWrite(void* devAddr, uint64_t value, uint32_t flag, aclrtStream stream) {
  return guard(__func__, [&] {
    if (flag != 0) not_built("A write of a value with flag {:#x}", flag);
    write_value(*stream_of(stream), devAddr, value);
  });
}

aclError aclrtValueWait(void* devAddr, uint64_t value, uint32_t flag, aclrtStream stream) {
  return guard(__func__, [&] {
    if (flag != ACL_STREAM_WAIT_VALUE_EQ) not_built("A wait for a value with flag {:#x}", flag);
    wait_for_value(*stream_of(stream), devAddr, value);
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return guard(__func__, [&] { events().at(event)->synchronize(); });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return answer(__func__, status, "status", [&] {
    return events().at(event)->complete() ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                                          : ACL_EVENT_RECORDED_STATUS_NOT_READY;
  });
}

aclError aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent) {
  return answer(__func__, ms, "ms", [&] {
    const auto start = events().at(startEvent)->time("startEvent");
    return std::chrono::duration<float, std::milli>(events().at(endEvent)->time("endEvent") - start).count();
  });
}
