// Helpers of the indexing operators.
#pragma once

#include "ops/core/op.h"
#include "prim/index/index.h"

namespace foothill::ops {

// PyTorch indexes a tensor of rank 0 as if it had one axis.
inline Tensor with_an_axis(const Tensor& x) { return x.rank() == 0 ? x.as({1}) : x; }

// The slices of `source` along `axis` that the elements of `index` name.
inline Tensor slices_at(const Tensor& source, int axis, const Tensor& index,
                        const prim::IndexRule& rule = {}) {
  return prim::gather(source, axis, prim::along(index, axis, source.rank()), rule);
}

// The row-major positions of a mask's true elements, then kNoIndex up to the mask's size.
struct Marked {
  explicit Marked(const Tensor& mask)
      : positions(mask.plan().empty({mask.numel()}, DType::i64)),
        count(prim::nonzero(mask, positions, prim::Nonzero::Layout::flat)) {}

  static constexpr prim::IndexRule kRule{.skipped = prim::kNoIndex};
  Tensor positions;
  Tensor count;
};

// Each row of `indices` names a slice of `self` by its first coordinates. This is how many there are.
int64_t coordinates_in(const In& indices, const Tensor& self);
// The places of those slices, were those axes one. Faults for a coordinate outside its axis.
Tensor merge_coordinates(const Tensor& indices, const Tensor& self, const prim::IndexRule& rule);

// The part of `self` that a torch.gather index can reach: all of `axis`, and as much of each other axis as
// the index has. Both have at least one axis.
Tensor reached_by(const Tensor& index, const Tensor& self, int axis);

}  // namespace foothill::ops
