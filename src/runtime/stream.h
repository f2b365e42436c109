// An ordered queue of work on one device.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <limits>
#include <mutex>
#include <optional>
#include <thread>

#include "device/observer.h"
#include "runtime/device.h"
#include "runtime/stored_task.h"

namespace foothill::runtime {

class Stream;

// None means no limit.
using Deadline = std::optional<Clock::time_point>;

// A place in a stream's order: it is reached when everything queued before it has ended.
struct Mark {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
  std::shared_ptr<const Clock::time_point> time;  // of a timed mark; valid once it is reached
  std::shared_ptr<const Moment> moment;           // null if nobody observes
};

struct HostCall {
  std::function<void()> body;
  std::string_view name = "A host function";  // what a fault is blamed on; of static lifetime
  std::shared_ptr<const Moment> after;        // set by the stream
};

// Receives a stream's work in its stead, while a graph is captured or updated.
class Diversion {
 public:
  virtual ~Diversion() = default;
  virtual void take(Stream& stream, Task task) = 0;
  virtual void take(Stream& stream, HostCall call) = 0;
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  static constexpr std::string_view kNoun = "stream";
  // A caller that gets this far ahead waits, which bounds the memory that a loop with no wait can take.
  static constexpr uint64_t kDepth = 16384;

  explicit Stream(Device& device);
  ~Stream();

  Device& device() const { return device_; }
  StreamId id() const { return {.number = id_, .device = device_.id()}; }

  // Lets queued work end, and refuses any more. After this, any thread may drop the last reference.
  void close();

  // Queues the task, or runs a tiny one at once if the stream is idle. Never reports a task's fault.
  void submit(Task task);
  void submit(std::shared_ptr<const StoredTask> task);
  // Runs a task of any size on this thread, if the stream is idle. Observers hear of no submission.
  bool run_if_idle(const Task& task);
  // Always runs on the stream's own thread, where it may block.
  void call(HostCall host_call);

  // Fails if the stream is diverted already.
  void divert(std::shared_ptr<Diversion> diversion);
  // False if the stream is not diverted to it, as when another thread was first.
  bool end_diversion(const Diversion& diversion);
  std::shared_ptr<Diversion> diversion() const;
  // `action` completes "Cannot ... a stream".
  void refuse_if_captured(std::string_view action) const;

  Mark mark(bool timed = false);
  // Holds later work back until the mark is reached.
  void follow(Mark mark);

  uint64_t tail() const { return submitted_; }
  bool reached(uint64_t position) const { return completed_ >= position; }
  // False if the deadline passes first. Reports no fault.
  bool wait_for(uint64_t position, Deadline deadline = {});
  // Throws and clears the first fault since the last report, if it lies before `position`.
  void report_fault(uint64_t position);

  // Waits for all that is queued, on behalf of a caller who may then rely on it. Reports no fault.
  bool finish(Deadline deadline = {});
  // Waits for all that is queued, then throws and clears the first fault since the last report.
  void synchronize(Deadline deadline = {});

  bool is_served_by_this_thread() const;
  // True inside a host function.
  static bool any_is_served_by_this_thread();

  // The client's wish for overflow detection, which it reads back.
  std::atomic<bool> overflow_switch = false;

 private:
  using Stamp = std::shared_ptr<Clock::time_point>;
  using Entry = std::variant<Task, std::shared_ptr<const StoredTask>, HostCall, Stamp, Mark>;
  static constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();

  std::shared_ptr<const Moment> observed_moment() const;
  void refuse_if_closed() const;
  uint64_t enqueue(Entry&& entry);
  void join_thread();
  void serve();
  bool take_batch(std::vector<Entry>& batch);
  size_t perform_next(std::span<Entry> waiting, uint64_t position);
  void perform(Entry entry, uint64_t position);
  void catch_fault(std::string_view culprit, uint64_t position, FunctionRef<void()> body);
  void publish(uint64_t position);

  Device& device_;
  const uint64_t id_;

  mutable std::mutex diversion_mutex_;
  std::shared_ptr<Diversion> diversion_;
  std::atomic<bool> diverted_ = false;

  std::mutex mutex_;
  std::vector<Entry> queue_;
  std::atomic<uint64_t> submitted_ = 0;  // written under the mutex
  bool asleep_ = false;
  bool closed_ = false;  // written under both mutexes
  std::condition_variable work_arrived_;
  std::condition_variable progressed_;
  std::thread thread_;

  alignas(64) std::atomic<uint64_t> completed_ = 0;
  std::atomic<uint64_t> first_awaited_ = kNever;
};

}  // namespace foothill::runtime
