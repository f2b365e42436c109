// Checking indices, and turning them into offsets.
#include "cpu/index/index.h"

#include <atomic>
#include <span>

#include "cpu/copy/copy.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

constexpr int64_t kTileElements = 4096;

View without_broadcasting(View view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = 1;
  }
  return view;
}

[[noreturn]] void out_of_range(int64_t index, int64_t size, const prim::IndexRule& rule) {
  index_fault("Index {} in {} is out of range [{}, {}).", index, rule.name, rule.wraps ? -size : 0, size);
}

// Whether every index lies in [0, size) and is not skipped, as is usual.
bool is_plain(const View& index, int64_t size, const prim::IndexRule& rule) {
  if (index.numel() == 0) return true;
  if (rule.skipped && *rule.skipped >= 0 && *rule.skipped < size) return false;
  const std::array views = {&index};
  const TileIterator iterator(views, kTileElements);
  const TileStrides steps = iterator.strides(0);
  std::atomic<uint64_t> signs = 0;
  parallel_for(iterator.tile_count(), iterator.largest_tile() * sizeof(int64_t),
               [&](int64_t begin, int64_t end) {
                 TileIterator::Cursor tile(iterator, begin);
                 uint64_t seen = 0;
                 for (int64_t count = begin; count < end; ++count, tile.advance()) {
                   for (int64_t row = 0; row < tile.rows(); ++row) {
                     const auto* line =
                         reinterpret_cast<const uint64_t*>(index.base) + tile.offset(0) + row * steps.row;
                     for (int64_t column = 0; column < tile.columns(); ++column) {
                       seen |= line[column * steps.column] | (size - 1 - line[column * steps.column]);
                     }
                   }
                 }
                 signs |= seen;
               });
  return signs >> 63 == 0;
}

// Copies an index into `positions`, with each one counted from the front, or kSkipped.
std::span<int64_t> resolve(const View& index, int64_t size, const prim::IndexRule& rule, int64_t* positions) {
  copy_view(View::dense(reinterpret_cast<std::byte*>(positions), index.shape, DType::i64), index);
  const std::span all(positions, index.numel());
  const int64_t least = rule.wraps ? -size : 0;
  const std::optional<int64_t> skipped = rule.skipped;
  for (int64_t& position : all) {
    if (position == skipped) {
      position = IndexWalk::kSkipped;
      continue;
    }
    if (position < least || position >= size) out_of_range(position, size, rule);
    if (position < 0) position += size;
  }
  return all;
}

int64_t offset_at(const View& view, int64_t position) {
  int64_t offset = 0;
  for (int axis = view.rank() - 1; axis > 0; --axis) {
    offset += position % view.shape[axis] * view.strides[axis];
    position /= view.shape[axis];
  }
  return offset + position * view.strides[0];
}

// `indexed` broadcast to the shape of the index, with stride 0 in place of the indexed axes.
View held_still(View indexed, int axis, const Dims& shape) {
  while (indexed.strides.size() > shape.size()) indexed.strides.erase(axis);
  indexed.strides[axis] = 0;
  indexed.shape = shape;
  return indexed;
}

// The strides that broadcast a dense copy of `distinct` back to `shape`.
View spread_over(int64_t* copy, const View& distinct, const Dims& shape) {
  View view = View::dense(reinterpret_cast<std::byte*>(copy), distinct.shape, DType::i64);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1) view.strides[axis] = 0;
  }
  view.shape = shape;
  return view;
}

class CheckIndexKernel final : public IndexKernel {
  bool may_fault(const Launch& /*launch*/) const override { return true; }

  void run(const Launch& launch) const override {
    const auto& [size, rule] = launch.as<prim::CheckIndex>();
    const View index = without_broadcasting(launch[0]);
    if (!is_plain(index, size, rule)) resolve(index, size, rule, Scratch<int64_t>(index.numel()).get());
  }
};

const Registration<prim::CheckIndex, CheckIndexKernel> kCheckIndex;

}  // namespace

IndexWalk::IndexWalk(const View& indexed, int axis, const View& index, const prim::IndexRule& rule,
                     const View& listed)
    : views_{held_still(indexed, axis, index.shape), checked_positions(indexed, axis, index, rule), listed,
             View::dense(nullptr, index.shape, DType::u8)},
      pointers_{&views_[kIndexed], &views_[kOffsets], &views_[kListed], &views_[kOrder]},
      iterator_(pointers_, kTileElements) {}

View IndexWalk::checked_positions(const View& indexed, int axis, const View& index,
                                  const prim::IndexRule& rule) {
  const int count = indexed.rank() - index.rank() + 1;
  View axes{.shape = indexed.shape.first(axis + count).last(count),
            .strides = indexed.strides.first(axis + count).last(count),
            .dtype = indexed.dtype};
  axes = axes.reshaped({axes.numel()}).value_or(axes);
  const View distinct = without_broadcasting(index);
  if (axes.rank() == 1) step_ = axes.strides[0];
  if (axes.rank() == 1 && is_plain(distinct, axes.numel(), rule)) {
    usable_ = {.least = 0, .count = static_cast<uint64_t>(axes.numel())};
    return index;
  }
  const std::span<int64_t> positions =
      resolve(distinct, axes.numel(), rule, resolved_.emplace(distinct.numel()).get());
  if (axes.rank() != 1) {
    for (int64_t& position : positions) {
      if (position != kSkipped) position = offset_at(axes, position);
    }
  }
  return spread_over(positions.data(), distinct, index.shape);
}

}  // namespace foothill::cpu
