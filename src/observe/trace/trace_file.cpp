#include "observe/trace/trace_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace foothill::observe {
namespace {

constexpr std::string_view kOpening = "[\n";

// Recognizes Foothill's traces by their start: empty, without events, or with a first event whose members are
// in our order.
bool holds_only_a_trace(int descriptor) {
  std::array<char, 32> buffer{};
  const ssize_t size = pread(descriptor, buffer.data(), buffer.size(), 0);
  const std::string_view start(buffer.data(), std::max<ssize_t>(size, 0));
  if (size == 0 || start == kOpening || start == "[]\n") return true;
  return size == buffer.size() && start.starts_with("[\n{\"ph\":\"") &&
         start.substr(10).starts_with("\",\"pid\":");
}

// Each writer holds a shared lock, so whoever gets the exclusive one is the first. Gives the cause of a
// failure.
const char* join(int descriptor) {
  if (descriptor < 0) return std::strerror(errno);
  if (!holds_only_a_trace(descriptor)) return "It holds something other than a trace, which would be lost";
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 &&
      (ftruncate(descriptor, 0) != 0 || write(descriptor, kOpening.data(), kOpening.size()) < 0)) {
    return std::strerror(errno);
  }
  return flock(descriptor, LOCK_SH) == 0 ? nullptr : std::strerror(errno);
}

}  // namespace

TraceFile::TraceFile(std::string path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  const char* cause = join(descriptor_);
  if (cause == nullptr) return;
  if (descriptor_ >= 0) close(descriptor_);
  fail(Status::invalid_argument, "FOOTHILL_TRACE is '{}', but must be a file that can be written: {}.", path_,
       cause);
}

void TraceFile::append(std::string_view lines) {
  if (broken_) return;
  const ssize_t written = write(descriptor_, lines.data(), lines.size());
  if (written == lines.size()) return;
  const char* cause = written < 0 ? std::strerror(errno) : "There is no room for more";
  if (written > 0) std::ignore = ftruncate(descriptor_, lseek(descriptor_, 0, SEEK_CUR) - written);
  if (broken_.exchange(true)) return;
  std::fprintf(stderr, "foothill: cannot write the trace %s: %s. It ends here, and the program goes on.\n",
               path_.c_str(), cause);
}

}  // namespace foothill::observe
