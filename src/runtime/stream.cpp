#include "runtime/stream.h"

#include <pthread.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/host/threads.h"
#include "device/backend.h"
#include "device/client_activity.h"
#include "runtime/exit.h"
#include "runtime/graph/capture.h"
#include "runtime/kernel_watch.h"
#include "runtime/memory/host_budget.h"
#include "runtime/memory/in_use.h"

namespace foothill::runtime {
namespace {

// Work that ends within this is waited for without a futex call.
constexpr std::chrono::microseconds kShortWait{40};
// How soon a caller that waits only for a running stream notices that it is held.
constexpr std::chrono::milliseconds kPollInterval{2};

std::atomic<uint64_t> next_stream_id = 0;
std::atomic<uint64_t> next_record = 0;
thread_local Stream* served_stream = nullptr;
thread_local bool in_burst = false;

// Yields rather than spins: the thread that it waits for may need this very core.
template <class Condition>
bool yield_until(const Condition& holds, std::chrono::microseconds longest) {
  if (holds()) return true;
  const Clock::time_point end = Clock::now() + longest;
  do {
    std::this_thread::yield();
    if (holds()) return true;
  } while (Clock::now() < end);
  return false;
}

template <class Body>
std::thread start_stream_thread(Body body) {
  try {
    return start_thread(body);
  } catch (const std::system_error& error) {
    fail(Status::out_of_memory, "The host refused to start a stream's thread: {}.", error.what());
  }
}

}  // namespace

Stream::Burst::Burst(Stream& stream, size_t entries) {
  stream.make_room(Cost().weight() * static_cast<int64_t>(entries));
  in_burst = true;
}

Stream::Burst::~Burst() { in_burst = false; }

Stream::Stream(Device& device) : device_(device), id_(next_stream_id++) { faults().add_stream(); }

Stream::~Stream() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  join_thread();
  faults().remove_stream();
}

void Stream::close() {
  refuse_if_captured("destroy");
  wait_for(tail());  // first, as its host functions may queue more
  {
    const std::scoped_lock lock(capture_mutex_, mutex_);
    refuse_if_captured("destroy");
    refuse_if_closed();
    closed_ = true;
  }
  join_thread();
  notify(&Observer::synchronized, id());
}

void Stream::refuse_if_closed() const {
  if (closed_) refuse_runtime_call("Another thread destroyed the stream during this call.");
}

void Stream::join_thread() {
  work_arrived_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Stream::submit(Task task) {
  if (const auto receiver = capture_sink()) {
    task.replayed = true;
    return receiver->take(*this, std::move(task));
  }
  claim_host_memory(task);
  notify(&Observer::submitted, id(), task);
  if (is_tiny(task) && run_if_idle(task)) return;
  const Cost cost(task);
  enqueue(std::move(task), cost);
}

void Stream::submit(std::shared_ptr<const StoredTask> task) {
  const std::shared_ptr<const Task> current = task->current();
  claim_host_memory(*current);
  notify(&Observer::submitted, id(), *current);
  enqueue(std::move(task), Cost(*current));
}

bool Stream::run_if_idle(const Task& task) {
  if (captured_ || !reached(tail())) return false;
  // Holding the lock keeps later work behind this task.
  const std::lock_guard lock(mutex_);
  if (!reached(tail()) || has_stopped()) return false;
  const uint64_t position = tail() + 1;
  catch_fault(name_of(task), task.call.get(), [&] { execute(task, id()); });
  completed_.store(position, std::memory_order_release);
  submitted_.store(position, std::memory_order_release);
  return true;
}

void Stream::call(HostCallback host_call) {
  if (const auto receiver = capture_sink()) return receiver->take(*this, std::move(host_call));
  host_call.after = observed_record();
  host_call.call = observed_call(host_call.name);
  enqueue(std::move(host_call));
}

void Stream::begin_capture(std::shared_ptr<CaptureSink> capture_sink) {
  const std::lock_guard lock(capture_mutex_);
  refuse_if_closed();
  refuse_if_captured("start another capture or update on");
  capture_sink_ = std::move(capture_sink);
  captured_ = true;
}

bool Stream::end_capture(const CaptureSink& capture_sink) {
  const std::lock_guard lock(capture_mutex_);
  if (capture_sink_.get() != &capture_sink) return false;
  capture_sink_.reset();
  captured_ = false;
  return true;
}

std::shared_ptr<CaptureSink> Stream::capture_sink() const {
  if (!captured_) return nullptr;
  const std::lock_guard lock(capture_mutex_);
  return capture_sink_;
}

// A card answers so for a synchronization: github.com/vllm-project/vllm-ascend/issues/2473.
void Stream::refuse_if_captured(std::string_view action) const {
  if (captured_) fail(Status::stream_captured, "Cannot {} a stream whose work is being captured.", action);
}

Mark Stream::mark(bool timed) {
  Mark mark{.stream = shared_from_this(), .position = tail(), .moment = observed_record()};
  if (!timed) return mark;
  const bool idle = reached(mark.position);
  const Stamp stamp = std::make_shared<Clock::time_point>(Clock::now());
  if (!idle) mark.position = enqueue(stamp);
  mark.time = stamp;
  return mark;
}

void Stream::follow(Mark mark) {
  if (mark.moment) notify(&Observer::awaited, id(), *mark.moment);
  if (mark.stream.get() == this) return;
  if (!mark.stream->reached(mark.position) || faults().any()) enqueue(std::move(mark));
}

bool Stream::wait_for(uint64_t position, Deadline deadline) {
  if (served_stream == nullptr) ClientActivity::waits();
  if (yield_until([&] { return reached(position); }, kShortWait)) return true;
  if (is_served_by_this_thread())
    refuse_runtime_call("A host function cannot wait for the stream that runs it.");
  const Clock::time_point end = deadline.value_or(Clock::time_point::max());
  for (LongWait wait; !sleep_until(position, std::min(end, Clock::now() + LongWait::kInterval));) {
    KernelWatch::review();
    if (Clock::now() >= end) return false;
    if (served_stream == nullptr) wait.review(*this);
  }
  return true;
}

bool Stream::sleep_until(uint64_t position, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return progressed_.wait_until(lock, deadline, [&] {
    first_awaited_ = std::min(first_awaited_.load(), position);
    return reached(position);
  });
}

void Stream::wait_while_running() {
  for (const uint64_t end = tail(); !is_held() && !wait_for(end, Clock::now() + kPollInterval);) {
  }
}

void Stream::report_fault(uint64_t position) {
  faults().report([&](const QueuePosition& place) { return place.is_at_or_before({id(), position}); });
}

bool Stream::query() {
  if (!reached(tail())) return false;
  notify(&Observer::synchronized, id());
  return true;
}

bool Stream::finish(Deadline deadline) {
  if (!wait_for(tail(), deadline)) return false;
  notify(&Observer::synchronized, id());
  return true;
}

void Stream::synchronize(Deadline deadline) {
  // With ASCEND_LAUNCH_BLOCKING=1, torch_npu synchronizes a stream that is updating a task group.
  if (Capture::of(*this)) refuse_if_captured("synchronize");
  const uint64_t position = tail();
  if (!finish(deadline)) fail(Status::wait_timed_out, "The stream did not finish in time.");
  report_fault(position);
}

Activity Stream::activity() const {
  // Two streams seem to wait for each other only for the moment in which one of them wakes.
  constexpr int kLongestChain = 64;
  std::shared_ptr<const Stream> stream = shared_from_this();
  for (int link = 0; link < kLongestChain; ++link) {
    std::unique_lock lock(stream->mutex_);
    std::shared_ptr<const Stream> leader = stream->leader_;
    lock.unlock();
    if (leader) {
      stream = std::move(leader);
      continue;
    }
    if (const Activity now = stream->activity_; now != Activity::idle) return now;
    return link == 0 && reached(tail()) ? Activity::idle : Activity::computing;
  }
  return Activity::computing;
}

Stream* Stream::served_by_this_thread() { return served_stream; }

std::shared_ptr<const EventRecord> Stream::observed_record() const {
  if (observers().empty()) return nullptr;
  const auto moment = std::make_shared<EventRecord>(next_record++, id());
  notify(&Observer::recorded, *moment);
  return moment;
}

// Back-pressure. A blocked stream may be waiting for something that this caller has yet to do, so then the
// caller is only slowed down.
void Stream::make_room(Duration weight) {
  if (backlog() < kMaxBacklog || served_stream != nullptr || in_burst) return;
  const Clock::time_point due = Clock::now() + std::min(weight, kMaxBacklog);
  while (is_far_behind()) {
    const Clock::time_point now = Clock::now();
    if (now >= due && is_held()) return;
    const uint64_t done = completed_;
    wait_for(done + (tail() - done) / 2 + 1,
             now < due ? std::min(due, now + kPollInterval) : now + kPollInterval);
  }
}

uint64_t Stream::enqueue(Work&& work, const Cost& cost) {
  make_room(cost.weight());
  ClientActivity::issues();
  std::unique_lock lock(mutex_);
  refuse_if_closed();
  if (!thread_.joinable()) thread_ = start_stream_thread([this] { serve(); });
  queue_.push_back({std::move(work), cost});
  backlog_ += cost.weight().count();
  const uint64_t position = tail() + 1;
  submitted_.store(position, std::memory_order_release);
  const bool wake = std::exchange(asleep_, false);
  lock.unlock();
  if (wake) work_arrived_.notify_one();
  return position;
}

void Stream::serve() {
  pthread_setname_np(pthread_self(), "foothill-stream");
  served_stream = this;
  bool working = false;
  const auto set_working = [&](bool now) {
    if (std::exchange(working, now) != now) now ? device_.meter().start_work() : device_.meter().stop_work();
  };
  for (std::vector<Entry> batch; take_batch(batch); batch.clear()) {
    Clock::time_point began = Clock::now();
    for (std::span<Entry> rest = batch; !rest.empty();) {
      set_working(std::holds_alternative<Task>(rest.front().work) ||
                  std::holds_alternative<std::shared_ptr<const StoredTask>>(rest.front().work));
      const std::span<Entry> ended = rest.first(perform_next(rest));
      activity_.store(Activity::idle, std::memory_order_relaxed);
      const Clock::time_point now = Clock::now();
      settle(ended, now - std::exchange(began, now));
      rest = rest.subspan(ended.size());
      publish(completed_ + ended.size());
    }
    set_working(false);
  }
}

// Tasks that ran together share the time by their sizes.
void Stream::settle(std::span<const Entry> ended, Duration taken) {
  double elements = 0;
  Duration weight{};
  for (const Entry& entry : ended) {
    elements += entry.cost.elements();
    weight += entry.cost.weight();
  }
  backlog_ -= weight.count();
  if (elements == 0) return;
  for (const Entry& entry : ended) {
    entry.cost.learn(std::chrono::duration_cast<Duration>(taken * (entry.cost.elements() / elements)));
  }
}

bool Stream::take_batch(std::vector<Entry>& batch) {
  yield_until([&] { return !reached(tail()); }, ClientActivity::kLongestPause);
  std::unique_lock lock(mutex_);
  while (queue_.empty() && !closed_) {
    asleep_ = true;
    work_arrived_.wait(lock);
  }
  batch.swap(queue_);
  return !batch.empty();
}

// Elementwise tasks that wait side by side go to the back end together. Returns how many entries ended.
size_t Stream::perform_next(std::span<Entry> waiting) {
  if (completed_ < dropped_until_) {
    waiting.front().work = Task{};
    return 1;
  }
  if (completed_ < aborted_until_ || has_stopped()) {
    pass_over(std::move(waiting.front().work));
    return 1;
  }
  const auto end = std::ranges::find_if_not(waiting, [](const Entry& entry) {
    const auto* task = std::get_if<Task>(&entry.work);
    return task != nullptr && may_join_neighbors(*task);
  });
  const std::span<Entry> joined(waiting.begin(), end);
  if (joined.size() < 2) {
    perform(std::move(waiting.front().work));
    return 1;
  }
  catch_fault(name_of(std::get<Task>(joined.front().work)), nullptr, [&] {
    std::vector<const Launch*> maps;
    for (const Entry& entry : joined) {
      for (const Launch& map : std::get<Compute>(std::get<Task>(entry.work).work).launches)
        maps.push_back(&map);
    }
    const MemoryInUse in_use;
    backend().run_maps(maps);
  });
  for (Entry& entry : joined) entry.work = Task{};
  return joined.size();
}

bool Stream::has_stopped() const {
  return faults().any() && stops_on_failure && faults().is_pending({id(), failed_at_});
}

// Records and waits are still made, as other streams depend on them. Work that a fault has stopped is a fault
// too, so that no wait for it succeeds.
void Stream::pass_over(Work work) {
  const auto* stored = std::get_if<std::shared_ptr<const StoredTask>>(&work);
  const std::shared_ptr<const Task> current = stored == nullptr ? nullptr : (*stored)->current();
  const Task* task = current ? current.get() : std::get_if<Task>(&work);
  const auto* host = std::get_if<HostCallback>(&work);
  if (task == nullptr && (host == nullptr || !host->is_clients)) return perform(std::move(work));
  catch_fault("Queued work", nullptr, [&] {
    if (task != nullptr) skip(*task, id());
    if (completed_ >= aborted_until_) fault("It did not run, as its stream had stopped at an earlier fault.");
  });
}

// Takes the work by value, so that what it kept alive is released before anyone learns that it ended.
void Stream::perform(Work work) {
  if (const auto* task = std::get_if<Task>(&work)) {
    perform(*task);
  } else if (const auto* stored = std::get_if<std::shared_ptr<const StoredTask>>(&work)) {
    perform(*(*stored)->current());
  } else if (const auto* host = std::get_if<HostCallback>(&work)) {
    activity_ = host->activity;
    catch_fault(host->name, host->call.get(), [&] {
      if (host->after) notify(&Observer::reached, *host->after);
      host->body();
    });
    reset_float_mode();
  } else if (const auto* mark = std::get_if<Mark>(&work)) {
    catch_fault("A wait", nullptr, [&] { await(*mark); });
  } else {
    *std::get<Stamp>(work) = Clock::now();
  }
}

void Stream::perform(const Task& task) {
  activity_.store(activity_of(task), std::memory_order_relaxed);
  catch_fault(name_of(task), task.call.get(), [&] { execute(task, id()); });
}

void Stream::await(const Mark& mark) {
  const auto set_leader = [&](std::shared_ptr<const Stream> leader) {
    const std::lock_guard lock(mutex_);
    leader_.swap(leader);
  };
  set_leader(mark.stream);
  mark.stream->wait_for(mark.position);
  set_leader(nullptr);
  faults().pass_on({mark.stream->id(), mark.position}, running());
}

void Stream::catch_fault(std::string_view culprit, const Call* call, FunctionRef<void()> body) {
  std::exception_ptr fault;
  try {
    return body();
  } catch (const std::exception& cause) {
    fault = std::current_exception();
    if (call != nullptr) notify(&Observer::faulted, *call, cause);
  } catch (...) {
    fault = std::current_exception();
  }
  // After the handler, so that this thread keeps no share of it: TSan cannot see libstdc++'s count of those.
  faults().add(running(), culprit, std::move(fault));
  failed_at_ = running().position;
}

// Wakes sleepers only when one of them can go on. The others then name their positions again.
void Stream::publish(uint64_t position) {
  completed_ = position;
  if (position < first_awaited_) return;
  {
    const std::lock_guard lock(mutex_);
    first_awaited_ = kNever;
  }
  progressed_.notify_all();
}

}  // namespace foothill::runtime
