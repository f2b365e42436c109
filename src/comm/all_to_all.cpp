#include "comm/all_to_all.h"

namespace foothill::comm {
namespace {

enum Role : uint8_t { kRows, kSendCounts, kRecvCounts, kResult };

std::byte* first_element(const View& view) { return view.base + bytes_of(view.dtype, view.offset); }

// Each rank's part of `rows`.
std::vector<Segment> segments_of(const View& rows, const View& counts, std::string_view verb) {
  const auto length = static_cast<uint64_t>(rows.shape.last(rows.rank() - 1).product());
  std::vector<Segment> segments;
  if (!counts.present()) {
    const uint64_t step = rows.strides[0] == 0 ? 0 : length;
    for (int64_t rank = 0; rank < rows.shape[0]; ++rank) segments.push_back({rank * step, length});
    return segments;
  }
  std::vector<int64_t> on_host(counts.numel());
  backend().copy(reinterpret_cast<std::byte*>(on_host.data()), first_element(counts), counts.extent().size());
  int64_t first = 0;
  for (const int64_t count : on_host) {
    if (count < 0 || count > rows.shape[0] - first) {
      fault("This rank is to {} rank {} {} rows, but only {} of its {} are left.", verb, segments.size(),
            count, rows.shape[0] - first, rows.shape[0]);
    }
    segments.push_back({first * length, count * length});
    first += count;
  }
  return segments;
}

}  // namespace

// An all-gather gives every rank the same row.
bool AllToAll::accepts(const Launch& launch, size_t operand, const View& view) const {
  View distinct = view;
  if (operand == kRows && !launch[kSendCounts].present() && view.strides[0] == 0) distinct.shape[0] = 1;
  return distinct.is_dense();
}

void AllToAll::run(const Launch& launch) const {
  const View& result = launch[kResult];
  const std::vector<Segment> sent = segments_of(launch[kRows], launch[kSendCounts], "give");
  const std::vector<Segment> received = segments_of(result, launch[kRecvCounts], "take from");
  Operation operation{.params = {.kind = Kind::all_to_all_v, .dtype = result.dtype},
                      .source = first_element(launch[kRows]),
                      .target = first_element(result)};
  purpose_.copy(operation.params.purpose.data(), operation.params.purpose.size() - 1);
  for (uint32_t rank = 0; rank < sent.size(); ++rank) {
    operation.transfers.push_back({rank, sent[rank], received[rank]});
  }
  check_self_transfers({&operation, 1}, communicator().rank());
  communicator().run({&operation, 1});
  const auto filled = static_cast<int64_t>(received.back().offset + received.back().count);
  if (const int64_t rest = result.numel() - filled; rest > 0) {
    backend().fill(operation.target + bytes_of(result.dtype, filled), 0, bytes_of(result.dtype, rest));
  }
}

}  // namespace foothill::comm
