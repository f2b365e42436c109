#include "prim/index/scatter_update.h"

#include <algorithm>

#include "cpu/copy/copy.h"
#include "cpu/kernel.h"
#include "cpu/scratch.h"

namespace foothill::cpu {
namespace {

struct Target {
  int64_t batch;
  int64_t start;
  int64_t row;  // of indices and updates
};

Target read_target(const View& indices, int64_t row, const prim::ScatterUpdate& limits) {
  const auto read = [&](int64_t column) {
    const int64_t at = row * indices.strides[0] + column * indices.strides[1];
    return indices.dtype == DType::i32 ? data<int32_t>(indices)[at] : data<int64_t>(indices)[at];
  };
  const Target target = indices.shape[1] == 2 ? Target{read(0), read(1), row} : Target{row, read(0), row};
  if (target.batch < 0 || target.batch >= limits.batches) {
    index_fault("Row {} of indices names batch {}, but the valid range is 0 to {}.", row, target.batch,
                limits.batches - 1);
  }
  if (target.start < 0 || target.start > limits.room - limits.length) {
    index_fault(
        "Row {} of indices starts at {}, but the valid range is 0 to {}: {} updates go into an axis of {}.",
        row, target.start, limits.room - limits.length, limits.length, limits.room);
  }
  return target;
}

void check_apart(std::span<Target> targets, int64_t length) {
  std::ranges::sort(targets, {}, [](const Target& target) { return std::pair(target.batch, target.start); });
  const auto first = std::ranges::adjacent_find(targets, [&](const Target& a, const Target& b) {
    return a.batch == b.batch && b.start - a.start < length;
  });
  if (first == targets.end()) return;
  fault("Rows {} and {} of indices overlap: they write {} positions of batch {}, from {} and from {}.",
        first[0].row, first[1].row, length, first->batch, first[0].start, first[1].start);
}

class ScatterUpdateKernel final : public MovingKernel {
  bool may_fault(const Launch& launch) const override { return !launch.as<prim::ScatterUpdate>().is_checked; }

  bool accepts(const Launch& /*launch*/, size_t /*operand*/, const View& /*view*/) const override {
    return true;
  }

  void run(const Launch& launch) const override {
    const auto& attributes = launch.as<prim::ScatterUpdate>();
    const size_t count = launch[0].shape[0];
    const Scratch<Target> targets(count);
    for (int64_t row = 0; row < count; ++row) targets[row] = read_target(launch[0], row, attributes);
    if (launch[0].shape[1] == 2) check_apart({targets.get(), count}, attributes.length);
    if (!launch[1].present()) return;

    View from = launch[1];
    View to = launch[2];
    from.shape[0] = 1;
    to.shape = from.shape;
    const Scratch<Shift> shifts(count);
    for (int64_t index = 0; index < count; ++index) {
      const auto [batch, start, row] = targets[index];
      shifts[index] = {batch * to.strides[0] + start * to.strides[attributes.axis], row * from.strides[0]};
    }
    copy_shifted(to, from, {shifts.get(), count});
  }
};

const Registration<prim::ScatterUpdate, ScatterUpdateKernel> kScatterUpdate;

}  // namespace
}  // namespace foothill::cpu
