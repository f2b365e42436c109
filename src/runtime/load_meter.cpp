#include "runtime/load_meter.h"

#include <cmath>

namespace foothill::runtime {

// A decaying average, so that the answer does not depend on when anyone last asked.
double LoadMeter::advance(int new_workers) {
  constexpr std::chrono::duration<double> kTimeConstant{0.3};
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  load_ = std::lerp(workers_ > 0 ? 1.0 : 0.0, load_, std::exp((updated_ - now) / kTimeConstant));
  updated_ = now;
  workers_ += new_workers;
  return load_;
}

}  // namespace foothill::runtime
