// Which steps matter, how long each temporary lives, and so where it can lie.
#include <algorithm>
#include <map>

#include "device/collective.h"
#include "device/map.h"
#include "plan/passes.h"

namespace foothill {
namespace {

bool is_temporary(const Operand& operand) { return operand.storage.is_temporary(); }

// Such as a check, which is there only to fault.
bool has_no_results(const Launch& step) {
  return step.primitive != Map::kName && std::ranges::all_of(step.operands, [](const Operand& operand) {
           return operand.access == Access::read;
         });
}

}  // namespace

bool may_store_ahead_of(const Launch& step, const Operand& target) {
  return is_temporary(target) || !kernel_for(step)->may_fault(step);
}

bool has_temporaries(const Launch& step) { return std::ranges::any_of(step.operands, is_temporary); }

std::vector<Lifetime> lifetimes(std::span<const Launch> steps, size_t temporaries) {
  std::vector<Lifetime> lives(temporaries);
  for (int step = 0; step < steps.size(); ++step) {
    for (const Operand& operand : steps[step].operands) {
      if (!is_temporary(operand)) continue;
      Lifetime& life = lives[operand.storage.index];
      if (life.last < 0) life.first = step;
      life.last = step;
    }
  }
  return lives;
}

void drop_dead_steps(std::vector<Launch>& steps, size_t temporaries) {
  std::vector<bool> read_later;
  const auto wanted = [&](const Operand& operand) {
    return operand.access != Access::read && operand.view.present() && operand.view.numel() > 0 &&
           (!is_temporary(operand) || (!read_later.empty() && read_later[operand.storage.index]));
  };
  for (size_t index = steps.size(); index-- > 0;) {
    Launch& step = steps[index];
    const bool stays = has_no_results(step) || step.primitive == Collective::kName;
    if (!stays && std::ranges::none_of(step.operands, wanted)) step.operands.clear();
    for (const Operand& operand : step.operands) {
      if (operand.access == Access::write || !is_temporary(operand)) continue;
      read_later.resize(temporaries);
      read_later[operand.storage.index] = true;
    }
  }
  std::erase_if(steps, [](const Launch& step) { return step.operands.empty(); });
}

Workspace lay_out_workspace(std::span<const Launch> steps, std::span<const int64_t> bytes) {
  const std::vector<Lifetime> lives = lifetimes(steps, bytes.size());
  Workspace workspace{.offsets = std::vector<int64_t>(bytes.size(), -1)};
  std::map<int64_t, int32_t> placed;  // by offset
  for (int step = 0; step < steps.size(); ++step) {
    for (const Operand& operand : steps[step].operands) {
      if (!is_temporary(operand) || workspace.offsets[operand.storage.index] >= 0) continue;
      std::erase_if(placed, [&](const auto& entry) { return lives[entry.second].last < step; });
      const int64_t size = bytes[operand.storage.index];
      int64_t offset = 0;
      for (const auto& [begin, neighbor] : placed) {
        if (offset + size <= begin) break;
        offset = round_up(begin + bytes[neighbor], kCacheLine);
      }
      workspace.offsets[operand.storage.index] = offset;
      if (size > 0) placed.emplace(offset, operand.storage.index);
      workspace.bytes = std::max(workspace.bytes, checked_add(offset, size));
    }
  }
  return workspace;
}

}  // namespace foothill
