// Whether the client is issuing work, and so needs a core, rather than waiting for its results.
#pragma once

#include <atomic>
#include <chrono>

namespace foothill {

class ClientActivity {
 public:
  static void issues() { busy_until_.store(Clock::now() + kLongestPause, std::memory_order_relaxed); }
  static void waits() { busy_until_.store({}, std::memory_order_relaxed); }
  static bool is_busy() { return Clock::now() < busy_until_.load(std::memory_order_relaxed); }

  // Between two operators of a Python client.
  static constexpr std::chrono::microseconds kLongestPause{200};

 private:
  using Clock = std::chrono::steady_clock;
  static inline std::atomic<Clock::time_point> busy_until_;
};

}  // namespace foothill
