#include "runtime/streams.h"

#include <algorithm>

#include "base/host/per_process.h"

namespace foothill::runtime {
namespace {

// Any other stream may be waiting for the one that runs it.
void refuse_in_host_function() {
  if (Stream::served_by_this_thread() != nullptr)
    refuse_runtime_call("A host function cannot wait for a whole device.");
}

}  // namespace

HandleTable<Stream>& streams() { return per_process<HandleTable<Stream>>(); }

void destroy_stream(Handle handle) {
  streams().at(handle)->close();
  streams().remove(handle);
}

void drain(const Device& device, Deadline deadline) {
  refuse_in_host_function();
  for (const auto& stream : streams().all()) {
    if (&stream->device() == &device && !stream->finish(deadline)) {
      fail(Status::wait_timed_out, "Device {} did not finish in time.", device.id());
    }
  }
}

void abort_work(Device& device) {
  refuse_in_host_function();
  ++device.aborts;
  std::vector<std::shared_ptr<Stream>> own = streams().all();
  std::erase_if(own, [&](const auto& stream) { return &stream->device() != &device; });
  for (const auto& stream : own) stream->abort_queued_work();
  for (const auto& stream : own) stream->wait_while_running();
}

void drain_all() {
  refuse_in_host_function();
  for (const auto& stream : streams().all()) stream->finish();
}

void wait_for_running_streams() {
  if (Stream::served_by_this_thread() != nullptr) return;
  for (const auto& stream : streams().all()) stream->wait_while_running();
}

void let_streams_catch_up() {
  if (std::ranges::any_of(streams().all(), &Stream::is_far_behind)) wait_for_running_streams();
}

}  // namespace foothill::runtime
