#include "comm/transport/listener.h"

#include <bit>

namespace foothill::comm {
namespace {

// Past this, the one that has been silent for longest is dropped. A rank greets as soon as it connects.
constexpr size_t kMaxPendingHandshakes = 128;

// Takes the same time wherever they differ.
bool same_token(const Token& a, const Token& b) {
  int difference = 0;
  for (size_t index = 0; index < a.size(); ++index) difference |= a[index] ^ b[index];
  return difference == 0;
}

}  // namespace

std::optional<Link> connect_to(Address listener, const Handshake& handshake, Clock::time_point deadline) {
  std::optional<Socket> socket = Socket::connect(listener, deadline);
  if (!socket || socket->send(raw(&handshake)) != sizeof handshake) return std::nullopt;
  return Link(std::move(*socket));
}

std::optional<Listener::Connection> Listener::accept(Clock::time_point deadline, std::vector<pollfd> also) {
  also.push_back(listener_.watch());
  for (const PendingHandshake& pending : pending_) also.push_back(pending.socket.watch());
  await(also, deadline);
  if (std::optional<Socket> socket = listener_.accept()) {
    if (pending_.size() == kMaxPendingHandshakes) pending_.pop_front();
    pending_.push_back({.socket = std::move(*socket)});
  }
  return read_handshakes();
}

std::optional<Listener::Connection> Listener::read_handshakes() {
  for (auto place = pending_.begin(); place != pending_.end();) {
    const std::optional<size_t> received =
        place->socket.receive(std::span(place->bytes).subspan(place->received));
    place->received += received.value_or(0);
    if (received && place->received < sizeof(Handshake)) {
      ++place;
      continue;
    }
    PendingHandshake heard = std::move(*place);
    place = pending_.erase(place);
    const auto handshake = std::bit_cast<Handshake>(heard.bytes);
    if (received && same_token(handshake.token, token_)) {
      return Connection{.handshake = handshake, .link = Link(std::move(heard.socket))};
    }
  }
  return std::nullopt;
}

}  // namespace foothill::comm
