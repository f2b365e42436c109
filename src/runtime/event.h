// An event stands for the latest mark recorded in it. Work that already waits keeps the mark that it saw.
#pragma once

#include "runtime/external_wait.h"
#include "runtime/graph/capture.h"

namespace foothill::runtime {

class Event {
 public:
  static constexpr std::string_view kNoun = "event";

  Event(bool timed, bool external)
      : timed_(timed), signal_(external ? std::make_shared<Signal>() : nullptr) {}

  void record(Stream& stream);
  void reset(Stream& stream);

  // An event that holds no mark counts as complete, so waiting for it does nothing.
  bool complete() const;
  void hold_back(Stream& stream) const;
  // Also reports a fault of the work before the mark.
  void synchronize() const;

  // When the mark was reached. `name` is the argument that a failure blames.
  Clock::time_point time(std::string_view name) const;

 private:
  // Fails if it was recorded in a capture that still lasts.
  Mark latest() const;
  void replace(Mark mark, Capture::Point captured = {});

  const bool timed_;
  const std::shared_ptr<Signal> signal_;  // of an external event
  mutable std::mutex mutex_;
  Mark mark_;
  Capture::Point captured_{};
};

HandleTable<Event>& events();

}  // namespace foothill::runtime
