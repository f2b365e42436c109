// How ranks find each other: each tells the root where it listens, and then every pair connects.
#pragma once

#include "comm/transport/listener.h"
#include "comm/transport/options.h"

namespace foothill::comm {

// A rank holds up to three sockets for each other one, and a process is commonly allowed 1024.
inline constexpr uint32_t kMaxWorldSize = 256;

// What an HcclRootInfo holds.
struct Root {
  std::array<char, 16> format;
  Token token;
  uint64_t id;  // unlike the token, no secret
  Address address;
};

// Starts a thread that serves one communicator's ranks, and then ends.
Root open_root(const Options& options);

// Waits for all the ranks. Gives a link to each of them; this rank's own is closed.
std::vector<Link> join(const Root& root, uint32_t ranks, uint32_t rank, const Options& options);

// "rank 3", or "ranks 1, 2, 5".
std::string name_ranks(const std::vector<uint32_t>& ranks);

}  // namespace foothill::comm
