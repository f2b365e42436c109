// A listening port that admits only those who know a token.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "comm/link.h"

namespace foothill::comm {

using Token = std::array<uint8_t, 32>;

// The first bytes of every connection.
struct Hello {
  Token token;
  uint32_t ranks;
  uint32_t rank;
  Address address;  // of the sender's own door
};

// Nothing if nobody answers by the deadline.
std::optional<Link> knock(Address door, const Hello& hello, Clock::time_point deadline);

class Door {
 public:
  struct Guest {
    Hello hello;
    Link link;
  };

  Door(uint32_t host, const Token& token) : listener_(Socket::listen(host)), token_(token) {}

  Address address() const { return listener_.address(); }

  // Waits until something happens here or on `also`, at most until the deadline. That may well admit nobody.
  std::optional<Guest> admit(Clock::time_point deadline, std::vector<pollfd> also = {});

 private:
  struct Stranger {
    Socket socket;
    std::array<char, sizeof(Hello)> greeting{};
    size_t received = 0;
  };

  std::optional<Guest> hear_strangers();

  Socket listener_;
  Token token_;
  std::deque<Stranger> strangers_;
};

}  // namespace foothill::comm
