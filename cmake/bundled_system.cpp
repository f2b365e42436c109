// What the bundled libraries see of the system. Their copies call these in place of the C library's
// functions.
#include <sys/socket.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace {

thread_local int last_listener = -1;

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
}
