#include "comm/door.h"

#include <bit>

namespace foothill::comm {
namespace {

// Past this, the one that has been silent for longest is dropped. A rank greets as soon as it connects.
constexpr size_t kMostStrangers = 128;

// Takes the same time wherever they differ.
bool same_token(const Token& a, const Token& b) {
  int difference = 0;
  for (size_t index = 0; index < a.size(); ++index) difference |= a[index] ^ b[index];
  return difference == 0;
}

}  // namespace

std::optional<Link> knock(Address door, const Hello& hello, Clock::time_point deadline) {
  std::optional<Socket> socket = Socket::connect(door, deadline);
  if (!socket || socket->send(raw(&hello)) != sizeof hello) return std::nullopt;
  return Link(std::move(*socket));
}

std::optional<Door::Guest> Door::admit(Clock::time_point deadline, std::vector<pollfd> also) {
  also.push_back(listener_.watch());
  for (const Stranger& stranger : strangers_) also.push_back(stranger.socket.watch());
  await(also, deadline);
  if (std::optional<Socket> socket = listener_.accept()) {
    if (strangers_.size() == kMostStrangers) strangers_.pop_front();
    strangers_.push_back({.socket = std::move(*socket)});
  }
  return hear_strangers();
}

std::optional<Door::Guest> Door::hear_strangers() {
  for (auto place = strangers_.begin(); place != strangers_.end();) {
    const std::optional<size_t> received =
        place->socket.receive(std::span(place->greeting).subspan(place->received));
    place->received += received.value_or(0);
    if (received && place->received < sizeof(Hello)) {
      ++place;
      continue;
    }
    Stranger heard = std::move(*place);
    place = strangers_.erase(place);
    const auto hello = std::bit_cast<Hello>(heard.greeting);
    if (received && same_token(hello.token, token_)) {
      return Guest{.hello = hello, .link = Link(std::move(heard.socket))};
    }
  }
  return std::nullopt;
}

}  // namespace foothill::comm
