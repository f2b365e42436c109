// Lets the user end a process whose own kernel never does. Python acts on Ctrl-C only between calls, and a
// wait never fails.
#pragma once

#include <chrono>
#include <string_view>

namespace foothill::runtime {

// For as long as one of the user's kernels runs.
class KernelWatch {
 public:
  explicit KernelWatch(std::string_view kernel);
  KernelWatch(const KernelWatch&) = delete;
  ~KernelWatch();

  // For a host thread that waits. Once a kernel has run long, and until it ends, the program's handler gets
  // one more SIGINT, and the next ends the process.
  static void review();

 private:
  std::string_view kernel_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace foothill::runtime
