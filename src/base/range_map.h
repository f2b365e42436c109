// Values for disjoint ranges of addresses.
#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include "base/view.h"

namespace foothill {

template <class T>
class RangeMap {
 public:
  // Null if the address has no value.
  const T* at(uintptr_t address) const {
    const auto found = by_end_.upper_bound(address);
    return found != by_end_.end() && found->second.begin <= address ? &found->second.value : nullptr;
  }

  T* at(uintptr_t address) { return const_cast<T*>(std::as_const(*this).at(address)); }

  // Calls `visit(part, value)` for the parts of `range` that have values, in order, until it returns true.
  template <class Visit>
  bool any_in(ByteRange range, const Visit& visit) const {
    for (auto next = by_end_.upper_bound(range.begin); next != by_end_.end(); ++next) {
      const ByteRange part{std::max(next->second.begin, range.begin), std::min(next->first, range.end)};
      if (part.begin >= part.end) break;
      if (visit(part, next->second.value)) return true;
    }
    return false;
  }

  void assign(ByteRange range, T value) {
    if (const auto same = by_end_.find(range.end);
        same != by_end_.end() && same->second.begin == range.begin) {
      same->second.value = std::move(value);
      return;
    }
    erase(range);
    if (range.size() > 0) by_end_.emplace(range.end, Piece{range.begin, std::move(value)});
  }

  void erase(ByteRange range) {
    auto next = by_end_.upper_bound(range.begin);
    while (range.size() > 0 && next != by_end_.end() && next->second.begin < range.end) {
      if (next->second.begin < range.begin) by_end_.emplace_hint(next, range.begin, next->second);
      if (next->first > range.end) {
        next->second.begin = range.end;
        return;
      }
      next = by_end_.erase(next);
    }
  }

 private:
  struct Piece {
    uintptr_t begin;
    T value;
  };

  std::map<uintptr_t, Piece> by_end_;
};

}  // namespace foothill
