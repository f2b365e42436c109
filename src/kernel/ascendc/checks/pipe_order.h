// Which of a core's calls are sure to end before the next on a pipe starts. These are vector clocks.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "foothill/device/runtime.h"

namespace foothill::ascendc {

inline constexpr int kPipes = static_cast<int>(Pipe::all);

// For each pipe, the number of a call on it.
using PipeClock = std::array<uint32_t, kPipes>;

inline namespace v1 {
inline std::string describe(Pipe pipe) {
  return std::array{"S", "V", "MTE2", "MTE3", "MTE1", "M", "FIX", "ALL"}[static_cast<int>(pipe)];
}
}  // namespace v1

class PipeOrder {
 public:
  void issue(Pipe pipe) {
    // The scalar unit issues every call, so what it has waited for precedes them all.
    join(done_[index(pipe)], done_[index(Pipe::scalar)]);
    // Scalar accesses are many, and nothing can tell those between two flags apart.
    if (pipe != Pipe::scalar || !is_unpublished(pipe, last_[index(pipe)]) || last_[index(pipe)] != now_)
      ++now_;
    last_[index(pipe)] = now_;
  }

  uint32_t now() const { return now_; }
  // The last call on `earlier` that precedes the next on `pipe`.
  uint32_t done(Pipe earlier, Pipe pipe) const { return done_[index(pipe)][index(earlier)]; }
  bool is_idle(Pipe earlier, Pipe pipe) const { return last_[index(earlier)] <= done(earlier, pipe); }
  // Whether no flag or barrier has followed that call.
  bool is_unpublished(Pipe pipe, uint32_t call) const { return call > published_[index(pipe)]; }

  // What a flag that `pipe` sets now stands for.
  PipeClock publish(Pipe pipe) {
    if (pipe == Pipe::all) return published_ = last_;
    PipeClock clock = done_[index(pipe)];
    join(clock, done_[index(Pipe::scalar)]);
    clock[index(pipe)] = published_[index(pipe)] = last_[index(pipe)];
    return clock;
  }

  void receive(Pipe pipe, const PipeClock& clock) {
    join(done_[index(pipe == Pipe::all ? Pipe::scalar : pipe)], clock);
  }
  void connect(Pipe from, Pipe to) {
    const PipeClock clock = publish(from);
    for (int pipe = 0; pipe < kPipes; ++pipe) {
      if (to == Pipe::all || pipe == index(to)) join(done_[pipe], clock);
    }
  }

 private:
  static int index(Pipe pipe) { return static_cast<int>(pipe); }
  static void join(PipeClock& clock, const PipeClock& other) {
    for (int pipe = 0; pipe < kPipes; ++pipe) clock[pipe] = std::max(clock[pipe], other[pipe]);
  }

  uint32_t now_ = 0;
  PipeClock last_{};
  PipeClock published_{};
  std::array<PipeClock, kPipes> done_{};
};

// How to make a call on `pipe` wait for one on `earlier`.
inline std::string how_to_order(Pipe earlier, Pipe pipe) {
  if (earlier == pipe) return "Put PipeBarrier<PIPE_" + describe(pipe) + ">() between the two.";
  const std::string event = "<HardEvent::" + describe(earlier) + "_" + describe(pipe) + ">";
  return "Put SetFlag" + event + " after the first and WaitFlag" + event + " before the second.";
}

}  // namespace foothill::ascendc
