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
#include "runtime/cost.h"
#include "runtime/device.h"
#include "runtime/execute.h"
#include "runtime/faults.h"
#include "runtime/graph/stored_task.h"

namespace foothill::runtime {

class Stream;

// None means no limit.
using Deadline = std::optional<Clock::time_point>;

// A place in a stream's order: it is reached when everything queued before it has ended.
struct Mark {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
  std::shared_ptr<const Clock::time_point> time;  // of a timed mark; valid once it is reached
  std::shared_ptr<const EventRecord> moment;      // null if nobody observes
};

struct HostCallback {
  std::function<void()> body;
  std::string_view name = "A host function";  // what a fault is blamed on; of static lifetime
  Activity activity = Activity::host_function;
  bool is_clients = false;  // a stream that has stopped skips it
  // Both are set by the stream, if anyone observes.
  std::shared_ptr<const EventRecord> after;
  std::shared_ptr<const Call> call;
};

// Receives a stream's work in place of its queue, while a graph is captured or updated.
class CaptureSink {
 public:
  virtual ~CaptureSink() = default;
  virtual void take(Stream& stream, Task task) = 0;
  virtual void take(Stream& stream, HostCallback call) = 0;
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  static constexpr std::string_view kNoun = "stream";

  // Queues a run of work, such as a graph's replay, without back-pressure in between: it may contain a wait
  // that the caller releases only afterwards.
  class Burst {
   public:
    Burst(Stream& stream, size_t entries);
    Burst(const Burst&) = delete;
    ~Burst();
  };

  explicit Stream(Device& device);
  ~Stream();

  Device& device() const { return device_; }
  StreamId id() const { return {.number = id_, .device = device_.id()}; }

  // Lets queued work end, and refuses any more. After this, any thread may drop the last reference.
  void close();

  // Queues the task, or runs a tiny one at once if the stream is idle. Never reports a task's fault. Whatever
  // queues work first holds back a caller that is too far ahead (cost.h).
  void submit(Task task);
  void submit(std::shared_ptr<const StoredTask> task);
  // Runs a task of any size on this thread, if the stream is idle. Observers hear of no submission.
  bool run_if_idle(const Task& task);
  // Always runs on the stream's own thread, where it may block.
  void call(HostCallback host_call);

  // Fails if the stream is being captured already.
  void begin_capture(std::shared_ptr<CaptureSink> capture_sink);
  // False if the stream's work does not go to this sink, as when another thread ended the capture first.
  bool end_capture(const CaptureSink& capture_sink);
  std::shared_ptr<CaptureSink> capture_sink() const;
  // `action` completes "Cannot ... a stream".
  void refuse_if_captured(std::string_view action) const;

  Mark mark(bool timed = false);
  // Holds later work back until the mark is reached.
  void follow(Mark mark);

  uint64_t tail() const { return submitted_; }
  bool reached(uint64_t position) const { return completed_ >= position; }
  // False if the deadline passes first. Reports no fault.
  bool wait_for(uint64_t position, Deadline deadline = {});
  // Throws and clears the first fault up to `position`, or in other streams' work that this one waited for.
  void report_fault(uint64_t position);

  // Whether all that is queued has ended, on which the caller may then rely. Never waits.
  bool query();
  // Waits for all that is queued, on behalf of a caller who may then rely on it. Reports no fault.
  bool finish(Deadline deadline = {});
  // Waits for all that is queued, then throws and clears the first fault since the last report.
  void synchronize(Deadline deadline = {});

  // While it waits for another stream, what that one is doing.
  Activity activity() const;
  bool is_held() const { return activity() > Activity::computing; }
  bool is_far_behind() const { return backlog() > kMaxBacklog / 2; }
  // Waits until all that is queued has ended, or the stream is held.
  void wait_while_running();

  // For a process that is exiting: what is queued now never runs, and an external wait among it ends.
  void drop_queued_work() { dropped_until_ = tail(); }
  // What is queued now is skipped, and its waits end.
  void abort_queued_work() { aborted_until_ = tail(); }
  // These two are for the stream's own thread.
  QueuePosition running() const { return {id(), completed_ + 1}; }
  bool is_abandoning() const { return completed_ < std::max(dropped_until_.load(), aborted_until_.load()); }

  // Null except inside a host function or a kernel that was queued.
  static Stream* served_by_this_thread();
  bool is_served_by_this_thread() const { return served_by_this_thread() == this; }

  // The client's wish for overflow detection, which it reads back.
  std::atomic<bool> overflow_switch = false;
  // After a fault, work is then skipped until a wait has reported the fault.
  std::atomic<bool> stops_on_failure = false;
  CoreLimits core_limits;

 private:
  using Stamp = std::shared_ptr<Clock::time_point>;
  using Work = std::variant<Task, std::shared_ptr<const StoredTask>, HostCallback, Stamp, Mark>;
  struct Entry {
    Work work;
    Cost cost;
  };
  static constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();

  std::shared_ptr<const EventRecord> observed_record() const;
  void refuse_if_closed() const;
  Duration backlog() const { return Duration(backlog_); }
  void make_room(Duration weight);
  uint64_t enqueue(Work&& work, const Cost& cost = {});
  bool sleep_until(uint64_t position, Clock::time_point deadline);
  void join_thread();
  void serve();
  bool take_batch(std::vector<Entry>& batch);
  void settle(std::span<const Entry> ended, Duration taken);
  size_t perform_next(std::span<Entry> waiting);
  bool has_stopped() const;
  void pass_over(Work work);
  void perform(Work work);
  void perform(const Task& task);
  void await(const Mark& mark);
  void catch_fault(std::string_view culprit, const Call* call, FunctionRef<void()> body);
  void publish(uint64_t position);

  Device& device_;
  const uint64_t id_;

  mutable std::mutex capture_mutex_;
  std::shared_ptr<CaptureSink> capture_sink_;
  std::atomic<bool> captured_ = false;

  mutable std::mutex mutex_;
  std::vector<Entry> queue_;
  std::atomic<uint64_t> submitted_ = 0;  // written under the mutex
  bool asleep_ = false;
  bool closed_ = false;  // written under both mutexes
  std::condition_variable work_arrived_;
  std::condition_variable progressed_;
  std::thread thread_;
  std::shared_ptr<const Stream> leader_;  // the one that it is waiting for
  std::atomic<int64_t> backlog_ = 0;      // the weight of what is queued, in nanoseconds
  std::atomic<uint64_t> dropped_until_ = 0;
  std::atomic<uint64_t> aborted_until_ = 0;
  std::atomic<uint64_t> failed_at_ = 0;  // the position of its own latest fault

  alignas(64) std::atomic<uint64_t> completed_ = 0;
  std::atomic<uint64_t> first_awaited_ = kNever;
  std::atomic<Activity> activity_ = Activity::idle;
};

}  // namespace foothill::runtime
