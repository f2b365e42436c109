// Waits that last long, and the process's exit.
#pragma once

#include <chrono>

namespace foothill::runtime {

class Stream;

// Whether this thread is in a client's exit handler. Defined in src/abi, which knows the clients.
bool client_is_exiting();

// Lets queued work end, except what a host function or an external event holds. It runs by itself at exit.
void drain_before_exit();

// Marks this thread as shutting the runtime down, for its lifetime.
class ExitScope {
 public:
  ExitScope();
  ExitScope(const ExitScope&) = delete;
  ~ExitScope();
};

// One wait of a host thread. It never fails, but it says why an exit or an external event takes long, and at
// exit it gives up work that nothing can release any more.
class LongWait {
 public:
  static constexpr std::chrono::seconds kInterval{1};

  // After each kInterval of waiting for the stream.
  void review(const Stream& stream);

 private:
  std::chrono::seconds waited_{0};
};

}  // namespace foothill::runtime
