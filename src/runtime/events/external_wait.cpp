#include "runtime/events/external_wait.h"

namespace foothill::runtime {
namespace {

constexpr std::chrono::seconds kLongestPatience{120};
std::atomic<std::chrono::seconds> patience = kLongestPatience;
// A copy or an operator may write an awaited word too, and tells nobody.
constexpr std::chrono::milliseconds kPollInterval{10};

// On this thread's stream, the waits up to here were queued before one timed out. A graph has one in each
// layer.
thread_local uint64_t doomed_until = 0;

}  // namespace

void limit_external_waits(std::chrono::seconds limit) {
  patience = limit.count() == 0 ? kLongestPatience : std::min(limit, kLongestPatience);
}

void Gate::change(FunctionRef<void()> body) {
  const std::lock_guard lock(mutex_);
  body();
  changed_.notify_all();
}

void Gate::wait(FunctionRef<bool()> is_open) {
  const Stream& stream = *Stream::served_by_this_thread();
  const bool is_doomed = stream.running().position <= doomed_until;
  const Clock::time_point end = is_doomed ? Clock::now() : Clock::now() + patience.load();
  for (std::unique_lock lock(mutex_); !is_open() && !stream.is_abandoning();
       changed_.wait_for(lock, kPollInterval)) {
    if (Clock::now() < end) continue;
    if (!is_doomed) doomed_until = stream.tail();
    fail(Status::wait_timed_out,
         "An external event was not recorded within {} seconds. A graph that waits for one needs a record, "
         "as its update makes, for each replay.",
         patience.load().count());
  }
}

void Signal::set(bool value) {
  gate_.change(
      [&] { set_at_ = value ? std::optional(Stream::served_by_this_thread()->running()) : std::nullopt; });
}

void Signal::wait() {
  gate_.wait([&] {
    if (set_at_) faults().pass_on(*set_at_, Stream::served_by_this_thread()->running());
    return set_at_.has_value();
  });
}

}  // namespace foothill::runtime
