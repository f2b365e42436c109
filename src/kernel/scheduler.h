// Runs a launch's blocks one at a time and in a fixed order, so that atomics give the same bits in every run.
// A block that waits for another keeps its thread, and a new thread goes on with the next blocks.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/function_ref.h"
#include "device/kernel_launch.h"

namespace foothill::kernel {

class SerialScheduler {
 public:
  // As on the chip, at most `cores` blocks are under way at once.
  SerialScheduler(int64_t blocks, int cores) : blocks_(blocks), cores_(cores) {}

  // Calls `work` on this thread and on any that it starts. `work` runs blocks until `next_block` has none.
  void run(FunctionRef<void()> work);
  // Negative when all have started, or one has faulted.
  int64_t next_block();

  // For a block that has polled in vain: lets the others run. Faults if none has moved for a long time.
  void yield(Origin line);
  void note_progress() { stalls_ = 0; }
  // Waits until every block has called this.
  void barrier(Origin line);

 private:
  void work_and_leave(FunctionRef<void()> work);
  void hand_over(int worker);
  void await_turn(int worker);

  const int64_t blocks_;
  const int cores_;

  // Only the worker whose turn it is touches these.
  const FunctionRef<void()>* work_ = nullptr;
  int64_t started_ = 0;
  int64_t stalls_ = 0;
  int64_t arrivals_ = 0;
  std::deque<int> waiting_;
  std::vector<std::thread> threads_;
  std::exception_ptr failure_;

  std::mutex mutex_;
  std::condition_variable turn_changed_;
  int turn_ = 0;  // the caller's thread is worker 0
};

}  // namespace foothill::kernel
