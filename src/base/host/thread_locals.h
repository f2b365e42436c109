// For a thread that has just started.
#pragma once

#include <exception>

namespace foothill {

// glibc allocates a loaded library's thread-local data at its first use, and aborts if it cannot. Without
// this, that use may be the throw which reports that memory has run out.
inline void allocate_thread_locals() noexcept {
  [[maybe_unused]] thread_local volatile int ours = 0;
  ours = std::uncaught_exceptions();
}

}  // namespace foothill
