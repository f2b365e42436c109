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
  Descriptor& plain = *mmWeightRef.descriptor();
  if (plain.format == Format::fractal_nz) return;
  const bool fills_storage = mmWeightRef.view().is_dense() || mmWeightRef.transpose(-1, -2).view().is_dense();
  if (is_private(plain.format) || plain.view.offset != 0 || !fills_storage) {
    not_built("Converting a weight of format {} with strides {} and offset {}", plain.format,
              plain.view.strides, plain.view.offset);
  }
  Descriptor blocked = plain;
  blocked.format = Format::fractal_nz;
  blocked.storage_shape = {};
  assign_private_format(blocked, mmWeightRef.name().parameter, mmWeightRef);
  // The caller may go on to multiply by this very descriptor.
  plain = blocked;
}

}  // namespace foothill::ops
