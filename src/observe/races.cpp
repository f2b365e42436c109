#include "observe/races.h"

#include <bit>

namespace foothill::observe {
namespace {

// Past this, a stream's older accesses are forgotten, which bounds a program that never waits.
constexpr size_t kMostEntries = size_t{1} << 15;
constexpr size_t kMostIdleEntries = 1024;

void join(std::vector<uint64_t>& clock, const std::vector<uint64_t>& other) {
  clock.resize(std::max(clock.size(), other.size()));
  for (size_t lane = 0; lane < other.size(); ++lane) clock[lane] = std::max(clock[lane], other[lane]);
}

std::string_view verb(Access access) {
  return access == Access::read ? "reads" : access == Access::write ? "writes" : "may write";
}

std::string_view participle(Access access) { return access == Access::read ? "read" : "written"; }

std::string_view advice_for(bool on_host, bool reused) {
  if (on_host) return "A blocking copy or memset waits for no stream. Synchronise that stream first.";
  if (reused) {
    return "Call tensor.record_stream(stream) on the tensor that the other stream uses, or keep that tensor "
           "until its own stream has waited for the other.";
  }
  return "Make this stream wait for the other first: stream.wait_stream(other), or aclrtRecordEvent and "
         "aclrtStreamWaitEvent.";
}

}  // namespace

void History::add(const Call& call, const MemoryAccess& access, uint64_t tick, uint64_t serial) {
  Footprint bytes(access.view);
  const ByteRange range = bytes.extent();
  const Key key{.magnitude = static_cast<int>(std::bit_width(range.size())),
                .begin = range.begin,
                .end = range.end,
                .writes = access.access != Access::read};
  magnitudes_ |= uint64_t{1} << key.magnitude;
  latest_ = tick;
  // Member by member, so that a loop's later rounds allocate nothing.
  Entry& entry = entries_[key];
  entry.party.operator_name = call.name;
  entry.party.argument = call.arguments[access.argument].name;
  entry.party.shape = call.arguments[access.argument].view.shape;
  entry.party.origin = call.origin;
  entry.bytes = std::move(bytes);
  entry.access = access.access;
  entry.tick = tick;
  entry.serial = serial;
  if (entries_.size() >= kMostEntries) forget_older_half();
}

void History::forget_older_half() {
  std::vector<uint64_t> ticks;
  ticks.reserve(entries_.size());
  for (const auto& [ignored, kept] : entries_) ticks.push_back(kept.tick);
  std::ranges::nth_element(ticks, ticks.begin() + kMostEntries / 2);
  std::erase_if(entries_, [&](const auto& item) { return item.second.tick <= ticks[kMostEntries / 2]; });
}

// Entries that stay do no harm, as every search is for later ones. Sweeping them would cost more.
void History::forget_until(uint64_t tick) {
  if (tick >= latest_ && entries_.size() > kMostIdleEntries) *this = {};
}

void History::forget(ByteRange range) {
  std::erase_if(entries_,
                [&](const auto& item) { return range.intersects({item.first.begin, item.first.end}); });
}

const History::Entry* History::conflict(const Footprint& bytes, bool writes, uint64_t tick) const {
  const ByteRange range = bytes.extent();
  const Entry* found = nullptr;
  for (uint64_t left = tick < latest_ ? magnitudes_ : 0; left != 0; left &= left - 1) {
    const int magnitude = std::countr_zero(left);
    const uintptr_t earliest = range.begin - std::min(range.begin, uintptr_t{1} << magnitude);
    const auto last = entries_.lower_bound({.magnitude = magnitude, .begin = range.end});
    for (auto next = entries_.lower_bound({.magnitude = magnitude, .begin = earliest}); next != last;
         ++next) {
      const auto& [key, entry] = *next;
      if (entry.tick <= tick || key.end <= range.begin || !(writes || key.writes)) continue;
      if (!bytes.shares_a_byte_with(entry.bytes)) continue;
      found = &entry;
      tick = entry.tick;
    }
  }
  return found;
}

void Races::submit(StreamId stream, const Call& call) {
  if (stream.number == kHostStream.number) return check(call, host_, /*on_host=*/true);
  const size_t place = lane_of(stream);
  auto& [clock, history] = lanes_[place];
  join(clock, host_);
  const uint64_t tick = ++clock[place];
  check(call, clock, /*on_host=*/false);
  for (const MemoryAccess& access : call.accesses) history.add(call, access, tick, ledger_.serial());
}

void Races::free(const Allocation& allocation, Origin origin) {
  const History::Entry* earlier = conflict(Footprint(allocation.range), /*writes=*/true, host_);
  if (earlier == nullptr) return;
  const bool pinned = allocation.kind == MemoryKind::pinned;
  const Party& party = earlier->party;
  report({.check = pinned ? Check::race : Check::freed,
          .message = text("{} of {} was freed, but the host has not waited for the stream that {} it.",
                          party.argument, party.operator_name, verb(earlier->access)),
          .party = party,
          .other_did = "freed",
          .other = {.operator_name = pinned ? "aclrtFreeHost" : "aclrtFree", .origin = origin},
          .advice = "Synchronise the stream, or an event recorded after this call, before freeing."});
  for (Lane& lane : lanes_) lane.history.forget(allocation.range);
}

void Races::record(Moment& moment) { moment.clock = lanes_[lane_of(moment.stream)].clock; }

void Races::await(StreamId stream, const Moment& moment) {
  join(lanes_[lane_of(stream)].clock, moment.clock);
}

void Races::reach(const Moment& moment) { tell_host(moment.clock); }

// A device's synchronisation names all its streams, and most have never had work.
void Races::synchronize(StreamId stream) {
  if (const auto found = places_.find(stream.number); found != places_.end())
    tell_host(lanes_[found->second].clock);
}

size_t Races::lane_of(StreamId stream) {
  const auto [found, is_new] = places_.try_emplace(stream.number, lanes_.size());
  if (is_new) {
    lanes_.emplace_back();
    host_.push_back(0);
  }
  return found->second;
}

void Races::tell_host(const Clock& clock) {
  for (size_t lane = 0; lane < clock.size(); ++lane) {
    if (clock[lane] <= host_[lane]) continue;
    host_[lane] = clock[lane];
    lanes_[lane].history.forget_until(clock[lane]);
  }
}

const History::Entry* Races::conflict(const Footprint& bytes, bool writes, const Clock& known) const {
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (const auto* found = lanes_[lane].history.conflict(bytes, writes, known[lane])) return found;
  }
  return nullptr;
}

bool Races::knows_all(const Clock& known) const {
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (known[lane] < lanes_[lane].history.latest()) return false;
  }
  return true;
}

void Races::check(const Call& call, const Clock& known, bool on_host) const {
  if (knows_all(known)) return;
  for (const MemoryAccess& access : call.accesses) {
    const Footprint bytes(access.view);
    const History::Entry* earlier = conflict(bytes, access.access != Access::read, known);
    if (earlier == nullptr) continue;
    const Region* region = ledger_.region_at(bytes.extent().begin);
    const bool reused = region != nullptr && region->serial > earlier->serial;
    const Party party = party_of(call, access.argument);
    const Party& other = earlier->party;
    report({.check = Check::race,
            .message = text("{} {} {}, and {} {} the same memory as {} on {} stream. {}", call.name,
                            verb(access.access), party.argument, other.operator_name, verb(earlier->access),
                            other.argument, on_host ? "a" : "another",
                            reused ? "It was freed and handed out again before that stream was waited for."
                                   : "Nothing orders the two."),
            .party = party,
            .other_did = participle(earlier->access),
            .other = other,
            .advice = std::string(advice_for(on_host, reused))});
    return;  // one wait would most likely mend the call's other races too
  }
}

}  // namespace foothill::observe
