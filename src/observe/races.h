// Finds accesses that nothing orders. Each stream has a vector clock, and the host's threads share one.
// Tasks are judged when they are submitted, so the verdict does not depend on how fast a stream runs.
#pragma once

#include <map>
#include <unordered_map>

#include "device/observer.h"
#include "observe/findings.h"
#include "observe/footprint.h"
#include "observe/ledger.h"

namespace foothill::observe {

// One stream's recent accesses.
class History {
 public:
  struct Entry {
    Party party;
    Footprint bytes{ByteRange{}};
    Access access;
    uint64_t tick;    // of the stream's clock
    uint64_t serial;  // the ledger's, then
  };

  // Replaces an earlier entry of the same extent and kind.
  void add(const Call& call, const MemoryAccess& access, uint64_t tick, uint64_t serial);
  uint64_t latest() const { return latest_; }
  void forget_until(uint64_t tick);
  void forget(ByteRange range);
  // The latest entry after `tick` that shares a byte with `bytes`, where one of the two writes; or null.
  const Entry* conflict(const Footprint& bytes, bool writes, uint64_t tick) const;

 private:
  // Ranges of one magnitude are ordered by their starts, which bounds the search for those around an address.
  struct Key {
    int magnitude;
    uintptr_t begin;
    uintptr_t end;
    bool writes;

    auto operator<=>(const Key&) const = default;
  };

  void forget_older_half();

  std::map<Key, Entry> entries_;
  uint64_t magnitudes_ = 0;  // a bit for each that may be present
  uint64_t latest_ = 0;
};

class Races {
 public:
  explicit Races(const Ledger& ledger) : ledger_(ledger) {}

  void submit(StreamId stream, const Call& call);
  // Checks that the host has waited for all work on the memory.
  void free(const Allocation& allocation, Origin origin);

  void record(Moment& moment);
  void await(StreamId stream, const Moment& moment);
  void reach(const Moment& moment);
  void synchronize(StreamId stream);

 private:
  using Clock = std::vector<uint64_t>;  // by the lanes' order

  struct Lane {
    Clock clock;
    History history;
  };

  size_t lane_of(StreamId stream);
  void tell_host(const Clock& clock);
  const History::Entry* conflict(const Footprint& bytes, bool writes, const Clock& known) const;
  bool knows_all(const Clock& known) const;
  void check(const Call& call, const Clock& known, bool on_host) const;

  const Ledger& ledger_;
  std::unordered_map<uint64_t, size_t> places_;
  std::vector<Lane> lanes_;
  Clock host_;
};

}  // namespace foothill::observe
