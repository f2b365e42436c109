#include "runtime/events/event.h"

#include <map>

#include "base/host/per_process.h"

namespace foothill::runtime {
namespace {

// Only for observers. Another process may have waited for any of these before it made its own record.
struct SharedMoments {
  std::mutex mutex;
  std::map<uint64_t, std::shared_ptr<const EventRecord>> latest_by_stream;
};

void note_shared(const std::shared_ptr<const EventRecord>& moment) {
  auto& [mutex, latest_by_stream] = per_process<SharedMoments>();
  const std::lock_guard lock(mutex);
  latest_by_stream[moment->stream.number] = moment;
}

void for_shared_moments(FunctionRef<void(const EventRecord&)> visit) {
  auto& [mutex, latest_by_stream] = per_process<SharedMoments>();
  const std::lock_guard lock(mutex);
  for (const auto& [stream, moment] : latest_by_stream) visit(*moment);
}

void reach_shared_moments() {
  for_shared_moments([](const EventRecord& moment) { notify(&Observer::reached, moment); });
}

}  // namespace

Event::Event(Kind kind)
    : timed_(kind.is_timed),
      signal_(kind.is_external ? std::make_shared<Signal>() : nullptr),
      shared_(kind.is_shared ? std::make_shared<SharedEvent>() : nullptr) {}

Event::Event(const SharedEvent::Name& name)
    : shared_(std::make_shared<SharedEvent>(name)), is_known_elsewhere_(true) {}

SharedEvent::Name Event::share() {
  if (!shared_) refuse_runtime_call("The event was created without ACL_EVENT_IPC.");
  is_known_elsewhere_ = true;
  return shared_->name();
}

void Event::record(Stream& stream) {
  if (signal_) stream.call({.body = [signal = signal_] { signal->set(true); }});
  if (const std::shared_ptr<Capture> capture = Capture::of(stream)) {
    if (is_known_elsewhere_) not_built("Capturing a record of an event that processes share");
    if (!signal_) replace({}, capture->mark(stream));
    return;
  }
  if (shared_) own_record_ = shared_->record(stream);
  Mark mark = stream.mark(timed_);
  if (shared_ && mark.moment) note_shared(mark.moment);
  replace(std::move(mark));
}

void Event::reset(Stream& stream) {
  if (signal_) stream.call({.body = [signal = signal_] { signal->set(false); }});
  if (!signal_ || !Capture::of(stream)) replace({});
}

bool Event::complete() const {
  if (const auto record = foreign_record()) {
    if (!shared_->is_complete(*record)) return false;
    reach_shared_moments();
    return true;
  }
  const Mark mark = latest();
  if (mark.stream && !mark.stream->reached(mark.position)) return false;
  if (mark.moment) notify(&Observer::reached, *mark.moment);
  return true;
}

void Event::hold_back(Stream& stream) {
  queue_wait(stream);
  if (stream.capture_sink()) return;
  waits_have_ended();
  const std::lock_guard lock(mutex_);
  std::erase_if(waits_, [&](const Mark& wait) { return wait.stream.get() == &stream; });
  waits_.push_back({.stream = stream.shared_from_this(), .position = stream.tail()});
}

bool Event::waits_have_ended() {
  const std::lock_guard lock(mutex_);
  std::erase_if(waits_, [](const Mark& wait) { return wait.stream->reached(wait.position); });
  return waits_.empty();
}

void Event::queue_wait(Stream& stream) const {
  if (const auto record = foreign_record()) {
    if (stream.capture_sink()) not_built("Capturing a wait for another process's event");
    for_shared_moments([&](const EventRecord& moment) { notify(&Observer::awaited, stream.id(), moment); });
    if (shared_->is_complete(*record)) return;
    return stream.call({.body = [shared = shared_, awaited = *record] { shared->wait(awaited); },
                        .name = "A wait",
                        .activity = Activity::other_process});
  }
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

void Event::synchronize(Deadline deadline) const {
  const auto expect = [](bool is_in_time) {
    if (!is_in_time) fail(Status::event_timed_out, "The event was not reached in time.");
  };
  if (const auto record = foreign_record()) {
    expect(shared_->wait(*record, deadline));
    return reach_shared_moments();
  }
  const Mark mark = latest();
  if (!mark.stream) return;
  expect(mark.stream->wait_for(mark.position, deadline));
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

std::optional<SharedEvent::Record> Event::foreign_record() const {
  if (!is_known_elsewhere_) return std::nullopt;
  const SharedEvent::Record record = shared_->latest();
  return record == own_record_ ? std::nullopt : std::optional(record);
}

void Event::replace(Mark mark, Capture::Point captured) {
  const std::lock_guard lock(mutex_);
  std::swap(mark_, mark);
  captured_ = std::move(captured);
}

HandleTable<Event>& events() { return per_process<HandleTable<Event>>(); }

}  // namespace foothill::runtime
