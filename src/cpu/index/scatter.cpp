// Short runs are applied one after another. Others are grouped by destination, so that threads share no
// element and a 16-bit sum is rounded once.
#include <algorithm>
#include <span>
#include <vector>

#include "cpu/copy/tile_copy.h"
#include "cpu/elements.h"
#include "cpu/index/index.h"
#include "cpu/simd/convert.h"
#include "cpu/simd/functions.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

using prim::Combine;
using Run = IndexWalk::Run;

constexpr int64_t kShortestGroupedRun = 64;

template <class Visit>
void visit_in_order(const IndexWalk& walk, const Visit& visit) {
  if (!walk.tiles_are_apart()) return walk.visit_runs(0, walk.tile_count(), visit);
  parallel_for(walk.tile_count(), 2 * walk.largest_tile() * sizeof(int64_t),
               [&](int64_t begin, int64_t end) { walk.visit_runs(begin, end, visit); });
}

template <int64_t kWidth>
void replace_in_order(const IndexWalk& walk, std::byte* target, const std::byte* updates) {
  const TileStrides to_steps = walk.indexed_steps();
  const TileStrides from_steps = walk.listed_steps();
  visit_in_order(walk, [=](Run run) {
    if (run.indexed == IndexWalk::kSkipped) return;
    std::byte* to = target + run.indexed * kWidth;
    const std::byte* from = updates + run.listed * kWidth;
    if (run.length == 1) {
      std::memcpy(to, from, kWidth);
    } else {
      move_tile(to, to_steps, from, from_steps, 1, run.length, kWidth);
    }
  });
}

template <class T>
void add_in_order(const IndexWalk& walk, std::byte* target, const std::byte* updates) {
  const int64_t to_step = walk.indexed_steps().column;
  const int64_t from_step = walk.listed_steps().column;
  visit_in_order(walk, [=](Run run) {
    if (run.indexed == IndexWalk::kSkipped) return;
    for (int64_t column = 0; column < run.length; ++column) {
      const int64_t to = run.indexed + column * to_step;
      put<T>(target, to, get<T>(target, to) + get<T>(updates, run.listed + column * from_step));
    }
  });
}

// False, with nothing done, where the work needs a wider type or another function.
bool try_in_order(const IndexWalk& walk, const View& target, const View& updates, Combine combine) {
  if (combine == Combine::replace) {
    with_width(target.dtype,
               [&]<int64_t kWidth>() { replace_in_order<kWidth>(walk, target.base, updates.base); });
    return true;
  }
  if (combine != Combine::add) return false;
  switch (target.dtype) {
    case DType::f32: add_in_order<float>(walk, target.base, updates.base); return true;
    case DType::f64: add_in_order<double>(walk, target.base, updates.base); return true;
    case DType::i64: add_in_order<uint64_t>(walk, target.base, updates.base); return true;
    default: return false;
  }
}

BlockFunction function_of(Combine combine, DType type) {
  const bool grows = combine == Combine::add || combine == Combine::maximum;
  if (type == DType::boolean) return block_function(grows ? Function::bit_or : Function::bit_and, type);
  if (combine == Combine::add) return block_function(Function::add, type);
  if (combine == Combine::multiply) return block_function(Function::mul, type);
  return block_function(grows ? Function::maximum : Function::minimum, type);
}

// One side's runs, seen as dense blocks of the compute type.
class Blocks {
 public:
  Blocks(const View& view, TileStrides steps, int64_t longest)
      : base_(view.base),
        width_(bytes_of(view.dtype)),
        steps_(steps),
        widen_(converter(view.dtype, compute_type(view.dtype))),
        narrow_(converter(compute_type(view.dtype), view.dtype)),
        is_wide_(view.dtype == compute_type(view.dtype)),
        packed_(longest * width_),
        wide_(bytes_of(compute_type(view.dtype), longest)) {}

  // The run itself, if it is such a block already.
  std::byte* load(int64_t offset, int64_t length) const {
    std::byte* run = base_ + offset * width_;
    if (is_strided(length)) {
      move_tile(packed_.get(), kDense, run, steps_, 1, length, width_);
      run = packed_.get();
    }
    if (is_wide_) return run;
    widen_(wide_.get(), run, length);
    return wide_.get();
  }

  // Writes back what `load` gave.
  void store(int64_t offset, int64_t length) const {
    std::byte* run = base_ + offset * width_;
    if (!is_wide_) narrow_(is_strided(length) ? packed_.get() : run, wide_.get(), length);
    if (is_strided(length)) move_tile(run, steps_, packed_.get(), kDense, 1, length, width_);
  }

 private:
  static constexpr TileStrides kDense{0, 1};

  bool is_strided(int64_t length) const { return length > 1 && steps_.column != 1; }

  std::byte* base_;
  int64_t width_;
  TileStrides steps_;
  Converter widen_;
  Converter narrow_;
  bool is_wide_;
  Scratch<std::byte> packed_;
  Scratch<std::byte> wide_;
};

void replace_groups(const IndexWalk& walk, const View& target, const View& updates,
                    std::span<const Run> runs) {
  const int64_t width = bytes_of(target.dtype);
  for (size_t at = 0; at < runs.size(); ++at) {
    const Run& run = runs[at];
    if (at + 1 < runs.size() && runs[at + 1].indexed == run.indexed) continue;
    move_tile(target.base + run.indexed * width, walk.indexed_steps(), updates.base + run.listed * width,
              walk.listed_steps(), 1, run.length, width);
  }
}

void combine_groups(const IndexWalk& walk, const View& target, const View& updates, Combine combine,
                    std::span<const Run> runs) {
  const BlockFunction function = function_of(combine, compute_type(target.dtype));
  const Blocks totals(target, walk.indexed_steps(), walk.longest_run());
  const Blocks terms(updates, walk.listed_steps(), walk.longest_run());
  for (size_t at = 0; at < runs.size();) {
    const Run& first = runs[at];
    std::byte* total = totals.load(first.indexed, first.length);
    for (; at < runs.size() && runs[at].indexed == first.indexed; ++at) {
      const std::array<const void*, 2> arguments = {total, terms.load(runs[at].listed, first.length)};
      function(total, arguments.data(), first.length);
    }
    totals.store(first.indexed, first.length);
  }
}

void scatter_by_groups(const IndexWalk& walk, const View& target, const View& updates, Combine combine) {
  std::vector<Run> runs;
  walk.visit_runs(0, walk.tile_count(), [&](Run run) {
    if (run.indexed != IndexWalk::kSkipped) runs.push_back(run);
  });
  std::ranges::stable_sort(runs, {}, &Run::indexed);
  const auto next_group = [&](int64_t at) {
    return at == 0 ? runs.begin() : std::ranges::upper_bound(runs, runs[at - 1].indexed, {}, &Run::indexed);
  };
  const int64_t run_bytes = 2 * bytes_of(target.dtype, std::max(walk.longest_run(), kShortestGroupedRun));
  parallel_for(std::ssize(runs), run_bytes, [&](int64_t begin, int64_t end) {
    const std::span<const Run> groups(next_group(begin), next_group(end));
    if (combine == Combine::replace) return replace_groups(walk, target, updates, groups);
    combine_groups(walk, target, updates, combine, groups);
  });
}

class ScatterKernel final : public IndexKernel {
  std::string_view declines(const Launch& launch) const override {
    const Combine combine = launch.as<prim::Scatter>().combine;
    const DType dtype = launch[2].dtype;
    const bool computes = converter(dtype, compute_type(dtype)) != nullptr &&
                          function_of(combine, compute_type(dtype)) != nullptr;
    return combine == Combine::replace || computes ? "" : "this reduction";
  }

  ElementUse element_use(const Launch& launch) const override {
    return launch.as<prim::Scatter>().combine == Combine::replace ? ElementUse::moves : ElementUse::computes;
  }

  void run(const Launch& launch) const override {
    const auto& [axis, combine, rule] = launch.as<prim::Scatter>();
    const View& updates = launch[1];
    const View& target = launch[2];
    if (updates.numel() == 0) return;
    const IndexWalk walk(target, axis, launch[0], rule, updates);
    if (walk.longest_run() < kShortestGroupedRun && try_in_order(walk, target, updates, combine)) return;
    scatter_by_groups(walk, target, updates, combine);
  }
};

const Registration<prim::Scatter, ScatterKernel> kScatter;

}  // namespace
}  // namespace foothill::cpu
