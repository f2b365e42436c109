#include "comm/operation.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace foothill::comm {
namespace {

// More than any address space holds, and small enough that no sum of offsets, counts and ranks overflows.
constexpr uint64_t kElementLimit = uint64_t{1} << 48;

std::vector<Segment> sorted_pieces(const Operation& operation, Segment PeerTransfer::* side) {
  std::vector<Segment> pieces;
  for (const PeerTransfer& transfer : operation.transfers) {
    if ((transfer.*side).count != 0) pieces.push_back(transfer.*side);
  }
  std::ranges::sort(pieces, {}, &Segment::offset);
  return pieces;
}

void check_piece(Segment piece, const std::byte* buffer, std::string_view name) {
  if (piece.count == 0) return;
  if (buffer == nullptr) fail(Status::null_parameter, "{} is null.", name);
  if (piece.offset > kElementLimit || piece.count > kElementLimit || reinterpret_cast<intptr_t>(buffer) < 0) {
    refuse_runtime_call("{} elements at offset {} of {} run past the end of the address space.", piece.count,
                        piece.offset, name);
  }
}

Kind counterpart(Kind kind) {
  if (kind == Kind::send) return Kind::receive;
  return kind == Kind::receive ? Kind::send : kind;
}

}  // namespace

std::string_view name_of(Kind kind) {
  constexpr std::array kNames = {"HcclAllReduce", "HcclReduce",    "HcclReduceScatter", "HcclReduceScatterV",
                                 "HcclBroadcast", "HcclAllGather", "HcclAllGatherV",    "HcclScatter",
                                 "HcclAlltoAll",  "HcclAlltoAllV", "HcclSend",          "HcclRecv"};
  return kNames.at(static_cast<size_t>(kind));
}

View Operation::view_of(std::byte* buffer, Segment piece) const {
  std::byte* const first = piece.count == 0 ? nullptr : buffer + bytes(piece.offset);
  return View::dense(first, {static_cast<int64_t>(piece.count)}, params.dtype);
}

std::vector<View> Operation::joined(std::byte* buffer, Segment PeerTransfer::* side) const {
  std::vector<View> views;
  Segment run;
  for (const Segment& piece : sorted_pieces(*this, side)) {
    if (views.empty() || piece.offset > run.offset + run.count) {
      run = piece;
      views.emplace_back();
    }
    run.count = std::max(run.count, piece.offset + piece.count - run.offset);
    views.back() = view_of(buffer, run);
  }
  return views;
}

std::vector<View> Operation::reads() const { return joined(source, &PeerTransfer::given); }
std::vector<View> Operation::writes() const { return joined(target, &PeerTransfer::taken); }

void check_operation(const Operation& operation) {
  for (const PeerTransfer& transfer : operation.transfers) {
    check_piece(transfer.given, operation.source, operation.source_name());
    check_piece(transfer.taken, operation.target, operation.target_name());
  }
  if (operation.params.reduction != Reduction::none) return;
  const std::vector<Segment> taken = sorted_pieces(operation, &PeerTransfer::taken);
  const auto clash =
      std::ranges::adjacent_find(taken, [](Segment a, Segment b) { return a.offset + a.count > b.offset; });
  if (clash != taken.end())
    refuse_runtime_call("rdispls puts two ranks' data at element {} of recvBuf.", clash[1].offset);
}

void check_self_transfers(std::span<const Operation> operations, uint32_t rank) {
  std::vector<std::pair<uint64_t, DType>> given;
  std::vector<std::pair<uint64_t, DType>> taken;
  for (const Operation& operation : operations) {
    const PeerTransfer& own = operation.transfers[operation.is_collective() ? rank : 0];
    if (own.peer != rank) continue;
    if (operation.params.kind != Kind::receive) given.emplace_back(own.given.count, operation.params.dtype);
    if (operation.params.kind != Kind::send) taken.emplace_back(own.taken.count, operation.params.dtype);
  }
  if (given == taken) return;
  if (operations.front().is_collective()) {
    refuse_runtime_call("Rank {} sends itself {} elements, but expects {}.", rank, given[0].first,
                        taken[0].first);
  }
  refuse_runtime_call(
      "A send from rank {} to itself needs a receive of the same count and dtype in the same group.", rank);
}

bool Signature::fits(const Signature& theirs) const {
  CollectiveParams expected = params;
  expected.kind = counterpart(params.kind);
  return theirs.params == expected && theirs.send_count == recv_count && theirs.recv_count == send_count;
}

std::string Signature::describe(uint32_t peer) const {
  constexpr std::array kReductions = {", sum", ", prod", ", max", ", min", ""};
  const Kind kind = params.kind;
  std::string counts = text("count {}", params.count);
  if (kind == Kind::send || kind == Kind::receive) {
    counts += text(" {} rank {}", kind == Kind::send ? "to" : "from", peer);
  } else if (kind == Kind::reduce_scatter_v || kind == Kind::all_gather_v || kind == Kind::all_to_all_v) {
    counts = text("{} to rank {} and {} from it", send_count, peer, recv_count);
  }
  const std::string_view purpose = params.purpose.data();
  return text("{}({}, {}{}{})", purpose.empty() ? name_of(kind) : purpose, counts, params.dtype,
              kReductions.at(static_cast<size_t>(params.reduction)),
              params.root < 0 ? "" : text(", root {}", params.root));
}

}  // namespace foothill::comm
