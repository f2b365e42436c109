// With TASK_QUEUE_ENABLE=1, torch_npu plans operators on one thread and launches them on another. A stream
// holds back only the second thread, so the first is held back here.
#pragma once

#include <thread>

#include "runtime/cost.h"

namespace foothill::abi {

// An executor's place among those that wait to be launched.
class QueueTicket {
 public:
  // If too much is waiting, takes about as long as the work will. No longer: the launches may never come.
  explicit QueueTicket(const Compute& planned);

  void note_launch() const;

 private:
  std::thread::id planner_;
  int64_t planned_until_ = 0;
};

}  // namespace foothill::abi
