#include "observe/trace_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace foothill::observe {
namespace {

// Each writer holds a shared lock, so whoever gets the exclusive one is the first.
bool join(int descriptor) {
  constexpr std::string_view kOpening = "[\n";
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 &&
      (ftruncate(descriptor, 0) != 0 || write(descriptor, kOpening.data(), kOpening.size()) < 0)) {
    return false;
  }
  return flock(descriptor, LOCK_SH) == 0;
}

}  // namespace

TraceFile::TraceFile(std::string path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (descriptor_ >= 0 && join(descriptor_)) return;
  const char* cause = std::strerror(errno);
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
