// Finds races between a core's pipes in its UB, and follows the bytes that nothing has written.
#pragma once

#include <cstring>

#include "kernel/ascendc/checks/findings.h"
#include "kernel/ascendc/checks/pipe_order.h"

namespace foothill::ascendc {

class LocalChecker {
 public:
  LocalChecker(Findings& findings, bool auto_sync) : findings_(findings), auto_sync_(auto_sync) {}

  void watch(const std::byte* ub, int64_t bytes);
  // By the call that was last issued.
  void access(const Line& line, Pipe pipe, const std::byte* at, int64_t bytes, bool writes);

  // These two take any of the core's addresses. Only UB is followed.
  bool is_unwritten(const std::byte* at, int64_t bytes) const {
    return is_in_ub(at) && std::memchr(&unwritten_[at - ub_], 1, bytes) != nullptr;
  }
  void mark(const std::byte* at, int64_t bytes, bool is_unwritten) {
    if (is_in_ub(at)) std::memset(&unwritten_[at - ub_], is_unwritten ? 1 : 0, bytes);
  }

  PipeOrder order;

 private:
  // One pipe's last read, or last write, of each block.
  struct History {
    std::vector<uint32_t> calls;
    std::vector<uint32_t> bytes;  // a bit for each
    std::vector<const Line*> lines;
  };
  struct Span;

  bool is_in_ub(const std::byte* at) const { return static_cast<size_t>(at - ub_) < unwritten_.size(); }
  bool may_overtake(Pipe earlier, bool wrote, Pipe pipe, bool writes) const;
  const Line* unordered(const History& history, uint32_t done, const Span& span) const;
  void record(History& history, const Line& line, Pipe pipe, const Span& span) const;

  Findings& findings_;
  bool auto_sync_;
  const std::byte* ub_ = nullptr;
  std::vector<uint8_t> unwritten_;
  std::array<std::array<History, 2>, 4> histories_;  // of the pipes that reach UB: reads, and writes
};

}  // namespace foothill::ascendc
