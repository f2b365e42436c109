// How busy a device has lately been.
#pragma once

#include <chrono>
#include <mutex>

namespace foothill::runtime {

using Clock = std::chrono::steady_clock;

class LoadMeter {
 public:
  void start_work() { advance(1); }
  void stop_work() { advance(-1); }

  // The share of roughly the last second in which some stream was working, from 0 to 1.
  double load() { return advance(0); }

 private:
  double advance(int new_workers);

  std::mutex mutex_;
  int workers_ = 0;
  double load_ = 0;
  Clock::time_point updated_;
};

}  // namespace foothill::runtime
