// The state of an external event: a flag that streams set, clear and wait for as they run. Unlike a mark, it
// lets a graph wait for a record that is made after the replay was queued.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/error.h"

namespace foothill::runtime {

class Signal {
 public:
  static constexpr std::chrono::minutes kPatience{2};

  void set(bool value) {
    const std::lock_guard lock(mutex_);
    set_ = value;
    changed_.notify_all();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, kPatience, [&] { return set_; })) give_up();
  }

  [[noreturn]] static void give_up() {
    fail(Status::wait_timed_out,
         "An external event was not recorded within {} minutes. A graph that waits for one needs a record, "
         "as its update makes, for each replay.",
         kPatience.count());
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool set_ = false;
};

}  // namespace foothill::runtime
