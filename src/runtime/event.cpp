#include "runtime/event.h"

#include "base/host/per_process.h"

namespace foothill::runtime {

void Event::record(Stream& stream) {
  if (signal_) stream.call({.body = [signal = signal_] { signal->set(true); }});
  const std::shared_ptr<Capture> capture = Capture::of(stream);
  if (!capture) return replace(stream.mark(timed_));
  if (!signal_) replace({}, capture->mark(stream));
}

void Event::reset(Stream& stream) {
  if (signal_) stream.call({.body = [signal = signal_] { signal->set(false); }});
  if (!signal_ || !Capture::of(stream)) replace({});
}

bool Event::complete() const {
  const Mark mark = latest();
  if (mark.stream && !mark.stream->reached(mark.position)) return false;
  if (mark.moment) notify(&Observer::reached, *mark.moment);
  return true;
}

void Event::hold_back(Stream& stream) const {
  std::unique_lock lock(mutex_);
  auto [mark, captured] = std::pair(mark_, captured_);
  lock.unlock();
  if (const auto source = captured.capture.lock()) return source->follow(stream, captured.point);
  if (mark.stream) {
    const std::shared_ptr<Capture> capture = Capture::of(stream);
    capture ? capture->follow(stream, std::move(mark)) : stream.follow(std::move(mark));
  }
  if (!signal_) return;
  stream.call({.body = [signal = signal_] { signal->wait(); },
               .name = "A wait",
               .activity = Activity::external_wait});
}

void Event::synchronize() const {
  const Mark mark = latest();
  if (!mark.stream) return;
  mark.stream->wait_for(mark.position);
  if (mark.moment) notify(&Observer::reached, *mark.moment);
  mark.stream->report_fault(mark.position);
}

Clock::time_point Event::time(std::string_view name) const {
  if (!timed_) fail(Status::event_without_time, "{} was created without ACL_EVENT_TIME_LINE.", name);
  const Mark mark = latest();
  if (!mark.stream) fail(Status::event_without_time, "{} has not been recorded.", name);
  if (!mark.stream->reached(mark.position)) {
    fail(Status::event_not_complete, "{} has not been reached yet. Synchronize it first.", name);
  }
  return *mark.time;
}

Mark Event::latest() const {
  const std::lock_guard lock(mutex_);
  if (!captured_.capture.expired()) {
    fail(Status::stream_captured, "The event was recorded on a stream whose work is being captured.");
  }
  return mark_;
}

void Event::replace(Mark mark, Capture::Point captured) {
  const std::lock_guard lock(mutex_);
  std::swap(mark_, mark);
  captured_ = std::move(captured);
}

HandleTable<Event>& events() { return per_process<HandleTable<Event>>(); }

}  // namespace foothill::runtime
