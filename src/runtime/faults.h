// Failures of queued work, kept until a caller that waits can be told.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace foothill::runtime {

struct Fault {
  uint64_t stream;
  uint64_t position;
  std::string_view culprit;  // of static lifetime
  std::exception_ptr cause;
};

class Faults {
 public:
  // Each stream has room set aside for a fault, which may be that the host has no memory left.
  void add_stream();
  void remove_stream();

  // Keeps only a stream's first fault, as later ones mostly follow from it.
  void add(Fault fault);

  // Throws and forgets the oldest fault that is `relevant`, if there is one.
  void report(FunctionRef<bool(const Fault&)> relevant);
  void report_any();

 private:
  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::vector<Fault> pending_;
  size_t streams_ = 0;
};

}  // namespace foothill::runtime
