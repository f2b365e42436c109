// Runs one task's collectives. Each is announced to its peers over their links, and goes to UCC only when
// they have announced the same. So a waiting rank sleeps on a socket, and a mismatch or a dead rank is
// noticed.
#pragma once

#include <array>
#include <deque>

#include "comm/request.h"

namespace foothill::comm {

// Sends, receives and collectives are each matched in their own order.
enum Lane : uint8_t { kSends, kReceives, kCollectives, kLanes };

// The state of one peer, which lasts from one batch to the next.
struct Peer {
  Link link;
  std::array<std::deque<Signature>, kLanes> announced;  // and not yet matched, by the lane that they are for
  std::array<uint16_t, kLanes> tags{};
  uint64_t matched = 0;
  uint64_t ended_here = 0;
  uint64_t ended_there = 0;
};

// Runs one collective, or any number of sends and receives at once. It skips those to this rank itself.
void run_batch(Team& team, std::span<Peer> peers, std::span<const Operation> operations,
               std::chrono::seconds timeout);

}  // namespace foothill::comm
