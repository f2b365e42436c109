#include "abi/streams.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <random>
#include <thread>

#include "probe.h"
#include "support.h"

using namespace support;
using namespace std::chrono_literals;

namespace {

constexpr aclError kInvalid = ACL_ERROR_RT_PARAM_INVALID;

bool reached(aclrtEvent event) {
  aclrtEventRecordedStatus status{};
  ok(aclrtQueryEventStatus(event, &status));
  return status == ACL_EVENT_RECORDED_STATUS_COMPLETE;
}

}  // namespace

TEST_CASE("only a tiny task on an idle stream runs on the caller's thread") {
  const Stream stream;
  std::vector<bool> on_caller;
  const auto note = [&, caller = std::this_thread::get_id()] {
    on_caller.push_back(std::this_thread::get_id() == caller);
  };
  launch(stream, kTiny, {note});
  launch(stream, kLarge, {note});
  Hold hold(stream);
  launch(stream, kTiny, {note});
  hold.release();
  ok(aclrtSynchronizeStream(stream));
  launch(stream, kTiny, {note});
  CHECK(on_caller == std::vector<bool>{true, false, false, true});
}

TEST_CASE("a held stream holds up neither the caller nor another stream") {
  const Stream held;
  const Stream other;
  Hold hold(held);
  bool ran = false;
  launch(other, kLarge, {[&] { ran = true; }});
  ok(aclrtSynchronizeStream(other));
  CHECK(ran);
  CHECK(!finished(held));
  refused(aclrtSynchronizeStreamWithTimeout(held, 1), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "in time");
  refused(aclrtSynchronizeDeviceWithTimeout(1), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "in time");
  refused(aclrtSynchronizeStreamWithTimeout(held, -2), kInvalid, "timeout");
  hold.release();
  ok(aclrtSynchronizeDevice());
  CHECK(finished(held));
}

TEST_CASE("a wait keeps the record that it saw, through re-recording and destruction") {
  const Stream producer;
  const Stream consumer;
  const Stream idle;
  int value = 0;
  int seen = 0;
  Hold hold(producer);
  launch(producer, kTiny, {[&] { value = 1; }});
  {
    const Event event;
    CHECK(reached(event));
    ok(aclrtRecordEvent(event, producer));
    CHECK(!reached(event));
    ok(aclrtStreamWaitEvent(consumer, event));
    ok(aclrtRecordEvent(event, idle));
    CHECK(reached(event));
    ok(aclrtRecordEvent(event, producer));
  }
  launch(consumer, kTiny, {[&] { seen = value; }});
  CHECK(!finished(consumer));
  hold.release();
  ok(aclrtSynchronizeStream(consumer));
  CHECK(seen == 1);
}

TEST_CASE("events time the stream and not the caller") {
  const Stream stream;
  const Event start(ACL_EVENT_TIME_LINE);
  const Event end(ACL_EVENT_TIME_LINE);
  const Event untimed;
  float ms = -1;
  refused(aclrtEventElapsedTime(&ms, start, end), ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "not been recorded");
  ok(aclrtRecordEvent(start, stream));
  Hold hold(stream);
  on_stream(stream, [] { std::this_thread::sleep_for(5ms); });
  ok(aclrtRecordEvent(end, stream));
  ok(aclrtRecordEvent(untimed, stream));
  refused(aclrtEventElapsedTime(&ms, start, end), ACL_ERROR_RT_EVENT_NOT_COMPLETE, "endEvent");
  hold.release();
  ok(aclrtSynchronizeEvent(untimed));
  refused(aclrtEventElapsedTime(&ms, start, untimed), ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "TIME_LINE");
  ok(aclrtEventElapsedTime(&ms, start, end));
  CHECK(ms >= 5);
}

TEST_CASE("stale, mistaken and invented handles are refused") {
  aclrtStream stale = Stream();
  const Event event;
  const Stream stream;
  int local = 0;
  for (void* bad :
       {stale, static_cast<void*>(event), static_cast<void*>(&local), reinterpret_cast<void*>(1)}) {
    refused(aclrtSynchronizeStream(bad), kInvalid, "not a live stream");
    refused(aclrtDestroyStream(bad), kInvalid, "not a live stream");
    refused(aclrtRecordEvent(event, bad), kInvalid, "not a live stream");
  }
  refused(aclrtSynchronizeEvent(stream), kInvalid, "not a live event");
  refused(aclrtDestroyEvent(nullptr), kInvalid, "not a live event");
  refused(aclrtLaunchHostFunc(stream, nullptr, nullptr), ACL_ERROR_INVALID_PARAM, "function is null");
}

TEST_CASE("a host function that waits for its own stream is refused, not deadlocked") {
  const Stream stream;
  on_stream(stream, [&] {
    refused(aclrtSynchronizeStream(stream), kInvalid, "host function");
    refused(aclrtDestroyStream(stream), kInvalid, "host function");
  });
  ok(aclrtSynchronizeStream(stream));
}

TEST_CASE("a host function that waits for the device is refused, since other streams may wait for it") {
  const std::array<Stream, 3> streams;
  const Event event;
  Hold hold(streams[1]);
  on_stream(streams[1], [] { refused(aclFinalize(), kInvalid, "host function"); });
  ok(aclrtRecordEvent(event, streams[1]));
  for (const Stream& stream : streams) ok(aclrtStreamWaitEvent(stream, event));
  hold.release();
  ok(aclrtSynchronizeDevice());
}

TEST_CASE("a stream that is destroyed during a call takes no more work") {
  aclrtStream stream = nullptr;
  ok(aclrtCreateStream(&stream));
  const auto held = foothill::abi::stream_of(stream);
  ok(aclrtDestroyStream(stream));
  CHECK_THROWS_WITH(held->call({.body = [] {}}), doctest::Contains("destroyed"));
  CHECK_THROWS_WITH(held->begin_capture(nullptr), doctest::Contains("destroyed"));
}

TEST_CASE("a caller stays within a few seconds of a stream that is working") {
  constexpr int kTasks = 16;
  const Stream stream;
  std::atomic<int> ended = 0;
  int most_ahead = 0;
  for (int queued = 1; queued <= kTasks; ++queued) {
    launch(stream, Size{kLarge + 1}, {[&] {
             std::this_thread::sleep_for(150ms);
             ++ended;
           }});
    most_ahead = std::max(most_ahead, queued - ended);
  }
  ok(aclrtSynchronizeStream(stream));
  CHECK(most_ahead <= 11);  // a second's worth, at the first guess of a tenth each
}

TEST_CASE("a caller is not stopped by a stream that may be waiting for it") {
  const Stream stream;
  const Stream follower;
  const Event event(ACL_EVENT_EXTERNAL);
  ok(aclrtStreamWaitEvent(stream, event));
  order(stream, follower);
  int ran = 0;
  for (int i = 0; i < foothill::runtime::kMaxQueuedTasks + 100; ++i) on_stream(follower, [&] { ++ran; });
  ok(aclrtRecordEvent(event, Stream()));
  ok(aclrtSynchronizeStream(follower));
  CHECK(ran == foothill::runtime::kMaxQueuedTasks + 100);
}

TEST_CASE("a query does not wait for work that another thread queues meanwhile") {
  const Stream stream;
  std::atomic<uint64_t> queries = 0;
  const std::jthread asker([&](const std::stop_token& stop) {
    for (aclrtStreamStatus status{}; !stop.stop_requested(); ++queries) aclrtStreamQuery(stream, &status);
  });
  const auto asker_goes_on = [&] {
    const auto give_up = std::chrono::steady_clock::now() + 20s;
    for (const uint64_t before = queries; queries < before + 2; std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() > give_up) return false;
    }
    return true;
  };
  for (int trial = 0; trial < 200; ++trial) {
    Hold hold(stream);
    REQUIRE(asker_goes_on());
    hold.release();
    ok(aclrtSynchronizeStream(stream));
  }
}

TEST_CASE("utilization counts kernels") {
  const Stream stream;
  std::promise<void> done;
  launch(stream, kLarge, {[&] { done.get_future().wait(); }});
  aclrtUtilizationInfo usage{};
  const auto give_up = std::chrono::steady_clock::now() + 60s;
  while (usage.vectorUtilization < 10 && std::chrono::steady_clock::now() < give_up) {
    std::this_thread::sleep_for(1ms);
    ok(aclrtGetDeviceUtilizationRate(0, &usage));
  }
  done.set_value();
  ok(aclrtSynchronizeStream(stream));
  CHECK(usage.vectorUtilization >= 10);
}

TEST_CASE("work chained through events keeps its order, with several threads on the same streams") {
  constexpr int kSteps = 1000;
  const std::array<Stream, 3> streams;
  const auto chain = [&](unsigned seed) {
    aclrtSetDevice(0);
    std::minstd_rand random(seed);
    const Event event;
    std::vector<int> order;
    for (int step = 0; step < kSteps; ++step) {
      aclrtStream stream = streams[random() % streams.size()];
      ok(aclrtStreamWaitEvent(stream, event));
      launch(stream, random() % 4 == 0 ? kLarge : kTiny, {[&order, step] { order.push_back(step); }});
      ok(aclrtRecordEvent(event, stream));
      if (random() % 16 == 0) ok(aclrtSynchronizeStream(stream));
    }
    ok(aclrtSynchronizeEvent(event));
    CHECK(order.size() == kSteps);
    CHECK(std::ranges::is_sorted(order));
  };
  const std::array threads = {std::jthread(chain, 1), std::jthread(chain, 2), std::jthread(chain, 3)};
}
