#include "comm/operation.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace foothill::comm {
namespace {

// More than any address space holds, and small enough that no sum of offsets, counts and ranks overflows.
constexpr uint64_t kMostElements = uint64_t{1} << 48;

std::vector<Piece> sorted_pieces(const Operation& operation, Piece Share::* side) {
  std::vector<Piece> pieces;
  for (const Share& share : operation.shares) {
    if ((share.*side).count != 0) pieces.push_back(share.*side);
  }
  std::ranges::sort(pieces, {}, &Piece::offset);
  return pieces;
}

void check_piece(Piece piece, const std::byte* buffer, std::string_view name) {
  if (piece.count == 0) return;
  if (buffer == nullptr) fail(Status::null_parameter, "{} is null.", name);
  if (piece.offset > kMostElements || piece.count > kMostElements || reinterpret_cast<intptr_t>(buffer) < 0) {
    reject("{} elements at offset {} of {} run past the end of the address space.", piece.count, piece.offset,
           name);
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

View Operation::view_of(std::byte* buffer, Piece piece) const {
  std::byte* const first = piece.count == 0 ? nullptr : buffer + bytes(piece.offset);
  return View::dense(first, {static_cast<int64_t>(piece.count)}, terms.dtype);
}

std::vector<View> Operation::joined(std::byte* buffer, Piece Share::* side) const {
  std::vector<View> views;
  Piece run;
  for (const Piece& piece : sorted_pieces(*this, side)) {
    if (views.empty() || piece.offset > run.offset + run.count) {
      run = piece;
      views.emplace_back();
    }
    run.count = std::max(run.count, piece.offset + piece.count - run.offset);
    views.back() = view_of(buffer, run);
  }
  return views;
}

std::vector<View> Operation::reads() const { return joined(source, &Share::given); }
std::vector<View> Operation::writes() const { return joined(target, &Share::taken); }

void check_operation(const Operation& operation) {
  for (const Share& share : operation.shares) {
    check_piece(share.given, operation.source, operation.source_name());
    check_piece(share.taken, operation.target, operation.target_name());
  }
  if (operation.terms.reduction != Reduction::none) return;
  const std::vector<Piece> taken = sorted_pieces(operation, &Share::taken);
  const auto clash =
      std::ranges::adjacent_find(taken, [](Piece a, Piece b) { return a.offset + a.count > b.offset; });
  if (clash != taken.end()) reject("rdispls puts two ranks' data at element {} of recvBuf.", clash[1].offset);
}

void check_own_shares(std::span<const Operation> operations, uint32_t rank) {
  std::vector<std::pair<uint64_t, DType>> given;
  std::vector<std::pair<uint64_t, DType>> taken;
  for (const Operation& operation : operations) {
    const Share& own = operation.shares[operation.is_collective() ? rank : 0];
    if (own.peer != rank) continue;
    if (operation.terms.kind != Kind::receive) given.emplace_back(own.given.count, operation.terms.dtype);
    if (operation.terms.kind != Kind::send) taken.emplace_back(own.taken.count, operation.terms.dtype);
  }
  if (given == taken) return;
  if (operations.front().is_collective()) {
    reject("Rank {} sends itself {} elements, but expects {}.", rank, given[0].first, taken[0].first);
  }
  reject("A send from rank {} to itself needs a receive of the same count and dtype in the same group.",
         rank);
}

bool Signature::fits(const Signature& theirs) const {
  Terms expected = terms;
  expected.kind = counterpart(terms.kind);
  return theirs.terms == expected && theirs.gives == takes && theirs.takes == gives;
}

std::string Signature::spelled(uint32_t peer) const {
  constexpr std::array kReductions = {", sum", ", prod", ", max", ", min", ""};
  const Kind kind = terms.kind;
  std::string counts = text("count {}", terms.count);
  if (kind == Kind::send || kind == Kind::receive) {
    counts += text(" {} rank {}", kind == Kind::send ? "to" : "from", peer);
  } else if (kind == Kind::reduce_scatter_v || kind == Kind::all_gather_v || kind == Kind::all_to_all_v) {
    counts = text("{} to rank {} and {} from it", gives, peer, takes);
  }
  const std::string_view purpose = terms.purpose.data();
  return text("{}({}, {}{}{})", purpose.empty() ? name_of(kind) : purpose, counts, terms.dtype,
              kReductions.at(static_cast<size_t>(terms.reduction)),
              terms.root < 0 ? "" : text(", root {}", terms.root));
}

}  // namespace foothill::comm
