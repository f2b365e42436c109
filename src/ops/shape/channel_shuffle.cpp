// Shuffling channels into groups or heads.
#include <cmath>

#include "ops/core/op.h"

namespace foothill::ops {

ACLNN_OP(ChannelShuffle, "aclnn_channel_shuffle.h", In self, Int groups, Out out) {
  self.expect_rank(3, kMaxRank - 1);
  out.expect_like(self);
  require(self.size(1) % groups.at_least(1) == 0, "groups is {}, which does not divide the {} channels.",
          *groups, self.size(1));
  if (self.numel() == 0) return;
  const Dims grouped =
      Dims{self.size(0), groups, self.size(1) / groups}.joined(self.shape().last(self.rank() - 2));
  out = self.as(grouped).transpose(1, 2).as(self.shape());
}

// From [B, T, 3 D] to three of [B, heads, T, D / heads], with the queries scaled for attention.
ACLNN_OP(TransformBiasRescaleQkv, "aclnn_transform_bias_rescale_qkv.h", In qkv, In qkvBias, Int numHeads,
         Out qOut, Out kOut, Out vOut) {
  qkv.expect(kFloats);
  qkvBias.expect(kFloats);
  qkv.expect_rank(3);
  qkvBias.expect_shape({qkv.size(2)});
  const int64_t heads = checked_mul(3, numHeads.at_least(1));
  require(qkv.size(2) % heads == 0, "numHeads is {}, but qkv has {} channels for queries, keys and values.",
          *numHeads, qkv.size(2));
  const int64_t width = qkv.size(2) / heads;
  const Tensor parts = qkv.as({qkv.size(0), qkv.size(1), 3, numHeads, width}).permute({2, 0, 3, 1, 4});
  const Tensor biases = qkvBias.as({3, numHeads, 1, width});
  const auto part = [&](int64_t index) { return parts.select(0, index) + biases.select(0, index); };
  qOut = part(0) * (1 / std::sqrt(static_cast<double>(width)));
  kOut = part(1);
  vOut = part(2);
}

}  // namespace foothill::ops
