#include <cstring>

#include "cpu/copy/tile_copy.h"
#include "cpu/index/index.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

constexpr std::array<std::byte, 16> kZero{};

template <int64_t kWidth>
void gather_tiles(const IndexWalk& walk, std::byte* result, const std::byte* source, int64_t begin,
                  int64_t end) {
  const TileStrides to_steps = walk.listed_steps();
  const TileStrides from_steps = walk.indexed_steps();
  walk.visit_runs(begin, end, [=](IndexWalk::Run run) {
    const bool skipped = run.indexed == IndexWalk::kSkipped;
    std::byte* to = result + run.listed * kWidth;
    const std::byte* from = skipped ? kZero.data() : source + run.indexed * kWidth;
    if (run.length == 1) {
      std::memcpy(to, from, kWidth);
    } else {
      move_tile(to, to_steps, from, skipped ? TileStrides{} : from_steps, 1, run.length, kWidth);
    }
  });
}

class GatherKernel final : public IndexKernel {
  bool may_fault(const Launch& launch) const override { return !launch.as<prim::Gather>().rule.in_range; }

  void run(const Launch& launch) const override {
    const auto& attributes = launch.as<prim::Gather>();
    const View& source = launch[0];
    const View& result = launch[2];
    const IndexWalk walk(source, attributes.axis, launch[1], attributes.rule, result);
    const int64_t tile_bytes = 2 * bytes_of(result.dtype, walk.largest_tile());
    parallel_for(walk.tile_count(), tile_bytes, [&](int64_t begin, int64_t end) {
      with_width(result.dtype,
                 [&]<int64_t kWidth>() { gather_tiles<kWidth>(walk, result.base, source.base, begin, end); });
    });
  }
};

const Registration<prim::Gather, GatherKernel> kGather;

}  // namespace
}  // namespace foothill::cpu
