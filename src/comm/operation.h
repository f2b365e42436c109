// One rank's part in a collective, a send or a receive, as plain data.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/view.h"

namespace foothill::comm {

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

enum class Kind : uint8_t {
  all_reduce,
  reduce,
  reduce_scatter,
  reduce_scatter_v,
  broadcast,
  all_gather,
  all_gather_v,
  scatter,
  all_to_all,
  all_to_all_v,
  send,
  receive,
};

// Numbered as HcclReduceOp.
enum class Reduction : uint8_t { sum, prod, max, min, none };

// The entry point, of static lifetime.
std::string_view name_of(Kind kind);

// What every rank in a call must say alike.
struct CollectiveParams {
  Kind kind;
  DType dtype;
  Reduction reduction = Reduction::none;
  int32_t root = -1;
  uint64_t count = 0;              // of a call that has just one
  std::array<char, 32> purpose{};  // of an all-to-all inside an operator; ends in a null

  bool operator==(const CollectiveParams&) const = default;
};

struct Operation {
  CollectiveParams params;
  std::byte* source = nullptr;
  std::byte* target = nullptr;
  std::vector<PeerTransfer> transfers;  // a collective has one for each rank, in order

  bool is_collective() const { return params.kind != Kind::send && params.kind != Kind::receive; }
  bool is_local(uint32_t rank) const { return transfers.size() == 1 && transfers[0].peer == rank; }
  std::string_view source_name() const { return params.kind == Kind::broadcast ? "buf" : "sendBuf"; }
  std::string_view target_name() const { return params.kind == Kind::broadcast ? "buf" : "recvBuf"; }

  size_t bytes(uint64_t count) const { return count * bytes_of(params.dtype); }
  View given(const PeerTransfer& transfer) const { return view_of(source, transfer.given); }
  View taken(const PeerTransfer& transfer) const { return view_of(target, transfer.taken); }

  // What it reads and what it writes, by address. Pieces that touch are joined, and empty ones left out.
  std::vector<View> reads() const;
  std::vector<View> writes() const;

 private:
  View view_of(std::byte* buffer, Segment piece) const;
  std::vector<View> joined(std::byte* buffer, Segment PeerTransfer::* side) const;
};

// Refuses null buffers, sizes that overflow, and received pieces that overlap. The views above rely on it.
void check_operation(const Operation& operation);

// Refuses a task in which `rank` gives itself something other than what it takes from itself.
void check_self_transfers(std::span<const Operation> operations, uint32_t rank);

// A call, as one rank tells another of it.
struct Signature {
  CollectiveParams params;
  uint64_t send_count;
  uint64_t recv_count;

  bool fits(const Signature& theirs) const;
  // "HcclAllReduce(count 8, DT_FLOAT, sum)", for a call that concerns `peer`.
  std::string describe(uint32_t peer) const;
};

}  // namespace foothill::comm
