#include "kernel/recorder.h"

#include <algorithm>

namespace foothill::kernel {

void Recorder::Runs::add(ByteRange run) {
  constexpr size_t kFewRuns = 4096;
  if (!all.empty() && all.back().begin <= run.begin && run.begin <= all.back().end) {
    all.back().end = std::max(all.back().end, run.end);
    return;
  }
  all.push_back(run);
  if (all.size() > 2 * merged + kFewRuns) merge();
}

void Recorder::Runs::merge() {
  std::ranges::sort(all, {}, &ByteRange::begin);
  merged = 0;
  for (const ByteRange run : all) {
    if (merged > 0 && run.begin <= all[merged - 1].end) {
      all[merged - 1].end = std::max(all[merged - 1].end, run.end);
    } else {
      all[merged++] = run;
    }
  }
  all.resize(merged);
}

void Recorder::read(const AccessSite& site, uintptr_t pointer, ByteRange run) {
  Runs& runs = lines_[{&site, pointer}];
  written_.any_in(run, [&](ByteRange own, const Writer& /*writer*/) {
    if (own.begin > run.begin) runs.add({run.begin, own.begin});
    run.begin = own.end;
    return false;
  });
  if (run.size() > 0) runs.add(run);
}

void Recorder::write(const AccessSite& site, uintptr_t pointer, ByteRange run, int64_t block,
                     FunctionRef<bool(ByteRange)> differs) {
  lines_[{&site, pointer}].add(run);
  if (!blocks_synchronize_ && !site.is_atomic) {
    written_.any_in(run, [&](ByteRange part, const Writer& earlier) {
      const bool collides = earlier.block != block && !earlier.site->is_atomic && differs(part);
      if (collides) collisions_.try_emplace({&site, pointer}, earlier, block, part.begin);
      return collides;
    });
  }
  written_.assign(run, {.site = &site, .block = block});
}

bool Recorder::has_read(const AccessSite& site, const View& tile) {
  // Other tiles are soon noted, and would be many.
  constexpr int64_t kFewestRows = 16;
  if (tile.rank() < 2 || tile.numel() < kFewestRows * tile.shape.back()) return false;
  const auto [found, is_new] = tiles_.try_emplace({&site, tile.extent().begin}, tile.shape, tile.strides);
  return !is_new && found->second.first == tile.shape && found->second.second == tile.strides;
}

KernelFootprint Recorder::finish(BlockNamer name_blocks) && {
  KernelFootprint footprint;
  for (auto& [key, runs] : lines_) {
    if (runs.all.empty()) continue;
    runs.merge();
    footprint.lines.push_back({.origin = key.first->origin,
                               .pointer = key.second,
                               .writes = key.first->writes,
                               .runs = std::move(runs.all)});
  }
  for (const auto& [key, collision] : collisions_) {
    footprint.collisions.push_back({.origin = key.first->origin,
                                    .earlier_origin = collision.earlier.site->origin,
                                    .pointer = key.second,
                                    .address = collision.address,
                                    .blocks = name_blocks(collision.earlier.block, collision.block)});
  }
  return footprint;
}

}  // namespace foothill::kernel
