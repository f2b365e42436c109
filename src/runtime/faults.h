// Failures of queued work, kept until a caller that waits can be told.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "device/observer.h"

namespace foothill::runtime {

// An entry of a stream's queue.
struct QueuePosition {
  StreamId stream;
  uint64_t position = 0;

  bool is_at_or_before(const QueuePosition& other) const {
    return stream.number == other.stream.number && position <= other.position;
  }
};

class Faults {
 public:
  // Each stream has room set aside for a fault, which may be that the host has no memory left.
  void add_stream();
  void remove_stream();

  // `culprit` is of static lifetime.
  void add(QueuePosition place, std::string_view culprit, std::exception_ptr cause) noexcept;
  // The work at `follower` has waited for `leader`, so whoever waits for it hears of the faults up to there.
  void pass_on(QueuePosition leader, QueuePosition follower);

  bool any() const { return any_; }
  // Whether the fault at this very place has yet to be reported.
  bool is_pending(QueuePosition place);

  // It hears of each fault that is reported, on the thread that is told. It may be null.
  using Listener = std::function<void(const QueuePosition&, Status)>;
  void set_listener(Listener listener);

  // Throws the oldest fault at a `relevant` place, if there is one. It is then forgotten on every stream, and
  // so are its stream's other relevant faults, which mostly follow from it.
  void report(FunctionRef<bool(const QueuePosition&)> relevant);
  void report_on_device(int device);
  void report_any();

 private:
  struct Fault {
    QueuePosition place;
    uint64_t serial;  // shared by its copies on the streams that follow it
    std::string_view culprit;
    std::exception_ptr cause;
  };

  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::vector<Fault> pending_;
  Listener listener_;
  size_t streams_ = 0;
  uint64_t serials_ = 0;
};

Faults& faults();

}  // namespace foothill::runtime
