#include "runtime/faults.h"

#include <algorithm>
#include <new>

#include "base/error.h"
#include "base/host/per_process.h"

namespace foothill::runtime {
namespace {

// Bounds what a loop that faults and never waits can pile up.
constexpr int kMaxOnOneStream = 16;

[[noreturn]] void throw_with_culprit(std::string_view culprit, const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const Error& error) {
    throw EarlierFailure(error.status(), text("{}: {}", culprit, error.what()));
  } catch (const std::bad_alloc&) {
    throw EarlierFailure(Status::out_of_memory, text("{}: The host has no memory left.", culprit));
  } catch (const std::exception& error) {
    throw EarlierFailure(Status::internal, text("{}: {}", culprit, error.what()));
  }
}

}  // namespace

void Faults::add_stream() {
  const std::lock_guard lock(mutex_);
  pending_.reserve(pending_.size() + streams_ + 1);
  ++streams_;
}

void Faults::remove_stream() {
  const std::lock_guard lock(mutex_);
  --streams_;
}

void Faults::add(QueuePosition place, std::string_view culprit, std::exception_ptr cause) noexcept {
  const std::lock_guard lock(mutex_);
  const auto is_earlier = [&](const Fault& fault) { return fault.place.is_at_or_before(place); };
  const auto earlier = std::ranges::count_if(pending_, is_earlier);
  try {
    pending_.reserve(pending_.size() + streams_ + 1);
  } catch (const std::bad_alloc&) {
    if (earlier > 0 || pending_.size() == pending_.capacity()) return;
  }
  if (earlier >= kMaxOnOneStream) {
    pending_.erase(std::find_if(pending_.rbegin(), pending_.rend(), is_earlier).base() - 1);
  }
  pending_.push_back({.place = place, .serial = serials_++, .culprit = culprit, .cause = std::move(cause)});
  any_ = true;
}

void Faults::pass_on(QueuePosition leader, QueuePosition follower) {
  if (!any_) return;
  const std::lock_guard lock(mutex_);
  const auto known = [&](const Fault& fault) { return fault.place.is_at_or_before(follower); };
  pending_.reserve(2 * pending_.size() + streams_);
  for (size_t index = 0, count = pending_.size(); index < count; ++index) {
    Fault copy = pending_[index];
    const auto is_twin = [&](const Fault& other) { return other.serial == copy.serial && known(other); };
    if (!copy.place.is_at_or_before(leader) || std::ranges::any_of(pending_, is_twin)) continue;
    if (std::ranges::count_if(pending_, known) >= kMaxOnOneStream) return;
    copy.place = follower;
    pending_.push_back(std::move(copy));
  }
}

bool Faults::is_pending(QueuePosition place) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(pending_, [&](const Fault& fault) {
    return fault.place.stream.number == place.stream.number && fault.place.position == place.position;
  });
}

void Faults::set_listener(Listener listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
}

void Faults::report(FunctionRef<bool(const QueuePosition&)> relevant) {
  if (!any_) return;
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(pending_, relevant, &Fault::place);
  if (found == pending_.end()) return;
  const Fault first = std::move(*found);  // its place and serial stay
  const auto is_covered = [&](const QueuePosition& place) {
    return place.stream.number == first.place.stream.number && relevant(place);
  };
  for (auto next = found; next != pending_.end();
       next = std::ranges::find_if(pending_, is_covered, &Fault::place)) {
    std::erase_if(pending_, [serial = next->serial](const Fault& fault) { return fault.serial == serial; });
  }
  any_ = !pending_.empty();
  const Listener listener = listener_;
  lock.unlock();
  try {
    throw_with_culprit(first.culprit, first.cause);
  } catch (const Error& error) {
    if (listener) listener(first.place, error.status());
    throw;
  }
}

void Faults::report_on_device(int device) {
  report([&](const QueuePosition& place) { return place.stream.device == device; });
}

void Faults::report_any() {
  report([](const QueuePosition&) { return true; });
}

Faults& faults() { return per_process<Faults>(); }

}  // namespace foothill::runtime
