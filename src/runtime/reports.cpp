#include "runtime/reports.h"

#include <pthread.h>

#include <algorithm>
#include <deque>
#include <map>

#include "base/host/per_process.h"

namespace foothill::runtime {
namespace {

struct Report {
  std::function<void()> callback;
  uint64_t thread;
  bool has_ended = false;
};

struct Reports {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<uint64_t, uint64_t> threads_by_stream;
  std::deque<std::shared_ptr<Report>> waiting;

  bool is_subscribed(uint64_t thread) const {
    return std::ranges::any_of(threads_by_stream, [&](const auto& entry) { return entry.second == thread; });
  }

  uint64_t thread_of(uint64_t stream) const {
    const auto found = threads_by_stream.find(stream);
    if (found == threads_by_stream.end())
      fail(Status::stream_not_subscribed,
           "The stream has no thread for callbacks. Call aclrtSubscribeReport.");
    return found->second;
  }
};

Reports& state() { return per_process<Reports>(); }

// On a stream's thread, which in a graph's replay is not that of `stream`.
void deliver(uint64_t stream, const std::function<void()>& callback, bool blocks) {
  constexpr std::chrono::milliseconds kPollInterval{100};
  Reports& reports = state();
  std::unique_lock lock(reports.mutex);
  const auto report = std::make_shared<Report>(callback, reports.thread_of(stream));
  reports.waiting.push_back(report);
  reports.changed.notify_all();
  while (blocks && !report->has_ended) {
    const bool is_abandoned = Stream::served_by_this_thread()->is_abandoning();
    if ((is_abandoned || !reports.is_subscribed(report->thread)) &&
        std::erase(reports.waiting, report) != 0) {
      if (is_abandoned) return;
      fail(Status::thread_not_subscribed, "Its thread was unsubscribed before it had run the callback.");
    }
    reports.changed.wait_for(lock, kPollInterval);
  }
}

}  // namespace

void subscribe(uint64_t thread, const Stream& stream) {
  const std::lock_guard lock(state().mutex);
  const auto [entry, is_new] = state().threads_by_stream.emplace(stream.id().number, thread);
  if (!is_new && entry->second != thread)
    fail(Status::already_subscribed, "Thread {} takes the stream's callbacks already.", entry->second);
}

void unsubscribe(uint64_t thread, const Stream& stream) {
  const std::lock_guard lock(state().mutex);
  if (state().thread_of(stream.id().number) != thread)
    fail(Status::thread_not_subscribed, "Thread {} does not take the stream's callbacks.", thread);
  state().threads_by_stream.erase(stream.id().number);
  state().changed.notify_all();
}

void launch_callback(Stream& stream, std::function<void()> callback, bool blocks) {
  const uint64_t number = stream.id().number;
  {
    const std::lock_guard lock(state().mutex);
    state().thread_of(number);
  }
  stream.call(
      {.body = [number, callback = std::move(callback), blocks] { deliver(number, callback, blocks); },
       .name = "A callback",
       .is_clients = true});
}

Status process_report(Deadline deadline) {
  Reports& reports = state();
  const uint64_t self = pthread_self();
  const auto next = [&] { return std::ranges::find(reports.waiting, self, &Report::thread); };
  std::unique_lock lock(reports.mutex);
  // A client's thread starts before it is subscribed, and would spin until then.
  constexpr std::chrono::milliseconds kGrace{10};
  const Clock::time_point end = deadline.value_or(Clock::time_point::max());
  reports.changed.wait_until(lock, std::min(end, Clock::now() + kGrace),
                             [&] { return reports.is_subscribed(self); });
  reports.changed.wait_until(lock, end,
                             [&] { return next() != reports.waiting.end() || !reports.is_subscribed(self); });
  const auto found = next();
  if (found == reports.waiting.end())
    return reports.is_subscribed(self) ? Status::report_timed_out : Status::thread_not_subscribed;
  const std::shared_ptr<Report> report = std::move(*found);
  reports.waiting.erase(found);
  lock.unlock();
  std::exception_ptr failure;
  try {
    report->callback();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  lock.lock();
  report->has_ended = true;
  reports.changed.notify_all();
  if (failure) std::rethrow_exception(failure);
  return Status::ok;
}

}  // namespace foothill::runtime
