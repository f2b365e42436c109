// How long queued work will take. A CPU may need hours for what a client queues in a second, and nothing can
// interrupt a wait for it, so the client is kept within kMaxBacklog of its streams.
#pragma once

#include <chrono>

#include "device/task.h"

namespace foothill::runtime {

using Duration = std::chrono::nanoseconds;

inline constexpr Duration kMaxBacklog = std::chrono::seconds(1);
// These amounts count as a whole backlog too, which bounds the memory that queued work holds.
inline constexpr int64_t kMaxQueuedTasks = 16384;
inline constexpr int64_t kMaxQueuedHostBytes = int64_t{256} << 20;

// A task is expected to take as long as the last one of its name and size did, and a new kind to be slow.
class Cost {
 public:
  // Of an entry that does no work.
  Cost() = default;
  explicit Cost(const Compute& compute);
  explicit Cost(const Task& task);

  // Its share of a backlog; never more than a whole one.
  Duration weight() const { return weight_; }
  double elements() const { return elements_; }

  void learn(Duration taken) const;

 private:
  Cost(std::string_view name, double elements);

  uint64_t key_ = 0;
  double elements_ = 0;
  Duration weight_ = kMaxBacklog / kMaxQueuedTasks;
};

}  // namespace foothill::runtime
