// Checks what a launch's cores do in global memory. They must run one at a time.
#pragma once

#include <unordered_map>

#include "kernel/ascendc/checks/findings.h"
#include "kernel/recorder.h"

namespace foothill::ascendc {

class Core;
struct Grid;

// For each core, the last of its epochs that is sure to be over. An epoch ends when its core signals.
using CoreClock = std::map<int64_t, uint32_t>;

inline void join(CoreClock& clock, const CoreClock& other) {
  for (const auto& [core, epoch] : other) clock[core] = std::max(clock[core], epoch);
}

class GlobalChecker {
 public:
  explicit GlobalChecker(const Grid& grid) : grid_(grid) {}

  const Line& line_of(const Call& call);

  void read(Core& core, Pipe pipe, uintptr_t pointer, ByteRange range);
  // Before `values` replace `old`. They are null for an atomic operation.
  void write(Core& core, Pipe pipe, uintptr_t pointer, ByteRange range, const std::byte* old,
             const std::byte* values);
  // After `write`, for a part whose values nothing had written in UB.
  void note_unwritten(const Line& line, uintptr_t pointer, ByteRange range);

  KernelFootprint finish() &&;

  Findings findings;

 private:
  struct Access {
    const Line* line;
    int64_t core;
    uint32_t epoch;
    uint32_t call;
    Pipe pipe;
    bool writes;
    bool commutes;                        // an atomic operation, or a poll
    uintptr_t surely_used = UINTPTR_MAX;  // a load may take what lies past this only to fill its last block
  };
  struct Stored {
    const Line* line;
    uintptr_t pointer;
  };

  static Access access_by(const Core& core, Pipe pipe, bool writes, bool commutes);
  static bool precedes(const Access& earlier, const Core& core, Pipe pipe);
  void report_race(const Access& earlier, const Access& later, uintptr_t pointer, uintptr_t address);
  void check_bounds(const Line& line, uintptr_t pointer, ByteRange range, bool writes);
  void check_cache_line(const Core& core, const Access& store, uintptr_t pointer, uintptr_t address);
  std::optional<ByteRange> tensor_at(uintptr_t pointer) const;

  const Grid& grid_;
  std::map<std::tuple<int, const char*, const char*>, Line> lines_;
  kernel::Recorder recorder_{true};
  RangeMap<Access> reads_;
  RangeMap<Access> writes_;
  RangeMap<Stored> unwritten_;
  std::unordered_map<uintptr_t, Access> cache_lines_;  // their last scalar stores
};

}  // namespace foothill::ascendc
