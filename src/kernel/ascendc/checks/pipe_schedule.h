// Lays one core's calls out for the trace. Each takes one step, as early as its pipe and its flags allow.
#pragma once

#include "kernel/ascendc/checks/findings.h"
#include "kernel/ascendc/checks/pipe_order.h"

namespace foothill::ascendc {

class PipeSchedule {
 public:
  explicit PipeSchedule(std::vector<PipeCall>& calls) : calls_(calls) {}

  // For the call that was last issued, and again whenever automatic synchronization has made it wait.
  void place(const Line& line, Pipe pipe, const PipeOrder& order) {
    if (order.now() > kMostCalls) return;
    if (order.now() > calls_.size()) {
      earliest_ = end_of(last_[static_cast<int>(pipe)]);
      last_[static_cast<int>(pipe)] = order.now();
      calls_.push_back({.name = line.name, .origin = line.origin, .pipe = describe(pipe)});
    }
    for (int earlier = 0; earlier < kPipes; ++earlier) {
      const uint32_t call = order.done(static_cast<Pipe>(earlier), pipe);
      if (call < order.now()) earliest_ = std::max(earliest_, end_of(call));
    }
    calls_.back().step = earliest_;
  }

 private:
  static constexpr uint32_t kMostCalls = 10'000;

  // Calls are numbered from 1.
  int end_of(uint32_t call) const { return call == 0 ? 0 : calls_[call - 1].step + 1; }

  std::vector<PipeCall>& calls_;
  PipeClock last_{};
  int earliest_ = 0;
};

}  // namespace foothill::ascendc
