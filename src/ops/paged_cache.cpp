#include "ops/paged_cache.h"

#include "prim/index.h"

namespace foothill::ops {
namespace {

constexpr Source kDocs{
    "op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-npu_fused_infer_attention_score.md"};
constexpr int64_t kBlockUnit = 16;
constexpr int64_t kLargestBlock = 1024;
constexpr prim::IndexRule kRule{"blockTable"};

}  // namespace

PagedCache::PagedCache(const In& table, const Int& block_size, const Ints& lengths, const In& key,
                       int64_t sequences, int64_t heads)
    : table_(table), block_size_(block_size.at_least(1)), heads_(heads) {
  chips_require(kA2 | kA3, block_size_ % kBlockUnit == 0 && block_size_ <= kLargestBlock, kDocs,
                "{} is {}, but must be a multiple of {} up to {}.", block_size.name(), block_size_,
                kBlockUnit, kLargestBlock);
  table.allow(only_on(kA2 | kA3, kI32), kDocs);
  table.expect(kIndices);
  table.expect_rank(2);
  key.expect_rank(3, 5);
  blocks_ = key.size(0);
  require(table.size(0) >= sequences, "Tensor {} has {} rows, but there are {} sequences.", table.name(),
          table.size(0), sequences);
  require(!lengths.empty(), "A paged cache needs {}.", lengths.name());
  for (int64_t sequence = 0; sequence < sequences; ++sequence) {
    const Int length(lengths.name(), lengths[lengths.size() == 1 ? 0 : sequence]);
    lengths_.push_back(length.within(0, checked_mul(table.size(1), block_size_)));
    prim::check_index(blocks_of(sequence, length), blocks_, kRule);
  }
}

Tensor PagedCache::blocks_of(int64_t sequence, int64_t count) const {
  return table_.select(0, sequence).narrow(0, 0, ceil_div(count, block_size_));
}

Tensor PagedCache::read(const In& cache, int64_t sequence, int64_t count) const {
  cache.expect_rank(3, 5);
  const int rank = cache.rank();
  const bool has_heads = rank == 3 ? cache.size(2) % heads_ == 0 : cache.size(1) == heads_;
  require(cache.size(0) == blocks_ && cache.size(-2) == block_size_ && has_heads,
          "Tensor {} has shape {}, but must hold {} blocks of {} tokens for {} heads.", cache.name(),
          cache.shape(), blocks_, block_size_, heads_);
  const Tensor own = prim::gather(cache, 0, prim::along(blocks_of(sequence, count), 0, rank), kRule);
  const int64_t tokens = own.size(0) * block_size_;
  const int64_t width = cache.shape().last(rank - 1).product() / (heads_ * block_size_);
  const Tensor by_head = rank == 3 ? own.as({tokens, heads_, width}).transpose(0, 1)
                                   : own.move_axis(-2, 2).transpose(0, 1).as({heads_, tokens, width});
  return by_head.narrow(1, 0, count).unsqueeze(0);
}

}  // namespace foothill::ops
