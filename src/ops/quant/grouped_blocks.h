// Scales for blocks that begin anew in each run of an axis, as each expert's rows do.
#pragma once

#include "ops/quant/quantization.h"

namespace foothill::ops {

// The scales come in sets of `together`. Run g, which begins at s, has its first set at
// s / (block * together) + g, so the number of scales does not depend on the runs' lengths.
class RunBlocks {
 public:
  RunBlocks(const prim::Runs& runs, int64_t length, int64_t block, int64_t together = 1);
  static RunBlocks of_mx(const prim::Runs& runs, int64_t length) { return {runs, length, kMxBlock, 2}; }
  static RunBlocks one_each(const prim::Runs& runs, int64_t length) { return {runs, length, length + 1}; }

  int64_t count() const { return count_; }
  // The largest magnitude in each block. It is zero for a scale that no block uses.
  Tensor maxima(const Tensor& x, int axis) const;
  // For each position, its block's slice of `scales`. These two give zeros after the last run.
  Tensor spread(const Tensor& scales, int axis) const;
  Tensor masked(const Tensor& x, int axis) const;

 private:
  int64_t count_;
  Tensor places_;  // of each position's scale
};

// quantize_mx along the last axis but one, in blocks that begin anew in each run of it.
Quantized quantize_mx_in_runs(const Tensor& x, const prim::Runs& runs, const MxRule& rule);

}  // namespace foothill::ops
