// Which waits hear of a fault in queued work.
#include <array>
#include <thread>

#include "base/error.h"
#include "probe.h"
#include "support.h"

using namespace support;

namespace {

constexpr aclError kFault = ACL_ERROR_RT_VECTOR_CORE_EXCEPTION;

void bad_index() { foothill::fault("Index 9 is out of range."); }

}  // namespace

TEST_CASE("a fault is reported once, by whichever wait comes next, and later tasks still run") {
  const Stream stream;
  const Event event;
  const DeviceMemory memory(1);
  uint8_t byte = 0;
  const std::array<std::function<aclError()>, 4> waits = {
      [&] { return aclrtSynchronizeStream(stream); },
      [&] { return aclrtSynchronizeDevice(); },
      [&] { return aclrtSynchronizeEvent(event); },
      [&] { return aclrtMemcpy(&byte, 1, memory, 1, ACL_MEMCPY_DEVICE_TO_HOST); },
  };
  for (const auto& wait : waits) {
    for (const Size size : {kTiny, kLarge}) {
      std::string ran;
      launch(stream, size, {bad_index, [&] { ran += "skipped"; }});
      launch(stream, size, {[&] { ran += "later"; }, [] { foothill::fault("A second fault."); }});
      ok(aclrtRecordEvent(event, stream));
      while (!finished(stream)) std::this_thread::yield();
      refused(wait(), kFault, "aclnnProbe: Index 9 is out of range.");
      CHECK(ran == "later");
      for (const auto& again : waits) ok(again());
    }
  }
}

TEST_CASE("a fault keeps its status, stays with its stream, and outlives it") {
  const Stream other;
  {
    const Stream stream;
    launch(stream, kLarge, {[] { throw std::bad_alloc(); }});
  }
  ok(aclrtSynchronizeStream(other));
  refused(aclrtSynchronizeDevice(), ACL_ERROR_RT_MEMORY_ALLOCATION, "aclnnProbe");
}

TEST_CASE("an event does not report a fault of later work") {
  const Stream stream;
  const Event event;
  for (const Size size : {kTiny, kLarge}) {
    ok(aclrtRecordEvent(event, stream));
    launch(stream, size, {bad_index});
    ok(aclrtSynchronizeEvent(event));
    refused(aclrtSynchronizeStream(stream), kFault, "EZ9999: Inner Error!");
  }
}

TEST_CASE("a fault reaches the streams and events that follow it, once") {
  const std::array<Stream, 3> streams;
  const Stream unrelated;
  const Event event;
  const Event external(ACL_EVENT_EXTERNAL);
  const DeviceMemory word(sizeof(uint64_t));
  upload(word, Bytes(sizeof(uint64_t)));
  uint64_t value = 0;
  const std::array<std::function<void()>, 3> links = {
      [&] { order(streams[0], streams[1]); },
      [&] {
        ok(aclrtStreamWaitEvent(streams[1], external));
        ok(aclrtResetEvent(external, streams[1]));
        ok(aclrtRecordEvent(external, streams[0]));
      },
      [&] {
        ok(aclrtValueWait(word, ++value, ACL_STREAM_WAIT_VALUE_EQ, streams[1]));
        ok(aclrtValueWrite(word, value, 0, streams[0]));
      },
  };
  for (const auto& link : links) {
    for (const bool has_ended : {false, true}) {
      launch(streams[0], has_ended ? kTiny : kLarge, {bad_index});
      link();
      order(streams[1], streams[2]);
      ok(aclrtRecordEvent(event, streams[2]));
      ok(aclrtSynchronizeStream(unrelated));
      refused(has_ended ? aclrtSynchronizeEvent(event) : aclrtSynchronizeStream(streams[2]), kFault,
              "Index 9");
      ok(aclrtSynchronizeDevice());
    }
  }
}

TEST_CASE("a stream does not hear of a fault that came after what it waited for") {
  const Stream leader;
  const Stream follower;
  Hold hold(leader);
  order(leader, follower);
  launch(leader, kTiny, {bad_index});
  hold.release();
  while (!finished(leader)) std::this_thread::yield();
  ok(aclrtSynchronizeStream(follower));
  refused(aclrtSynchronizeStream(leader), kFault, "Index 9");
}

TEST_CASE("an event that has reported one fault leaves a later one to its stream") {
  const Stream stream;
  const Event event;
  launch(stream, kTiny, {bad_index});
  ok(aclrtRecordEvent(event, stream));
  launch(stream, kTiny, {[] { foothill::fault("A second fault."); }});
  refused(aclrtSynchronizeEvent(event), kFault, "Index 9");
  refused(aclrtSynchronizeStream(stream), kFault, "A second fault.");
}
