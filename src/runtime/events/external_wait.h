// Waits that a stream makes for something which may be queued only later. They let a graph wait for a record
// that is made after its replay was queued.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "runtime/stream.h"

namespace foothill::runtime {

// They fail after two minutes, or after this if it is less and not 0.
void limit_external_waits(std::chrono::seconds limit);

// What streams wait on, and what a stream changes to release them. Both are for a host call's body.
class Gate {
 public:
  void change(FunctionRef<void()> body);
  // Holds the stream until `is_open`, which is asked under the lock of `change`.
  void wait(FunctionRef<bool()> is_open);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
};

// The state of an external event: a flag that streams set, clear and wait for as they run.
class Signal {
 public:
  void set(bool value);
  void wait();

 private:
  Gate gate_;
  std::optional<QueuePosition> set_at_;
};

}  // namespace foothill::runtime
