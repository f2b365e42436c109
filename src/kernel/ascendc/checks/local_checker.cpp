#include "kernel/ascendc/checks/local_checker.h"

#include <utility>

namespace foothill::ascendc {
namespace {

constexpr int64_t kBlock = 32;

}  // namespace

struct LocalChecker::Span {
  Span(int64_t offset, int64_t count)
      : begin(offset), end(offset + count), first(offset / kBlock), last((end - 1) / kBlock) {}

  uint32_t bytes_in(int64_t block) const {
    const uint32_t from_begin = block == first ? UINT32_MAX << begin % kBlock : UINT32_MAX;
    return block == last ? from_begin & (UINT32_MAX >> (kBlock - 1 - (end - 1) % kBlock)) : from_begin;
  }

  int64_t begin, end, first, last;
};

void LocalChecker::watch(const std::byte* ub, int64_t bytes) {
  ub_ = ub;
  unwritten_.assign(bytes, 1);
}

// The scalar unit has a value before it goes on. On one pipe, only these two hazards are documented.
bool LocalChecker::may_overtake(Pipe earlier, bool wrote, Pipe pipe, bool writes) const {
  if (earlier != pipe) return wrote || (writes && earlier != Pipe::scalar);
  return wrote && (pipe == Pipe::vector ? !writes && !auto_sync_ : pipe == Pipe::mte2);
}

const Line* LocalChecker::unordered(const History& history, uint32_t done, const Span& span) const {
  uint32_t latest = 0;
  for (int64_t block = span.first; block <= span.last; ++block)
    latest = std::max(latest, history.calls[block]);
  for (int64_t block = span.first; latest > done && block <= span.last; ++block) {
    const uint32_t call = history.calls[block];
    if (call > done && call != order.now() && (history.bytes[block] & span.bytes_in(block)) != 0)
      return history.lines[block];
  }
  return nullptr;
}

void LocalChecker::record(History& history, const Line& line, Pipe pipe, const Span& span) const {
  if (history.calls.empty()) {
    const size_t blocks = unwritten_.size() / kBlock;
    history = {.calls = std::vector<uint32_t>(blocks),
               .bytes = std::vector<uint32_t>(blocks),
               .lines = std::vector<const Line*>(blocks)};
  }
  // Calls with no flag between them are ordered alike, so a block may keep the bytes of both.
  const auto bytes_of_edge = [&](int64_t block) {
    return span.bytes_in(block) |
           (order.is_unpublished(pipe, history.calls[block]) ? history.bytes[block] : 0);
  };
  const uint32_t first = bytes_of_edge(span.first);
  const uint32_t last = bytes_of_edge(span.last);
  const int64_t count = span.last + 1 - span.first;
  std::fill_n(&history.calls[span.first], count, order.now());
  std::fill_n(&history.lines[span.first], count, &line);
  std::fill_n(&history.bytes[span.first], count, UINT32_MAX);
  history.bytes[span.first] = first;
  history.bytes[span.last] = last;
}

void LocalChecker::access(const Line& line, Pipe pipe, const std::byte* at, int64_t bytes, bool writes) {
  const Span span(at - ub_, bytes);
  bool has_race = false;  // the flag that mends one race mostly mends the others
  for (const Pipe earlier : {Pipe::scalar, Pipe::vector, Pipe::mte2, Pipe::mte3}) {
    for (const bool wrote : {true, false}) {
      const History& history = histories_[static_cast<int>(earlier)][wrote ? 1 : 0];
      if (history.calls.empty() || order.is_idle(earlier, pipe) ||
          !may_overtake(earlier, wrote, pipe, writes))
        continue;
      const Line* const other = unordered(history, order.done(earlier, pipe), span);
      if (other == nullptr) continue;
      if (auto_sync_ && (earlier == Pipe::scalar || pipe == Pipe::scalar)) {
        order.connect(earlier, pipe);
        continue;
      }
      if (std::exchange(has_race, true)) continue;
      const auto message = [&] {
        return text("{} {} a place in UB on pipe {} that {} at {} {} on pipe {}, and nothing makes it wait.",
                    line.name, writes ? "writes" : "reads", pipe, other->name, describe(other->origin),
                    wrote ? "writes" : "reads", earlier);
      };
      findings_.add(KernelFinding::Kind::race, line, other, message, how_to_order(earlier, pipe));
    }
  }
  record(histories_[static_cast<int>(pipe)][writes ? 1 : 0], line, pipe, span);
}

}  // namespace foothill::ascendc
