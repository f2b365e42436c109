// Non-blocking TCP over IPv4.
#pragma once

#include <poll.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace foothill::comm {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNever = Clock::time_point::max();

struct Address {
  uint32_t host;  // in network order
  uint32_t port;

  bool is_loopback() const;
};

std::string describe(Address address);

// A forked child does not keep it open, or a data-loading worker would hide its parent's death.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  // On a port of the system's choice.
  static Socket listen(uint32_t host);
  // Nothing if nobody answers by the deadline.
  static std::optional<Socket> connect(Address address, Clock::time_point deadline);

  std::optional<Socket> accept() const;
  Address address() const;

  // How many bytes moved, perhaps none; or nothing once the other end is gone.
  std::optional<size_t> send(std::string_view bytes) const;
  std::optional<size_t> receive(std::span<char> bytes) const;

  pollfd watch(short events = POLLIN) const { return {.fd = descriptor_, .events = events, .revents = 0}; }

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  static Socket open();

  int descriptor_ = -1;
};

// Sleeps until one of them is ready or the deadline passes, or a signal arrives. True if one is ready.
bool await(std::span<pollfd> watched, Clock::time_point deadline);

}  // namespace foothill::comm
