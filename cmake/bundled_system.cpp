// What the bundled libraries see of the system. Their copies call these in place of the C library's
// functions.
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace {

thread_local int last_listener = -1;
thread_local void (*before_poll)() = nullptr;

}  // namespace

extern "C" {

// A variable such as UCC_CLS or ONEDNN_DEFAULT_FPMATH_MODE is meant for the program's own copy of the
// library. Ours see only those that begin with FOOTHILL_.
char* foothill_getenv(const char* name) noexcept {
  constexpr std::string_view kPrefix = "FOOTHILL_";
  if (std::string_view(name).starts_with(kPrefix)) return std::getenv(name);
  std::array<char, 256> own{};
  std::snprintf(own.data(), own.size(), "FOOTHILL_%s", name);
  return std::getenv(own.data());
}

int foothill_listen(int socket, int backlog) noexcept { return listen(last_listener = socket, backlog); }

// The socket on which a bundled library has begun to listen, on this thread, since the last call; or -1.
int foothill_take_listener() noexcept { return std::exchange(last_listener, -1); }

// UCX waits for a peer by polling without rest. This gives the calling thread a place to pause.
void foothill_call_before_polls(void (*pause)()) noexcept { before_poll = pause; }

int foothill_epoll_wait(int set, epoll_event* events, int count, int timeout) {
  if (before_poll != nullptr) before_poll();
  return epoll_wait(set, events, count, timeout);
}
}
