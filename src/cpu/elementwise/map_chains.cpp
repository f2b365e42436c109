// Groups queued Maps that work on the same tensors, so that they run together piece by piece. An optimizer
// runs each of its steps over all parameters in turn, and would otherwise read them from memory once for each
// step.
#include <algorithm>
#include <map>
#include <vector>

#include "cpu/elementwise/map.h"

namespace foothill::cpu {
namespace {

// Smaller tensors stay in the cache from one launch to the next anyway.
constexpr int64_t kMinChainedElements = int64_t{128} << 10;

int64_t length_of(const Launch& launch) { return launch.operands.back().view.numel(); }

bool is_flat(const Launch& launch) {
  return std::ranges::all_of(launch.operands, [](const Operand& operand) { return operand.view.is_dense(); });
}

// Launches that have yet to run. No two chains share a byte, so they may run in any order.
class Chains {
 public:
  // False if an operand partly overlaps a tensor that a chain already uses.
  bool try_add(const Launch& launch) {
    if (!is_flat(launch)) return false;
    const size_t index = launches_.size();
    leaders_.push_back(index);
    for (const Operand& operand : launch.operands) {
      const ByteRange range = operand.view.extent();
      const auto next = tensors_.upper_bound(range.begin);
      if (next == tensors_.end() || !next->second.range.intersects(range)) {
        tensors_.emplace_hint(next, range.end, Held{range, length_of(launch), index});
        continue;
      }
      const Held& held = next->second;
      if (!held.range.contains(range) || !range.contains(held.range) || held.length != length_of(launch)) {
        return false;
      }
      join(index, held.launch);
    }
    launches_.push_back(&launch);
    return true;
  }

  void run() {
    std::vector<std::vector<const Launch*>> chains(launches_.size());
    for (size_t index = 0; index < launches_.size(); ++index)
      chains[leader(index)].push_back(launches_[index]);
    for (const auto& chain : chains) {
      if (!chain.empty()) run_chain(chain);
    }
    *this = {};
  }

 private:
  struct Held {
    ByteRange range;
    int64_t length;
    size_t launch;  // the first that uses it
  };

  size_t leader(size_t index) {
    for (; leaders_[index] != index; index = leaders_[index]) leaders_[index] = leaders_[leaders_[index]];
    return index;
  }

  void join(size_t a, size_t b) {
    const auto [first, later] = std::minmax({leader(a), leader(b)});
    leaders_[later] = first;
  }

  std::vector<const Launch*> launches_;
  std::vector<size_t> leaders_;        // for each launch, an earlier one of its chain, or itself
  std::map<uintptr_t, Held> tensors_;  // by their ends
};

}  // namespace

void run_chained(std::span<const Launch* const> maps) {
  const bool pays =
      std::ranges::any_of(maps, [](const Launch* map) { return length_of(*map) >= kMinChainedElements; });
  Chains chains;
  for (const Launch* const& map : maps) {
    if (pays && chains.try_add(*map)) continue;
    chains.run();
    run_chain({&map, 1});
  }
  chains.run();
}

}  // namespace foothill::cpu
