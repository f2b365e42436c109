// The one primitive that involves other ranks. Every collective inside an operator is composed from it.
#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "device/launch.h"

namespace foothill {

// A run of elements in a buffer.
struct Segment {
  uint64_t offset = 0;
  uint64_t count = 0;

  bool operator==(const Segment&) const = default;
};

// What passes between this rank and one rank, which may be itself.
struct PeerTransfer {
  uint32_t peer;
  Segment given;  // of the source
  Segment taken;  // of the target
};

// The ranks of a communicator, as a launch sees them.
class Peers {
 public:
  virtual ~Peers() = default;

  // Holds this thread until all have done the same, for the same purpose. There is a share for each rank.
  virtual void exchange(std::string_view purpose, DType dtype, std::byte* source, std::byte* target,
                        std::vector<PeerTransfer> transfers) = 0;
  // Tells the other ranks that this one has failed, so that they stop waiting.
  virtual void abort(std::string_view operator_name, std::string_view cause) = 0;
};

// Reads rows, and how many of them go to each rank and come from it (i64 [ranks] each). Writes the rows that
// came, in the order of their ranks, and then zeros. Without the counts, there is one row for each rank.
struct AllToAll {
  static constexpr std::string_view kName = "all_to_all";
  std::shared_ptr<Peers> peers;
  std::string_view purpose;  // of static lifetime
};

// The ranks that wait for these launches, or null. An operator has at most one communicator.
inline Peers* peers_of(std::span<const Launch> launches) {
  const auto found = std::ranges::find(launches, AllToAll::kName, &Launch::primitive);
  return found == launches.end() ? nullptr : found->as<AllToAll>().peers.get();
}

}  // namespace foothill
