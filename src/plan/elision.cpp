// Copy elision: a temporary that is only made to be copied somewhere is made there.
#include <algorithm>
#include <optional>

#include "device/collective.h"
#include "device/map.h"
#include "plan/overlap.h"
#include "plan/passes.h"

namespace foothill {
namespace {

// If `view` covers a temporary of `bytes` exactly, the order of its axes in memory.
std::optional<Dims> memory_order(const View& view, int64_t bytes) {
  if (view.offset != 0 || view.numel() * (bits_of(view.dtype) / 4) != 2 * bytes) return std::nullopt;
  Dims order = Dims::range(0, view.rank());
  if (view.is_dense()) return order;
  std::ranges::sort(order, std::greater<>(), [&](int64_t axis) { return view.strides[axis]; });
  if (!view.permuted(order).is_dense()) return std::nullopt;
  return order;
}

// `view`, of a temporary whose elements now lie, in order, in `home`.
std::optional<View> relocated(const View& view, const View& home, int64_t bytes) {
  std::optional<View> moved = view;
  if (home.is_dense()) {
    moved->base = home.base;
    moved->offset += home.offset;
    return moved;
  }
  const std::optional<Dims> order = memory_order(view, bytes);
  if (!order) return std::nullopt;
  moved = home.reshaped(view.permuted(*order).shape);
  if (!moved) return std::nullopt;
  Dims inverse = *order;
  for (int axis = 0; axis < view.rank(); ++axis) inverse[(*order)[axis]] = axis;
  moved->dtype = view.dtype;
  return moved->permuted(inverse);
}

// The move of one temporary to the destination of the step `copy`.
class Move {
 public:
  Move(std::span<Launch> steps, int copy, const View& home, int64_t bytes)
      : steps_(steps),
        copy_(copy),
        temporary_(steps[copy].operands[0].storage),
        home_{home, Access::write, steps[copy].operands[1].storage},
        bytes_(bytes) {}

  bool try_over(Lifetime life) {
    for (int step = life.first; step <= life.last; ++step) {
      if (home_changed_ && step < copy_ && !may_store_ahead_of(steps_[step], home_)) return false;
      if (step != copy_ && !(plan_changes(step) && leaves_home_alone(step, step == life.first))) return false;
    }
    for (const auto& [operand, moved] : changes_) *operand = moved;
    return true;
  }

 private:
  bool plan_changes(int step) {
    Launch& launch = steps_[step];
    for (size_t index = 0; index < launch.operands.size(); ++index) {
      Operand& operand = launch.operands[index];
      if (operand.storage != temporary_) continue;
      if (step > copy_ && operand.access != Access::read) return false;
      const std::optional<View> view = relocated(operand.view, home_.view, bytes_);
      if (!view || !kernel_for(launch)->accepts(launch, index, *view)) return false;
      changes_.emplace_back(&operand, Operand{*view, operand.access, home_.storage});
      const bool copies_home =
          launch.primitive == Copy::kName && identical(launch.operands[0], changes_.back().second);
      home_changed_ |= operand.access != Access::read && !copies_home;
    }
    return true;
  }

  // Before the copy, the home's old contents may be read only by the elementwise step that replaces them.
  bool leaves_home_alone(int step, bool is_first) const {
    const Launch& launch = steps_[step];
    const bool elementwise = launch.primitive == Map::kName || launch.primitive == Copy::kName;
    return std::ranges::all_of(launch.operands, [&](const Operand& operand) {
      if (!overlap(operand, home_)) return true;
      if (operand.access != Access::read) return false;
      return step > copy_ ||
             (is_first && elementwise && changes_.size() == 1 && identical(operand, changes_[0].second));
    });
  }

  std::span<Launch> steps_;
  int copy_;
  Storage temporary_;
  Operand home_;
  int64_t bytes_;
  bool home_changed_ = false;
  std::vector<std::pair<Operand*, Operand>> changes_;
};

}  // namespace

void elide_copies(std::vector<Launch>& steps, std::span<const int64_t> bytes) {
  std::vector<Lifetime> lives = lifetimes(steps, bytes.size());
  for (int step = static_cast<int>(steps.size()) - 1; step >= 0; --step) {
    if (steps[step].primitive != Copy::kName) continue;
    std::vector<Operand>& operands = steps[step].operands;
    const Operand& from = operands[0];
    const Operand& to = operands[1];
    if (identical(from, to)) operands.clear();
    if (operands.empty() || !from.storage.is_temporary() || from.storage == to.storage) continue;
    const Lifetime life = lives[from.storage.index];
    const std::optional<Dims> order = memory_order(from.view, bytes[from.storage.index]);
    if (!order || !Move(steps, step, to.view.permuted(*order), bytes[from.storage.index]).try_over(life)) {
      continue;
    }
    if (to.storage.is_temporary()) {
      Lifetime& host = lives[to.storage.index];
      host = {std::min(host.first, life.first), std::max(host.last, life.last)};
    }
    operands.clear();
  }
  std::erase_if(steps, [](const Launch& step) { return step.operands.empty(); });
}

}  // namespace foothill
