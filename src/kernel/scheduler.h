// Runs a launch's blocks one at a time and in a fixed order, so that atomics give the same bits in every run.
// A block that waits for another keeps its stack, and a new fiber goes on with the next blocks.
#pragma once

#include <deque>
#include <memory>

#include "base/function_ref.h"
#include "device/kernel_launch.h"

namespace foothill::kernel {

class SerialScheduler {
 public:
  // As on the chip, at most `cores` blocks are under way at once.
  SerialScheduler(int64_t blocks, int64_t cores);
  ~SerialScheduler();

  // Calls `work` on this stack and on each fiber that it starts. `work` runs blocks until `next_block` has
  // none.
  void run(FunctionRef<void()> work);
  // Negative when all have started, or one has faulted.
  int64_t next_block();

  // For a block that has polled in vain: lets the others run, on this thread. Faults if none has moved for a
  // long time.
  void yield(Origin line);
  void note_progress() { stalls_ = 0; }
  // Waits until every block has called this.
  void barrier(Origin line);

 private:
  struct Fiber;

  Fiber& start_fiber();
  void work_and_leave();
  void switch_to(Fiber& next);

  const int64_t blocks_;
  const int64_t cores_;
  const FunctionRef<void()>* work_ = nullptr;
  int64_t started_ = 0;
  int64_t stalls_ = 0;
  int64_t arrivals_ = 0;
  std::vector<std::unique_ptr<Fiber>> fibers_;  // the first is on the caller's stack
  Fiber* running_ = nullptr;
  std::deque<Fiber*> waiting_;
  std::exception_ptr failure_;
};

}  // namespace foothill::kernel
