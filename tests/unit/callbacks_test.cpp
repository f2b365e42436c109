// Callbacks on a subscribed thread, and streams that stop or are aborted.
#include <pthread.h>

#include <thread>

#include "base/error.h"
#include "probe.h"
#include "support.h"

using namespace support;

namespace {

void count(void* calls) { ++*static_cast<int*>(calls); }

}  // namespace

TEST_CASE("a callback runs on the subscribed thread, and holds its stream only if it blocks") {
  const Stream stream;
  int calls = 0;
  refused(aclrtLaunchCallback(count, &calls, ACL_CALLBACK_BLOCK, stream), ACL_ERROR_RT_STREAM_NO_CB_REG,
          "aclrtSubscribeReport");
  CHECK(aclrtProcessReport(-1) == ACL_ERROR_RT_THREAD_SUBSCRIBE);
  ok(aclrtSubscribeReport(pthread_self(), stream));
  refused(aclrtSubscribeReport(1, stream), ACL_ERROR_RT_STREAM_SUBSCRIBE, "already");
  CHECK(aclrtProcessReport(1) == ACL_ERROR_RT_REPORT_TIMEOUT);

  ok(aclrtLaunchCallback(count, &calls, ACL_CALLBACK_NO_BLOCK, stream));
  ok(aclrtSynchronizeStream(stream));
  ok(aclrtLaunchCallback(count, &calls, ACL_CALLBACK_BLOCK, stream));
  CHECK(calls == 0);
  ok(aclrtProcessReport(-1));
  CHECK(calls == 1);
  CHECK_FALSE(finished(stream));
  ok(aclrtProcessReport(-1));
  ok(aclrtSynchronizeStream(stream));
  CHECK(calls == 2);

  ok(aclrtLaunchCallback(count, &calls, ACL_CALLBACK_BLOCK, stream));
  ok(aclrtUnSubscribeReport(pthread_self(), stream));
  CHECK(aclrtSynchronizeStream(stream) != ACL_SUCCESS);
  CHECK(calls == 2);
}

TEST_CASE("a stream that stops on failure runs nothing more until its fault is reported") {
  static uint32_t heard = 0;
  ok(aclrtSetExceptionInfoCallback(
      [](aclrtExceptionInfo* info) { heard = aclrtGetErrorCodeFromExceptionInfo(info); }));
  const Stream stream;
  const Event event;
  ok(aclrtSetStreamFailureMode(stream, ACL_STOP_ON_FAILURE));
  for (const Size size : {kTiny, kLarge}) {
    int calls = 0;
    launch(stream, size, {[] { foothill::fault("The first fault."); }});
    ok(aclrtRecordEvent(event, stream));
    launch(stream, size, {[&] { ++calls; }});
    ok(aclrtLaunchHostFunc(stream, count, &calls));
    while (!finished(stream)) std::this_thread::yield();
    refused(aclrtSynchronizeEvent(event), ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, "The first fault.");
    refused(aclrtSynchronizeStream(stream), ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, "did not run");
    CHECK(calls == 0);
    launch(stream, size, {[&] { ++calls; }});
    ok(aclrtSynchronizeStream(stream));
    CHECK(calls == 1);
  }
  CHECK(heard == ACL_ERROR_RT_VECTOR_CORE_EXCEPTION);
  CHECK(aclrtGetLastError(ACL_RT_THREAD_LEVEL) == ACL_ERROR_RT_VECTOR_CORE_EXCEPTION);
  CHECK(aclrtPeekAtLastError(ACL_RT_THREAD_LEVEL) == ACL_SUCCESS);
  ok(aclrtSetExceptionInfoCallback(nullptr));
}

TEST_CASE("an abort skips what is queued, fails the wait for it, and leaves the stream usable") {
  const Stream stream;
  const Event never(ACL_EVENT_EXTERNAL);
  int calls = 0;
  aclError status = ACL_SUCCESS;
  // The waiter may come after the abort, and then has nothing to wait for.
  while (status == ACL_SUCCESS) {
    ok(aclrtStreamWaitEvent(stream, never));
    launch(stream, kLarge, {[&] { ++calls; }});
    std::thread waiter([&] { status = aclrtSetDevice(0) | aclrtSynchronizeStream(stream); });
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ok(aclrtDeviceTaskAbort(0, 0));
    waiter.join();
  }
  CHECK(status == ACL_ERROR_RT_DEVICE_TASK_ABORT);
  launch(stream, kLarge, {[&] { calls += 10; }});
  ok(aclrtSynchronizeStream(stream));
  CHECK(calls == 10);
}
