// The queries that go with operators that change formats.
#include <algorithm>

#include "abi/compat/torch_npu.h"
#include "abi/descriptors.h"
#include "abi/guard.h"
#include "aclnnop/aclnn_npu_format_cast.h"
#include "aclnnop/aclnn_trans_matmul_weight.h"
#include "plan/private_formats.h"

using namespace foothill;
using namespace foothill::abi;

namespace {

// `partner` is the dtype by which the weight will be multiplied. Its 32 bytes are the width of a block.
Format nz_format(DType dtype, DType partner) {
  if (bits_of(dtype) == 4) return Format::fractal_nz_c0_32;
  if (bits_of(dtype) == 32 && bits_of(partner) == 32) return Format::fractal_nz_c0_8;
  if (bits_of(partner) >= bits_of(dtype) || (is_floating(dtype) && bits_of(partner) == 16)) {
    return Format::fractal_nz;
  }
  if (bits_of(partner) == 4) not_built("FRACTAL_NZ for {} with additionalDtype {}", dtype, partner);
  return bits_of(partner) == 8 ? Format::fractal_nz_c0_32 : Format::fractal_nz_c0_16;
}

Descriptor converted(const View& source, Format format, DType partner) {
  Descriptor result{.view = View::dense(nullptr, source.shape, source.dtype), .format = format};
  if (format == Format::fractal_nz) result.format = nz_format(source.dtype, partner);
  const bool has_blocks = is_private(format) && source.numel() > 0;
  result.storage_shape = has_blocks ? storage_shape_of(result, "srcTensor") : source.shape;
  // Plain FRACTAL_NZ is 16 wide unless its storage shape says otherwise.
  if (result.format == Format::fractal_nz_c0_8) result.format = format;
  return result;
}

}  // namespace

aclnnStatus aclnnNpuFormatCastCalculateSizeAndFormat(const aclTensor* srcTensor, int dstFormat,
                                                     int additionalDtype, int64_t** dstShape,
                                                     uint64_t* dstShapeSize, int* actualFormat) {
  bool declined = false;
  const aclnnStatus status = guard(__func__, [&] {
    const Descriptor& source = live(srcTensor, "srcTensor").descriptor;
    require(source.defect.empty(), "Tensor srcTensor is malformed. {}", source.defect);
    if (dstShape == nullptr || dstShapeSize == nullptr || actualFormat == nullptr) {
      fail(Status::null_parameter, "A result pointer is null.");
    }
    const DType partner = additionalDtype < 0 ? source.view.dtype : dtype_from_code(additionalDtype);
    declined = torch_npu::must_cast_by_name(source.view.dtype, partner);
    if (declined) return;
    const Descriptor result = converted(source.view, format_from_code(dstFormat), partner);
    *dstShape = new int64_t[result.storage_shape.size()];
    std::ranges::copy(result.storage_shape, *dstShape);
    *dstShapeSize = result.storage_shape.size();
    *actualFormat = static_cast<int>(result.format);
  });
  return declined ? static_cast<aclnnStatus>(Status::not_built) : status;
}

aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray* tensorShape, aclDataType dataType,
                                             uint64_t* weightTensorSize) {
  return guard(__func__, [&] {
    const Dims shape = ops::Ints({"tensorShape"}, live(tensorShape, "tensorShape").values).dims();
    if (weightTensorSize == nullptr) fail(Status::null_parameter, "weightTensorSize is null.");
    check_shape(shape);
    require(shape.size() >= 2, "tensorShape is {}, but a weight has at least two axes.", shape);
    const DType dtype = dtype_from_code(code_of(dataType));
    const Descriptor weight{.view = View::dense(nullptr, shape, dtype), .format = Format::fractal_nz};
    *weightTensorSize = bytes_of(dtype, stored_numel(weight, "tensorShape"));
  });
}
