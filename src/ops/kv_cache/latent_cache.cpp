#include "ops/kv_cache/latent_cache.h"

#include "ops/kv_cache/token_cache.h"
#include "prim/index/index.h"
#include "prim/iota.h"
#include "prim/reduce/norm.h"

namespace foothill::ops {
namespace {

constexpr int64_t kPieceBytes = 32;

}  // namespace

Tensor rms_norm_fp32(const Tensor& x, const In& gamma, double epsilon) {
  const int64_t width = x.size(-1);
  gamma.expect(kModelFloats);
  gamma.expect_shape({width});
  require(width > 0, "Tensor {} must not be empty.", gamma.name());
  return prim::rms_norm({x, gamma, {}, epsilon}).y;
}

LatentCache::LatentCache(const Out& cache, int head, int64_t width, bool nz) : cache_(cache) {
  cache.built_for(kModelFloats | kI8 | kFloat8);
  require(cache.size(head) == 1 && cache.size(-1) == width,
          "Tensor {} has shape {}, but must hold one head of {} elements, with the head on axis {}.",
          cache.name(), cache.shape(), width, head);
  view_ = cache.rank() == 3 ? Tensor(cache) : cache.squeeze(head);
  if (!nz) return;
  const int64_t bytes = bytes_of(cache.dtype(), width);
  require(bytes > 0 && bytes % kPieceBytes == 0,
          "Tensor {} has shape {}, but in NZ a token must fill pieces of {} bytes.", cache.name(),
          cache.shape(), kPieceBytes);
  pieces_ = bytes / kPieceBytes;
}

void LatentCache::expect_blocks_of(const LatentCache& other) const {
  require(blocks() == other.blocks() && block_size() == other.block_size(),
          "Tensor {} has shape {}, and so other blocks than {}, which has shape {}.", cache_.name(),
          cache_.shape(), other.cache_.name(), other.cache_.shape());
}

void LatentCache::write(const Tensor& slots, const Tensor& tokens) const {
  const int64_t piece = view_.size(2) / pieces_;
  Tensor places = slots;
  if (pieces_ > 1) {
    const Tensor slot = slots.unsqueeze(1);
    const Tensor line =
        map(Function::floor_div, slot, block_size()) * pieces_ + prim::iota(slot.plan(), pieces_);
    places = where(less(slot, 0), prim::kNoIndex,
                   line * block_size() + map(Function::remainder, slot, block_size()));
  }
  prim::scatter(view_.as({blocks(), block_size(), pieces_, piece}), 0, prim::along(places, 0, 2),
                tokens.as({places.numel(), piece}), prim::Combine::replace,
                {"the slots", false, prim::kNoIndex});
  cache_ = Tensor(cache_);
}

Tensor slots_in_blocks(const Tensor& blocks, const Tensor& positions, const LatentCache& cache, Name name) {
  const Tensor block = checked_slots(blocks, name, cache.blocks());
  const Tensor offset = map(Function::remainder, positions, cache.block_size()).broadcast(blocks.shape());
  return where(less(block, 0), prim::kNoIndex, block * cache.block_size() + offset.as(block.shape()));
}

Paging paging_of(const Text& mode, std::string_view plain) {
  for (const bool by_blocks : {false, true}) {
    const std::string_view prefix = by_blocks ? "PA_BLK_" : "PA_";
    if (*mode == text("{}{}", prefix, plain)) return {by_blocks, false};
    if (*mode == text("{}NZ", prefix)) return {by_blocks, true};
  }
  refuse("{} is {:?}, which names no layout of a cache.", mode.name(), *mode);
}

}  // namespace foothill::ops
