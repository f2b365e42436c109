#include "runtime/stream.h"

#include <pthread.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "device/backend.h"
#include "device/client_activity.h"
#include "runtime/execute.h"
#include "runtime/interrupts.h"

namespace foothill::runtime {
namespace {

// Work that ends within this is waited for without a futex call.
constexpr std::chrono::microseconds kShortWait{40};

std::atomic<uint64_t> next_stream_id = 0;
std::atomic<uint64_t> next_moment = 0;
thread_local const Stream* served_by_this_thread = nullptr;

// Yields rather than spins: the thread that it waits for may need this very core.
template <class Condition>
bool linger_until(const Condition& holds, std::chrono::microseconds longest) {
  if (holds()) return true;
  const Clock::time_point end = Clock::now() + longest;
  do {
    std::this_thread::yield();
    if (holds()) return true;
  } while (Clock::now() < end);
  return false;
}

template <class Body>
std::thread start_thread(Body body) {
  try {
    return std::thread(body);
  } catch (const std::system_error& error) {
    fail(Status::out_of_memory, "The host refused to start a stream's thread: {}.", error.what());
  }
}

}  // namespace

Stream::Stream(Device& device) : device_(device), id_(next_stream_id++) { device_.faults().add_stream(); }

Stream::~Stream() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  join_thread();
  device_.faults().remove_stream();
}

void Stream::close() {
  refuse_if_captured("destroy");
  wait_for(tail());  // first, as its host functions may queue more
  {
    const std::scoped_lock lock(diversion_mutex_, mutex_);
    refuse_if_captured("destroy");
    refuse_if_closed();
    closed_ = true;
  }
  join_thread();
  notify(&Observer::synchronized, id());
}

void Stream::refuse_if_closed() const {
  if (closed_) reject("Another thread destroyed the stream during this call.");
}

void Stream::join_thread() {
  work_arrived_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Stream::submit(Task task) {
  if (const auto receiver = diversion()) {
    task.replayed = true;
    return receiver->take(*this, std::move(task));
  }
  notify(&Observer::submitted, id(), task);
  if (!is_tiny(task) || !run_if_idle(task)) enqueue(std::move(task));
}

void Stream::submit(std::shared_ptr<const StoredTask> task) {
  for (Observer* observer : observers()) observer->submitted(id(), *task->current());
  enqueue(std::move(task));
}

bool Stream::run_if_idle(const Task& task) {
  if (diverted_ || !reached(tail())) return false;
  // Holding the lock keeps later work behind this task.
  const std::lock_guard lock(mutex_);
  if (!reached(tail())) return false;
  const uint64_t position = tail() + 1;
  catch_fault(name_of(task), position, [&] { execute(task, id()); });
  completed_.store(position, std::memory_order_release);
  submitted_.store(position, std::memory_order_release);
  return true;
}

void Stream::call(HostCall host_call) {
  if (const auto receiver = diversion()) return receiver->take(*this, std::move(host_call));
  host_call.after = observed_moment();
  enqueue(std::move(host_call));
}

void Stream::divert(std::shared_ptr<Diversion> diversion) {
  const std::lock_guard lock(diversion_mutex_);
  refuse_if_closed();
  refuse_if_captured("start another capture or update on");
  diversion_ = std::move(diversion);
  diverted_ = true;
}

bool Stream::end_diversion(const Diversion& diversion) {
  const std::lock_guard lock(diversion_mutex_);
  if (diversion_.get() != &diversion) return false;
  diversion_.reset();
  diverted_ = false;
  return true;
}

std::shared_ptr<Diversion> Stream::diversion() const {
  if (!diverted_) return nullptr;
  const std::lock_guard lock(diversion_mutex_);
  return diversion_;
}

// A card answers so for a synchronisation: github.com/vllm-project/vllm-ascend/issues/2473.
void Stream::refuse_if_captured(std::string_view action) const {
  if (diverted_) fail(Status::stream_captured, "Cannot {} a stream whose work is being captured.", action);
}

Mark Stream::mark(bool timed) {
  Mark mark{.stream = shared_from_this(), .position = tail(), .moment = observed_moment()};
  if (!timed) return mark;
  const bool idle = reached(mark.position);
  const Stamp stamp = std::make_shared<Clock::time_point>(Clock::now());
  if (!idle) mark.position = enqueue(stamp);
  mark.time = stamp;
  return mark;
}

void Stream::follow(Mark mark) {
  if (mark.moment) notify(&Observer::awaited, id(), *mark.moment);
  if (mark.stream.get() != this && !mark.stream->reached(mark.position)) enqueue(std::move(mark));
}

bool Stream::wait_for(uint64_t position, Deadline deadline) {
  if (served_by_this_thread == nullptr) ClientActivity::waits();
  if (linger_until([&] { return reached(position); }, kShortWait)) return true;
  if (is_served_by_this_thread()) reject("A host function cannot wait for the stream that runs it.");
  std::unique_lock lock(mutex_);
  const auto arrived = [&] {
    first_awaited_ = std::min(first_awaited_.load(), position);
    return reached(position);
  };
  if (deadline) return progressed_.wait_until(lock, *deadline, arrived);
  progressed_.wait(lock, arrived);
  return true;
}

void Stream::report_fault(uint64_t position) {
  device_.faults().report(
      [&](const Fault& fault) { return fault.stream == id_ && fault.position <= position; });
}

bool Stream::finish(Deadline deadline) {
  if (!wait_for(tail(), deadline)) return false;
  notify(&Observer::synchronized, id());
  return true;
}

void Stream::synchronize(Deadline deadline) {
  refuse_if_captured("synchronise");
  const uint64_t position = tail();
  if (!finish(deadline)) fail(Status::wait_timed_out, "The stream did not finish in time.");
  report_fault(position);
}

bool Stream::is_served_by_this_thread() const { return served_by_this_thread == this; }

bool Stream::any_is_served_by_this_thread() { return served_by_this_thread != nullptr; }

std::shared_ptr<const Moment> Stream::observed_moment() const {
  if (observers().empty()) return nullptr;
  const auto moment = std::make_shared<Moment>(next_moment++, id());
  notify(&Observer::recorded, *moment);
  return moment;
}

uint64_t Stream::enqueue(Entry&& entry) {
  const uint64_t done = completed_;
  if (tail() >= done + kDepth && served_by_this_thread == nullptr) wait_for_room(*this, done + kDepth / 2);

  ClientActivity::issues();
  std::unique_lock lock(mutex_);
  refuse_if_closed();
  if (!thread_.joinable()) thread_ = start_thread([this] { serve(); });
  queue_.push_back(std::move(entry));
  const uint64_t position = tail() + 1;
  submitted_.store(position, std::memory_order_release);
  const bool wake = std::exchange(asleep_, false);
  lock.unlock();
  if (wake) work_arrived_.notify_one();
  return position;
}

void Stream::serve() {
  pthread_setname_np(pthread_self(), "foothill-stream");
  served_by_this_thread = this;
  bool working = false;
  const auto set_working = [&](bool now) {
    if (std::exchange(working, now) != now) now ? device_.meter().start_work() : device_.meter().stop_work();
  };
  for (std::vector<Entry> batch; take_batch(batch); batch.clear()) {
    uint64_t position = completed_;
    for (std::span<Entry> rest = batch; !rest.empty();) {
      set_working(std::holds_alternative<Task>(rest.front()) ||
                  std::holds_alternative<std::shared_ptr<const StoredTask>>(rest.front()));
      const size_t count = perform_next(rest, position + 1);
      rest = rest.subspan(count);
      publish(position += count);
    }
    set_working(false);
  }
}

bool Stream::take_batch(std::vector<Entry>& batch) {
  linger_until([&] { return !reached(tail()); }, ClientActivity::kLongestPause);
  std::unique_lock lock(mutex_);
  while (queue_.empty() && !closed_) {
    asleep_ = true;
    work_arrived_.wait(lock);
  }
  batch.swap(queue_);
  return !batch.empty();
}

// Elementwise tasks that wait side by side go to the back end together. Returns how many entries ended.
size_t Stream::perform_next(std::span<Entry> waiting, uint64_t position) {
  const auto end = std::ranges::find_if_not(waiting, [](const Entry& entry) {
    const auto* task = std::get_if<Task>(&entry);
    return task != nullptr && may_join_neighbours(*task);
  });
  const std::span<Entry> joined(waiting.begin(), end);
  if (joined.size() < 2) {
    perform(std::move(waiting.front()), position);
    return 1;
  }
  catch_fault(name_of(std::get<Task>(joined.front())), position, [&] {
    std::vector<const Launch*> maps;
    for (const Entry& entry : joined) {
      for (const Launch& map : std::get<Compute>(std::get<Task>(entry).work).launches) maps.push_back(&map);
    }
    backend().run_maps(maps);
  });
  for (Entry& entry : joined) entry = Task{};
  return joined.size();
}

// Takes the entry by value, so that what it kept alive is released before anyone learns that it ended.
void Stream::perform(Entry entry, uint64_t position) {
  if (const auto* task = std::get_if<Task>(&entry)) {
    catch_fault(name_of(*task), position, [&] { execute(*task, id()); });
  } else if (const auto* stored = std::get_if<std::shared_ptr<const StoredTask>>(&entry)) {
    const std::shared_ptr<const Task> latest = (*stored)->current();
    catch_fault(name_of(*latest), position, [&] { execute(*latest, id()); });
  } else if (const auto* host = std::get_if<HostCall>(&entry)) {
    catch_fault(host->name, position, [&] {
      if (host->after) notify(&Observer::reached, *host->after);
      host->body();
    });
  } else if (const auto* mark = std::get_if<Mark>(&entry)) {
    mark->stream->wait_for(mark->position);
  } else {
    *std::get<Stamp>(entry) = Clock::now();
  }
}

void Stream::catch_fault(std::string_view culprit, uint64_t position, FunctionRef<void()> body) {
  try {
    body();
  } catch (...) {
    device_.faults().add(
        {.stream = id_, .position = position, .culprit = culprit, .cause = std::current_exception()});
  }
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
