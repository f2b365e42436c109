// A listening socket that accepts only connections whose handshake has the token.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "comm/transport/link.h"

namespace foothill::comm {

using Token = std::array<uint8_t, 32>;

// The first bytes of every connection.
struct Handshake {
  Token token;
  uint32_t ranks;
  uint32_t rank;
  Address address;  // of the sender's own door
};

// Nothing if nobody answers by the deadline.
std::optional<Link> connect_to(Address listener, const Handshake& handshake, Clock::time_point deadline);

class Listener {
 public:
  struct Connection {
    Handshake handshake;
    Link link;
  };

  Listener(uint32_t host, const Token& token) : listener_(Socket::listen(host)), token_(token) {}

  Address address() const { return listener_.address(); }

  // Waits until something happens here or on `also`, at most until the deadline. That may well admit nobody.
  std::optional<Connection> accept(Clock::time_point deadline, std::vector<pollfd> also = {});

 private:
  struct PendingHandshake {
    Socket socket;
    std::array<char, sizeof(Handshake)> bytes{};
    size_t received = 0;
  };

  std::optional<Connection> read_handshakes();

  Socket listener_;
  Token token_;
  std::deque<PendingHandshake> pending_;
};

}  // namespace foothill::comm
