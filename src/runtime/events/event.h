// An event stands for the latest mark recorded in it. Work that already waits keeps the mark that it saw.
#pragma once

#include "runtime/events/external_wait.h"
#include "runtime/events/shared_event.h"
#include "runtime/graph/capture.h"

namespace foothill::runtime {

class Event {
 public:
  static constexpr std::string_view kNoun = "event";

  struct Kind {
    bool is_timed = false;
    bool is_external = false;
    bool is_shared = false;
  };

  explicit Event(Kind kind);
  // Opens another process's.
  explicit Event(const SharedEvent::Name& name);

  SharedEvent::Name share();

  void record(Stream& stream);
  void reset(Stream& stream);

  // An event that holds no mark counts as complete, so waiting for it does nothing.
  bool complete() const;
  void hold_back(Stream& stream);
  // Whether every stream that was told to wait for it has done so.
  bool waits_have_ended();
  // Also reports a fault of the work before the mark.
  void synchronize(Deadline deadline = {}) const;

  // When the mark was reached. `name` is the argument that a failure blames.
  Clock::time_point time(std::string_view name) const;

 private:
  // Fails if it was recorded in a capture that still lasts.
  Mark latest() const;
  // The latest record, if it is not this object's own.
  std::optional<SharedEvent::Record> foreign_record() const;
  void replace(Mark mark, Capture::Point captured = {});
  void queue_wait(Stream& stream) const;

  const bool timed_ = false;
  const std::shared_ptr<Signal> signal_;  // of an external event
  const std::shared_ptr<SharedEvent> shared_;
  std::atomic<bool> is_known_elsewhere_ = false;
  std::atomic<SharedEvent::Record> own_record_;
  mutable std::mutex mutex_;
  Mark mark_;
  Capture::Point captured_{};
  std::vector<Mark> waits_;  // the places behind those that may not have ended
};

HandleTable<Event>& events();

}  // namespace foothill::runtime
