#include "observe/checks/access_history.h"

#include <algorithm>
#include <bit>

#include "device/observer.h"

namespace foothill::observe {
namespace {

// Past this, a stream's older accesses are forgotten, which bounds a program that never waits.
constexpr size_t kMaxEntries = size_t{1} << 18;
constexpr size_t kMaxIdleEntries = 1024;
// Going through all of a racing program's conflicts would take quadratic time.
constexpr int kMaxConflicts = 16;

}  // namespace

class History::Search {
 public:
  Search(const Footprint& bytes, uint64_t tick) : bytes_(bytes), tick_(tick) {}

  bool is_over() const { return conflicts_ >= kMaxConflicts; }
  const Entry* found() const { return found_; }

  void visit(const Group& group, int64_t period) {
    if (group.latest <= tick_) return;
    if (period == 0) return visit_phases(group, 0, 1);
    const int64_t count = bytes_.span_within(period) + group.widest - 1;
    if (count >= period) return visit_phases(group, 0, period);
    const int64_t first = (bytes_.phase_within(period) + period - (group.widest - 1)) % period;
    visit_phases(group, first, first + count);
    visit_phases(group, 0, first + count - period);
  }

 private:
  void visit_phases(const Group& group, int64_t first, int64_t end) {
    auto next = group.entries.lower_bound({first, Footprint(ByteRange{})});
    for (; next != group.entries.end() && next->first.phase < end && !is_over(); ++next) {
      const auto& [key, entry] = *next;
      if (entry.tick <= tick_ || !bytes_.shares_a_byte_with(key.bytes)) continue;
      found_ = &entry;
      tick_ = entry.tick;
      ++conflicts_;
    }
  }

  const Footprint& bytes_;
  uint64_t tick_;
  const Entry* found_ = nullptr;
  int conflicts_ = 0;
};

void History::add(const Call& call, const MemoryAccess& access, uint64_t tick, uint64_t serial) {
  Footprint bytes(access.view);
  const ByteRange range = bytes.extent();
  const int magnitude = static_cast<int>(std::bit_width(range.size()));
  const int64_t period = bytes.period();
  magnitudes_ |= uint64_t{1} << magnitude;
  Group& group = groups_[{.magnitude = magnitude,
                          .block = range.begin >> magnitude,
                          .writes = access.access != Access::read,
                          .period = period}];
  latest_ = group.latest = tick;
  if (period != 0) group.widest = std::max(group.widest, bytes.span_within(period));
  const int64_t phase = period == 0 ? 0 : bytes.phase_within(period);
  const auto [place, is_new] = group.entries.try_emplace({phase, std::move(bytes)});
  // Member by member, so that a loop's later rounds allocate nothing.
  Entry& entry = place->second;
  entry.party.operator_name = call.name;
  entry.party.argument = call.arguments[access.argument].name;
  const View& given = call.arguments[access.argument].view;
  entry.party.shape = given.present() ? std::optional(given.shape) : std::nullopt;
  entry.party.origin = call.origin;
  entry.access = access.access;
  entry.tick = tick;
  entry.serial = serial;
  if (is_new && ++size_ >= kMaxEntries) forget_older_half();
}

void History::forget_if(FunctionRef<bool(const Key&, const Entry&)> matches) {
  for (auto next = groups_.begin(); next != groups_.end();) {
    auto& entries = next->second.entries;
    size_ -= std::erase_if(entries, [&](const auto& item) { return matches(item.first, item.second); });
    next = entries.empty() ? groups_.erase(next) : std::next(next);
  }
}

void History::forget_older_half() {
  std::vector<uint64_t> ticks;
  ticks.reserve(size_);
  for (const auto& [where, group] : groups_) {
    for (const auto& [key, entry] : group.entries) ticks.push_back(entry.tick);
  }
  std::ranges::nth_element(ticks, ticks.begin() + kMaxEntries / 2);
  dropped_until_ = ticks[kMaxEntries / 2];
  forget_if([&](const Key&, const Entry& entry) { return entry.tick <= dropped_until_; });
}

// Entries that stay do no harm, as every search is for later ones. Sweeping them would cost more.
void History::forget_until(uint64_t tick) {
  if (tick >= latest_ && size_ > kMaxIdleEntries) *this = {};
}

void History::forget(ByteRange range) {
  forget_if([&](const Key& key, const Entry&) { return range.intersects(key.bytes.extent()); });
}

const History::Entry* History::conflict(const Footprint& bytes, bool writes, uint64_t tick) const {
  if (tick < dropped_until_) {
    dropped_until_ = 0;
    mark_checks_incomplete(
        "a stream made too many different accesses without being waited for, and the race check forgot some");
  }
  const ByteRange range = bytes.extent();
  Search search(bytes, tick);
  for (uint64_t left = tick < latest_ ? magnitudes_ : 0; left != 0; left &= left - 1) {
    const int magnitude = std::countr_zero(left);
    const uintptr_t first = std::max<uintptr_t>(range.begin >> magnitude, 1) - 1;
    const auto last = groups_.lower_bound({.magnitude = magnitude, .block = (range.end >> magnitude) + 1});
    for (auto next = groups_.lower_bound({.magnitude = magnitude, .block = first});
         next != last && !search.is_over(); ++next) {
      if (writes || next->first.writes) search.visit(next->second, next->first.period);
    }
  }
  return search.found();
}

}  // namespace foothill::observe
