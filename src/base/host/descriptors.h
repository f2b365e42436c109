// File descriptors that a forked child does not keep.
#pragma once

#include <unistd.h>

#include <mutex>
#include <set>

#include "base/function_ref.h"

namespace foothill {

// For per_process.
class Descriptors {
 public:
  // Passes on a negative result, with its errno.
  int add(FunctionRef<int()> create) {
    const std::lock_guard lock(mutex_);
    const int descriptor = create();
    if (descriptor >= 0) open_.insert(descriptor);
    return descriptor;
  }

  void remove(int descriptor) {
    const std::lock_guard lock(mutex_);
    if (open_.erase(descriptor) != 0) close(descriptor);
  }

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }
  void release_in_child() {
    for (const int descriptor : open_) close(descriptor);
  }

 private:
  std::mutex mutex_;
  std::set<int> open_;
};

}  // namespace foothill
