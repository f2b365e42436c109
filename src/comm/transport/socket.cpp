#include "comm/transport/socket.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/host/descriptors.h"
#include "base/host/per_process.h"

namespace foothill::comm {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

[[noreturn]] void refused_by_system(std::string_view what) {
  fail(Status::rank_lost, "The host refused to {}: {}.", what, std::generic_category().message(errno));
}

sockaddr_in native(Address address) {
  return {.sin_family = AF_INET, .sin_port = htons(address.port), .sin_addr = {address.host}};
}

// A host that vanishes closes nothing, so the kernel probes it and gives up after about 10 seconds.
void tune(int descriptor) {
  constexpr std::array<std::array<int, 3>, 5> kOptions = {{{IPPROTO_TCP, TCP_NODELAY, 1},
                                                           {SOL_SOCKET, SO_KEEPALIVE, 1},
                                                           {IPPROTO_TCP, TCP_KEEPIDLE, 3},
                                                           {IPPROTO_TCP, TCP_KEEPINTVL, 1},
                                                           {IPPROTO_TCP, TCP_USER_TIMEOUT, 10'000}}};
  for (const auto& [level, name, value] : kOptions) setsockopt(descriptor, level, name, &value, sizeof value);
}

std::optional<size_t> moved(ssize_t result) {
  if (result > 0) return result;
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  return std::nullopt;
}

}  // namespace

bool Address::is_loopback() const { return ntohl(host) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET; }

std::string describe(Address address) {
  std::array<char, INET_ADDRSTRLEN> host{};
  inet_ntop(AF_INET, &address.host, host.data(), host.size());
  return text("{}:{}", host.data(), address.port);
}

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (descriptor_ >= 0) per_process<Descriptors>().remove(descriptor_);
}

Socket Socket::open() {
  const int descriptor =
      per_process<Descriptors>().add([] { return socket(AF_INET, SOCK_STREAM | kFlags, 0); });
  if (descriptor < 0) refused_by_system("open a socket");
  tune(descriptor);  // an accepted socket inherits this from its listener
  return Socket(descriptor);
}

Socket Socket::listen(uint32_t host) {
  Socket listener = open();
  const sockaddr_in place = native({.host = host, .port = 0});
  if (bind(listener.descriptor_, reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0 ||
      ::listen(listener.descriptor_, SOMAXCONN) != 0) {
    refused_by_system("listen on a port");
  }
  return listener;
}

std::optional<Socket> Socket::connect(Address address, Clock::time_point deadline) {
  Socket socket = open();
  const sockaddr_in place = native(address);
  const int result = ::connect(socket.descriptor_, reinterpret_cast<const sockaddr*>(&place), sizeof place);
  if (result != 0 && errno != EINPROGRESS) return std::nullopt;
  pollfd watched = socket.watch(POLLOUT);
  while (!await({&watched, 1}, deadline) && Clock::now() < deadline) {
  }
  if (watched.revents != POLLOUT) return std::nullopt;
  return socket;
}

std::optional<Socket> Socket::accept() const {
  const int accepted =
      per_process<Descriptors>().add([&] { return accept4(descriptor_, nullptr, nullptr, kFlags); });
  if (accepted >= 0) return Socket(accepted);
  if (errno == EMFILE || errno == ENFILE) refused_by_system("accept a connection");
  return std::nullopt;
}

Address Socket::address() const {
  sockaddr_in place{};
  socklen_t length = sizeof place;
  getsockname(descriptor_, reinterpret_cast<sockaddr*>(&place), &length);
  return {.host = place.sin_addr.s_addr, .port = ntohs(place.sin_port)};
}

std::optional<size_t> Socket::send(std::string_view bytes) const {
  return moved(::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

std::optional<size_t> Socket::receive(std::span<char> bytes) const {
  return moved(recv(descriptor_, bytes.data(), bytes.size(), 0));
}

bool await(std::span<pollfd> watched, Clock::time_point deadline) {
  const Clock::time_point now = Clock::now();
  const std::chrono::nanoseconds left = std::max(deadline, now) - now;
  const timespec limit{.tv_sec = left.count() / std::nano::den, .tv_nsec = left.count() % std::nano::den};
  return ppoll(watched.data(), watched.size(), &limit, nullptr) > 0;
}

}  // namespace foothill::comm
