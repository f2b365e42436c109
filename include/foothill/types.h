// The dtypes, formats and shapes of the operator-authoring interface. C++17.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>

#include "acl/acl_base.h"

namespace ge {

// Numbered as aclDataType.
enum DataType : int {
  DT_UNDEFINED = ACL_DT_UNDEFINED,
  DT_FLOAT = ACL_FLOAT,
  DT_FLOAT16 = ACL_FLOAT16,
  DT_INT8 = ACL_INT8,
  DT_INT32 = ACL_INT32,
  DT_UINT8 = ACL_UINT8,
  DT_INT16 = ACL_INT16,
  DT_UINT16 = ACL_UINT16,
  DT_UINT32 = ACL_UINT32,
  DT_INT64 = ACL_INT64,
  DT_UINT64 = ACL_UINT64,
  DT_DOUBLE = ACL_DOUBLE,
  DT_BOOL = ACL_BOOL,
  DT_STRING = ACL_STRING,
  DT_COMPLEX64 = ACL_COMPLEX64,
  DT_COMPLEX128 = ACL_COMPLEX128,
  DT_BF16 = ACL_BF16,
  DT_INT4 = ACL_INT4,
  DT_UINT1 = ACL_UINT1,
  DT_COMPLEX32 = ACL_COMPLEX32,
  DT_HIFLOAT8 = ACL_HIFLOAT8,
  DT_FLOAT8_E5M2 = ACL_FLOAT8_E5M2,
  DT_FLOAT8_E4M3FN = ACL_FLOAT8_E4M3FN,
  DT_FLOAT8_E8M0 = ACL_FLOAT8_E8M0,
  DT_FLOAT6_E3M2 = 38,
  DT_FLOAT6_E2M3 = 39,
  DT_FLOAT4_E2M1 = ACL_FLOAT4_E2M1,
  DT_FLOAT4_E1M2 = ACL_FLOAT4_E1M2,
};

// Numbered as aclFormat.
enum Format : int {
  FORMAT_UNDEFINED = ACL_FORMAT_UNDEFINED,
  FORMAT_NCHW = ACL_FORMAT_NCHW,
  FORMAT_NHWC = ACL_FORMAT_NHWC,
  FORMAT_ND = ACL_FORMAT_ND,
  FORMAT_NC1HWC0 = ACL_FORMAT_NC1HWC0,
  FORMAT_FRACTAL_Z = ACL_FORMAT_FRACTAL_Z,
  FORMAT_HWCN = ACL_FORMAT_HWCN,
  FORMAT_NDHWC = ACL_FORMAT_NDHWC,
  FORMAT_FRACTAL_NZ = ACL_FORMAT_FRACTAL_NZ,
  FORMAT_NCDHW = ACL_FORMAT_NCDHW,
  FORMAT_NDC1HWC0 = ACL_FORMAT_NDC1HWC0,
  FORMAT_FRACTAL_Z_3D = ACL_FRACTAL_Z_3D,
  FORMAT_NC = ACL_FORMAT_NC,
  FORMAT_NCL = ACL_FORMAT_NCL,
};

enum UnknowShapeOpType { DEPEND_IN_SHAPE = 1, DEPEND_CONST_VALUE, DEPEND_SHAPE_RANGE, DEPEND_COMPUTE };

using graphStatus = uint32_t;
inline constexpr graphStatus GRAPH_SUCCESS = 0;
inline constexpr graphStatus GRAPH_FAILED = 0xFFFFFFFF;
inline constexpr graphStatus GRAPH_PARAM_INVALID = 50331649;

// In bytes, or -1.
constexpr int GetSizeByDataType(DataType dtype) {
  switch (dtype) {
    case DT_BOOL:
    case DT_INT8:
    case DT_UINT8:
    case DT_HIFLOAT8:
    case DT_FLOAT8_E5M2:
    case DT_FLOAT8_E4M3FN:
    case DT_FLOAT8_E8M0: return 1;
    case DT_FLOAT16:
    case DT_BF16:
    case DT_INT16:
    case DT_UINT16: return 2;
    case DT_FLOAT:
    case DT_INT32:
    case DT_UINT32:
    case DT_COMPLEX32: return 4;
    case DT_DOUBLE:
    case DT_INT64:
    case DT_UINT64:
    case DT_COMPLEX64: return 8;
    default: return dtype == DT_COMPLEX128 ? 16 : -1;
  }
}

class AscendString {
 public:
  explicit AscendString(std::string text) : text_(std::move(text)) {}
  const char* GetString() const { return text_.c_str(); }

 private:
  std::string text_;
};

}  // namespace ge

namespace gert {

// Any index is safe: an axis that the shape does not have reads as -1, and writing past the room is ignored.
class Shape {
 public:
  static constexpr size_t kMaxDimNum = 25;
  static constexpr int64_t kInvalidDimValue = INT64_MIN;

  Shape() { dims_.fill(-1); }
  Shape(std::initializer_list<int64_t> dims) : Shape() {
    for (const int64_t dim : dims) AppendDim(dim);
  }

  size_t GetDimNum() const { return rank_; }
  void SetDimNum(size_t rank) { rank_ = std::min(rank, kMaxDimNum); }
  int64_t GetDim(size_t axis) const { return axis < rank_ ? dims_[axis] : -1; }
  int64_t operator[](size_t axis) const { return GetDim(axis); }
  void SetDim(size_t axis, int64_t length) {
    if (axis < kMaxDimNum) dims_[axis] = length;
  }
  Shape& AppendDim(int64_t length) {
    SetDim(rank_, length);
    SetDimNum(rank_ + 1);
    return *this;
  }

  bool IsScalar() const { return rank_ == 0; }
  // The element count, or -1 if it overflows.
  int64_t GetShapeSize() const {
    int64_t count = 1;
    for (size_t axis = 0; axis < rank_; ++axis) {
      if (__builtin_mul_overflow(count, dims_[axis], &count)) return -1;
    }
    return count;
  }

  bool operator==(const Shape& other) const {
    return rank_ == other.rank_ && std::equal(dims_.begin(), dims_.begin() + rank_, other.dims_.begin());
  }
  bool operator!=(const Shape& other) const { return !(*this == other); }

 private:
  std::array<int64_t, kMaxDimNum> dims_;
  size_t rank_ = 0;
};

}  // namespace gert

namespace op {

using DataType = ge::DataType;
using Format = ge::Format;
using Shape = gert::Shape;

// In this order, so that the range from ASCEND910B to ASCEND910E holds the chips that have bf16.
enum class SocVersion { ASCEND310P, ASCEND910, ASCEND910B, ASCEND910_93, ASCEND950, ASCEND910E };

class PlatformInfo {
 public:
  SocVersion GetSocVersion() const;
  uint32_t GetCubeCoreNum() const;
  uint32_t GetVectorCoreNum() const;
};

const PlatformInfo& GetCurrentPlatformInfo();
inline bool IsRegBase() { return GetCurrentPlatformInfo().GetSocVersion() == SocVersion::ASCEND950; }

inline DataType ToOpDataType(aclDataType dtype) { return static_cast<DataType>(dtype); }
inline aclDataType ToAclDataType(DataType dtype) { return static_cast<aclDataType>(dtype); }

template <class List = std::initializer_list<DataType>>
bool CheckType(DataType dtype, const List& list) {
  return std::find(std::begin(list), std::end(list), dtype) != std::end(list);
}

ge::AscendString ToString(DataType dtype);
ge::AscendString ToString(Format format);
ge::AscendString ToString(SocVersion version);
ge::AscendString ToString(const Shape& shape);

// A list of dtypes, as the vendor's messages write it.
template <class List, class = decltype(ToString(*std::begin(std::declval<const List&>())))>
ge::AscendString ToString(const List& dtypes) {
  std::string text = "[";
  for (const DataType dtype : dtypes) text.append(ToString(dtype).GetString()).append(",");
  return ge::AscendString(text + "]");
}

}  // namespace op

namespace Ops::NN::AclnnUtil {
inline bool IsRegbase() { return op::IsRegBase(); }
}  // namespace Ops::NN::AclnnUtil
