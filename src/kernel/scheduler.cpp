#include "kernel/scheduler.h"

#include "base/host/threads.h"

namespace foothill::kernel {
namespace {

constexpr int kNobody = -1;
// A poll that hands over to another thread counts as many, so that either kind of deadlock is soon reported.
constexpr int64_t kMaxStalls = int64_t{1} << 24;
constexpr int64_t kStallsPerHandOver = 1024;

}  // namespace

void SerialScheduler::run(FunctionRef<void()> work) {
  work_ = &work;
  work_and_leave(work);
  await_turn(kNobody);
  for (std::thread& thread : threads_) thread.join();
  if (failure_) std::rethrow_exception(failure_);
}

int64_t SerialScheduler::next_block() {
  note_progress();
  return failure_ || started_ == blocks_ ? -1 : started_++;
}

void SerialScheduler::work_and_leave(FunctionRef<void()> work) {
  try {
    work();
  } catch (...) {
    if (!failure_) failure_ = std::current_exception();
  }
  if (waiting_.empty()) return hand_over(kNobody);
  const int next = waiting_.front();
  waiting_.pop_front();
  hand_over(next);
}

void SerialScheduler::yield(Origin line) {
  const auto under_way = std::ssize(waiting_) + 1;
  stalls_ += under_way == 1 ? 1 : kStallsPerHandOver;
  if (stalls_ > kMaxStalls) {
    throw KernelFault(
        KernelFault::Kind::deadlock, line,
        started_ == blocks_
            ? "Every block that is left waits for something that none of them does."
            : text("All {} cores wait, so the other {} blocks can never start.", cores_, blocks_ - started_));
  }
  const int self = turn_;
  waiting_.push_back(self);
  int next = 0;
  if (started_ < blocks_ && under_way < cores_) {
    next = static_cast<int>(threads_.size()) + 1;
    try {
      threads_.reserve(next);
      threads_.push_back(start_thread([this, next] {
        await_turn(next);
        work_and_leave(*work_);
      }));
    } catch (const std::exception& error) {
      waiting_.pop_back();
      fail(Status::out_of_memory, "The host refused a thread for a block that waits: {}.", error.what());
    }
  } else {
    next = waiting_.front();
    waiting_.pop_front();
  }
  if (next == self) return;
  hand_over(next);
  await_turn(self);
  if (failure_) std::rethrow_exception(failure_);
}

void SerialScheduler::barrier(Origin line) {
  note_progress();
  for (const int64_t all = round_up(++arrivals_, blocks_); arrivals_ < all;) yield(line);
}

void SerialScheduler::hand_over(int worker) {
  const std::lock_guard lock(mutex_);
  turn_ = worker;
  turn_changed_.notify_all();
}

void SerialScheduler::await_turn(int worker) {
  std::unique_lock lock(mutex_);
  turn_changed_.wait(lock, [&] { return turn_ == worker; });
}

}  // namespace foothill::kernel
