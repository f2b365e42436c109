// The file that FOOTHILL_TRACE names: a JSON array in the Trace Event Format, with one event on each line.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

namespace foothill::observe {

// Any number of processes append to it. Nothing is buffered, so what was written survives a crash; Perfetto
// needs no closing bracket. python/foothill/trace.py follows the same rules, and adds one.
class TraceFile {
 public:
  // Starts the file afresh, unless another process has it open. Fails if it cannot be written, or holds
  // anything but a trace.
  explicit TraceFile(std::string path);

  // Writes all of the lines or none. The first failure is printed, and ends the trace.
  void append(std::string_view lines);

 private:
  std::string path_;
  int descriptor_;
  std::atomic<bool> broken_ = false;
};

}  // namespace foothill::observe
