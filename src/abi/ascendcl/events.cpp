// Events, and the words of memory that streams write and wait for.
#include <cstring>

#include "abi/ascendcl/entry.h"
#include "abi/ascendcl/waiting.h"
#include "abi/streams.h"
#include "runtime/context.h"
#include "runtime/events/event.h"
#include "runtime/events/stream_values.h"

using namespace foothill;
using abi::answer;
using abi::guard;
using abi::stream_of;
using runtime::events;

namespace {

static_assert(sizeof(runtime::SharedEvent::Name) <= sizeof(aclrtIpcEventHandle));

aclrtEvent create_event(uint32_t flag) {
  constexpr uint32_t kBuilt =
      ACL_EVENT_SYNC | ACL_EVENT_CAPTURE_STREAM_PROGRESS | ACL_EVENT_TIME_LINE | ACL_EVENT_EXTERNAL;
  if (flag != ACL_EVENT_IPC && (flag & ~kBuilt) != 0) not_built("An event with flag {:#x}", flag);
  runtime::current_device();
  return events().add(
      std::make_shared<runtime::Event>(runtime::Event::Kind{.is_timed = (flag & ACL_EVENT_TIME_LINE) != 0,
                                                            .is_external = (flag & ACL_EVENT_EXTERNAL) != 0,
                                                            .is_shared = flag == ACL_EVENT_IPC}));
}

void synchronize_event(aclrtEvent event, int32_t timeout) {
  abi::unless_aborted([&] { events().at(event)->synchronize(abi::deadline_after(timeout)); });
}

}  // namespace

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
  return guard(__func__, [&] { synchronize_event(event, -1); });
}

aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t timeout) {
  return guard(__func__, [&] { synchronize_event(event, timeout); });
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

aclError aclrtEventGetTimestamp(aclrtEvent event, uint64_t* timestamp) {
  return answer(__func__, timestamp, "timestamp", [&] {
    const auto time = events().at(event)->time("event").time_since_epoch();
    return std::chrono::duration_cast<std::chrono::microseconds>(time).count();
  });
}

aclError aclrtQueryEventWaitStatus(aclrtEvent event, aclrtEventWaitStatus* status) {
  return answer(__func__, status, "status", [&] {
    return events().at(event)->waits_have_ended() ? ACL_EVENT_WAIT_STATUS_COMPLETE
                                                  : ACL_EVENT_WAIT_STATUS_NOT_READY;
  });
}

aclError aclrtIpcGetEventHandle(aclrtEvent event, aclrtIpcEventHandle* handle) {
  return answer(__func__, handle, "handle", [&] {
    const runtime::SharedEvent::Name name = events().at(event)->share();
    aclrtIpcEventHandle result{};
    std::memcpy(&result, &name, sizeof name);
    return result;
  });
}

aclError aclrtIpcOpenEventHandle(aclrtIpcEventHandle handle, aclrtEvent* event) {
  return answer(__func__, event, "event", [&] {
    runtime::current_device();
    runtime::SharedEvent::Name name{};
    std::memcpy(&name, &handle, sizeof name);
    return events().add(std::make_shared<runtime::Event>(name));
  });
}
