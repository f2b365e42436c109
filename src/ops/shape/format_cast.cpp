// Operators whose only job is to change a tensor's format.
#include "ops/core/op.h"
#include "plan/private_formats.h"

namespace foothill::ops {

ACLNN_OP(NpuFormatCast, "aclnn_npu_format_cast.h", In srcTensor, Out dstTensor) {
  dstTensor.expect_like(srcTensor);
  dstTensor = srcTensor;
}

ACLNN_OP(TransMatmulWeight, "aclnn_trans_matmul_weight.h", InOut mmWeightRef) {
  mmWeightRef.expect_rank(2, kMaxRank);
  mmWeightRef.expect_distinct_elements();
  Descriptor& weight = *mmWeightRef.descriptor();
  if (weight.format == Format::fractal_nz) return;
  const bool fills_storage = mmWeightRef.view().is_dense() || mmWeightRef.transpose(-1, -2).view().is_dense();
  if (is_private(weight.format) || weight.view.offset != 0 || !fills_storage) {
    not_built("Converting a weight of format {} with strides {} and offset {}", weight.format,
              weight.view.strides, weight.view.offset);
  }
  // The caller may go on to multiply by this very descriptor.
  weight.format = Format::fractal_nz;
  weight.storage_shape = {};
  assign_private_format(weight, mmWeightRef.name().parameter, mmWeightRef);
}

}  // namespace foothill::ops
