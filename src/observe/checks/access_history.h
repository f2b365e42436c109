// One stream's recent accesses, indexed so that a search meets few that lie elsewhere.
#pragma once

#include <map>

#include "observe/checks/footprint.h"
#include "observe/findings.h"

namespace foothill::observe {

class History {
 public:
  struct Entry {
    Party party;
    Access access;
    uint64_t tick;    // of the stream's clock
    uint64_t serial;  // the ledger's, then
  };

  // Replaces an earlier read, or write, of the very same bytes.
  void add(const Call& call, const MemoryAccess& access, uint64_t tick, uint64_t serial);
  uint64_t latest() const { return latest_; }
  void forget_until(uint64_t tick);
  void forget(ByteRange range);
  // An entry after `tick` that shares a byte with `bytes`, where one of the two writes; or null. Of a few
  // such, it is the latest.
  const Entry* conflict(const Footprint& bytes, bool writes, uint64_t tick) const;

 private:
  // Accesses whose extents are below 2^magnitude bytes and begin in one aligned block of that size, which
  // bounds the search for those around an address.
  struct GroupKey {
    int magnitude;
    uintptr_t block;
    bool writes;
    int64_t period;  // as Footprint::period

    auto operator<=>(const GroupKey&) const = default;
  };

  // The columns of a matrix have nearly the same extent, so they are told apart by their offset modulo the
  // row pitch.
  struct Key {
    int64_t phase;
    Footprint bytes;

    auto operator<=>(const Key&) const = default;
  };

  struct Group {
    std::map<Key, Entry> entries;
    int64_t widest = 0;  // of their spans of phases
    uint64_t latest = 0;
  };

  class Search;

  void forget_if(FunctionRef<bool(const Key&, const Entry&)> matches);
  void forget_older_half();

  std::map<GroupKey, Group> groups_;
  size_t size_ = 0;
  uint64_t magnitudes_ = 0;  // a bit for each that may be present
  uint64_t latest_ = 0;
  mutable uint64_t dropped_until_ = 0;  // for want of room
};

}  // namespace foothill::observe
