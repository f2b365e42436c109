#include "runtime/streams.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/per_process.h"
#include "runtime/interrupts.h"

namespace foothill::runtime {
namespace {

// Kernels must not run while exit() destroys the statics of the libraries that they use. A stream that a
// host function holds is left behind, or the process would never end.
void drain_before_exit() {
  constexpr std::chrono::milliseconds kPatience{200};
  const auto all = streams().all();
  const auto any_busy = [&] {
    return std::ranges::any_of(all, [](const auto& stream) { return stream->device().meter().busy(); });
  };
  for (const auto& stream : all) {
    if (stream->is_served_by_this_thread()) continue;
    while (!stream->wait_for(stream->tail(), Clock::now() + kPatience) && any_busy()) {
      end_process_if_interrupted();
    }
  }
}

// The main thread's own destructors run before every static one, however late that was constructed.
struct MainThreadExit {
  ~MainThreadExit() {
    if (gettid() == getpid()) drain_before_exit();
  }
};

[[gnu::constructor]] void arrange_drain_before_exit() {
  thread_local const MainThreadExit on_main_thread;
  std::atexit(drain_before_exit);  // for an exit from another thread
}

// Any other stream may be waiting for the one that runs it.
void refuse_in_host_function() {
  if (Stream::any_is_served_by_this_thread()) reject("A host function cannot wait for a whole device.");
}

}  // namespace

HandleTable<Stream>& streams() { return per_process<HandleTable<Stream>>(); }

void destroy_stream(Handle handle) {
  streams().at(handle)->close();
  streams().remove(handle);
}

void drain(const Device& device, Deadline deadline) {
  refuse_in_host_function();
  const ClientWait wait(deadline);
  for (const auto& stream : streams().all()) {
    if (&stream->device() != &device) continue;
    wait.until(*stream, stream->tail());
    if (!stream->finish(deadline)) {
      fail(Status::wait_timed_out, "Device {} did not finish in time.", device.id());
    }
  }
}

void drain_all() {
  refuse_in_host_function();
  for (const auto& stream : streams().all()) stream->finish();
}

}  // namespace foothill::runtime
