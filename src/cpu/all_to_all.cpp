#include "device/all_to_all.h"

#include "cpu/kernel.h"
#include "cpu/memory.h"

namespace foothill::cpu {
namespace {

enum Role : uint8_t { kRows, kGiven, kTaken, kResult };

int64_t row_length(const View& rows) { return rows.shape.last(rows.rank() - 1).product(); }

// Each rank's part of `rows`.
std::vector<Segment> pieces_of(const View& rows, const View& counts, std::string_view verb) {
  const auto length = static_cast<uint64_t>(row_length(rows));
  std::vector<Segment> pieces;
  if (!counts.present()) {
    const uint64_t step = rows.strides[0] == 0 ? 0 : length;
    for (int64_t rank = 0; rank < rows.shape[0]; ++rank) pieces.push_back({rank * step, length});
    return pieces;
  }
  int64_t first = 0;
  for (const int64_t count : std::span(data<const int64_t>(counts), counts.numel())) {
    if (count < 0 || count > rows.shape[0] - first) {
      fault("This rank is to {} rank {} {} rows, but only {} of its {} are left.", verb, pieces.size(), count,
            rows.shape[0] - first, rows.shape[0]);
    }
    pieces.push_back({first * length, count * length});
    first += count;
  }
  return pieces;
}

class AllToAllKernel final : public MovingKernel {
  // A gather gives every rank the same row.
  bool accepts(const Launch& launch, size_t operand, const View& view) const override {
    View distinct = view;
    if (operand == kRows && !launch[kGiven].present() && view.strides[0] == 0) distinct.shape[0] = 1;
    return distinct.is_dense();
  }

  void run(const Launch& launch) const override {
    const View& result = launch[kResult];
    const std::vector<Segment> given = pieces_of(launch[kRows], launch[kGiven], "give");
    const std::vector<Segment> taken = pieces_of(result, launch[kTaken], "take from");
    std::vector<PeerTransfer> transfers;
    transfers.reserve(given.size());
    for (uint32_t rank = 0; rank < given.size(); ++rank)
      transfers.push_back({rank, given[rank], taken[rank]});
    const auto& [peers, purpose] = launch.as<AllToAll>();
    peers->exchange(purpose, result.dtype, data(launch[kRows]), data(result), std::move(transfers));
    const auto filled = static_cast<int64_t>(taken.back().offset + taken.back().count);
    if (const int64_t rest = result.numel() - filled; rest > 0) {
      set_bytes(data(result) + bytes_of(result.dtype, filled), 0, bytes_of(result.dtype, rest));
    }
  }
};

const Serves<AllToAll, AllToAllKernel> kAllToAll;

}  // namespace
}  // namespace foothill::cpu
