#include "ops/scatter_update.h"

#include "ops/op.h"
#include "prim/scatter_update.h"

namespace foothill::ops {
namespace {

constexpr Source kDocs{"op-plugin:docs/zh/custom_APIs/torch_npu/torch_npu-scatter_update_.md"};
constexpr ChipDTypes kDTypes = ChipDTypes(kI8 | kI32 | kF16 | kF32) | on(kA2 | kA3 | kA5, kBf16) |
                               on(kA5, kU8 | kE4m3fn | kE5m2 | kHif8);
constexpr int kMostAxes = 8;

// In the chip's order, so that a call with two faults gets the same message.
void check_tensors(const In& data, const In& indices, const In& updates) {
  data.allow(kDTypes, kDocs);
  indices.expect(kIndices);
  updates.expect_dtype_of(data);
  for (const In* tensor : {&data, &indices, &updates}) {
    chip_requires(tensor->numel() > 0, kDocs, "Tensor {} has shape {}, but must not be empty.",
                  tensor->name(), tensor->shape());
  }
  updates.expect_rank(data.rank());
  require(indices.rank() > 0 || updates.rank() == 0 || updates.size(0) == 1,
          "Tensor indices has rank 0, so updates must have one batch, but it has shape {}.", updates.shape());
  indices.expect_rank(0, 2);
  data.expect_rank(2, kMaxRank);
  data.allow_rank(kMostAxes, kDocs);
}

}  // namespace

void scatter_update(const In& data, const In& indices, const In& updates, const Int& axis,
                    const Out& result) {
  check_tensors(data, indices, updates);
  const int along = axis.axis_of(data);
  require(along > 0, "axis is {}, but must not be the first, which holds the batches.", *axis);
  const int64_t count = updates.size(0);
  require(count <= data.size(0) && updates.size(along) <= data.size(along) &&
              updates.shape() == data.shape().with(0, count).with(along, updates.size(along)),
          "Tensor updates has shape {}, but may differ from {} only by being shorter on axes 0 and {}.",
          updates.shape(), data.shape(), along);
  if (indices.rank() > 0) indices.expect_shape(indices.rank() == 2 ? Dims{count, 2} : Dims{count});
  result.expect_like(data);

  const Tensor rows = indices.as({count, indices.numel() / count});
  if (result.is(data)) {
    result.expect_distinct_elements();
    prim::scatter_update(data, rows, updates, along);
    result = data;
  } else {
    result = prim::scatter_updated(data, rows, updates, along);
  }
}

ACLNN_OP(InplaceScatterUpdate, "aclnn_scatter_update.h", InOut data, In indices, In updates, Int axis) {
  scatter_update(data, indices, updates, axis, data);
}

NAMED_OP(Scatter, In var, In indices, In updates, Out y, Attr<Text> reduce, Attr<Int> axis) {
  if (*reduce != "update") not_built("Scatter with reduce {:?}", *reduce);
  scatter_update(var, indices, updates, axis, y);
}

}  // namespace foothill::ops
