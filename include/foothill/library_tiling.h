// The host's side of Ascend C's library. Its functions need no room here, so the tilings only carry shapes.
// C++17.
#pragma once

#include "foothill/tiling.h"

namespace ge {

class Shape {
 public:
  explicit Shape(std::vector<int64_t> dims = {}) : dims_(std::move(dims)) {}

  size_t GetDimNum() const { return dims_.size(); }
  int64_t GetDim(size_t axis) const { return axis < dims_.size() ? dims_[axis] : 0; }
  std::vector<int64_t> GetDims() const { return dims_; }
  int64_t GetShapeSize() const {
    int64_t count = dims_.empty() ? 0 : 1;
    for (const int64_t length : dims_) count *= length;
    return count;
  }

 private:
  std::vector<int64_t> dims_;
};

}  // namespace ge

namespace AscendC {

// Not zero, which a kernel may divide by or refuse.
inline constexpr uint32_t kLibraryRoom = 256;

#define FOOTHILL_ROOM_OF(Name)                                                                          \
  inline void Get##Name##MaxMinTmpSize(const ge::Shape& /*shape*/, uint32_t /*width*/, bool /*reuses*/, \
                                       uint32_t& most, uint32_t& least) {                               \
    most = least = kLibraryRoom;                                                                        \
  }
FOOTHILL_ROOM_OF(Sin)
FOOTHILL_ROOM_OF(Cos)
FOOTHILL_ROOM_OF(Tan)
FOOTHILL_ROOM_OF(Atan)
FOOTHILL_ROOM_OF(Tanh)
FOOTHILL_ROOM_OF(Erf)
FOOTHILL_ROOM_OF(Log)
FOOTHILL_ROOM_OF(Sigmoid)
#undef FOOTHILL_ROOM_OF

inline void GetUnPadMaxMinTmpSize(const platform_ascendc::PlatformAscendC& /*platform*/,
                                  const ge::Shape& /*shape*/, uint32_t /*width*/, uint32_t& most,
                                  uint32_t& least) {
  most = least = kLibraryRoom;
}

inline void UnPadTilingFunc(const ge::Shape& shape, uint32_t /*room*/, uint32_t /*width*/,
                            UnPadTiling& tiling) {
  tiling.srcHeight = shape.GetDim(0);
  tiling.srcWidth = shape.GetDim(1);
}

inline uint32_t GetSortTmpSize(const platform_ascendc::PlatformAscendC& /*platform*/, uint32_t count,
                               uint32_t /*width*/) {
  return 8 * count;
}
inline uint32_t GetConcatTmpSize(const platform_ascendc::PlatformAscendC& /*platform*/, uint32_t /*count*/,
                                 uint32_t /*width*/) {
  return 0;
}

inline uint32_t GetSoftMaxMaxTmpSize(const ge::Shape& /*shape*/, uint32_t /*width*/, bool /*reuses*/) {
  return kLibraryRoom;
}
inline uint32_t GetSoftMaxMinTmpSize(const ge::Shape& /*shape*/, uint32_t /*width*/, bool /*reuses*/) {
  return kLibraryRoom;
}

inline void SoftMaxTilingFunc(const ge::Shape& shape, uint32_t /*width*/, uint32_t /*room*/,
                              SoftMaxTiling& tiling) {
  tiling.srcK = shape.GetDim(shape.GetDimNum() - 1);
  tiling.srcM = tiling.srcK == 0 ? 0 : shape.GetShapeSize() / tiling.srcK;
}

inline void SoftMaxFlashV2TilingFunc(const ge::Shape& shape, uint32_t width, uint32_t /*sum_width*/,
                                     uint32_t room, SoftMaxTiling& tiling, bool /*updates*/,
                                     bool /*is_basic*/ = false) {
  SoftMaxTilingFunc(shape, width, room, tiling);
}

template <class Type>
bool GetTopKMaxMinTmpSize(const platform_ascendc::PlatformAscendC& /*platform*/, int32_t /*inner*/,
                          int32_t /*outer*/, bool /*reuses*/, bool /*has_indices*/, TopKMode /*mode*/,
                          bool /*largest*/, Type /*width_or_dtype*/, uint32_t& most, uint32_t& least) {
  most = least = kLibraryRoom;
  return true;
}

inline bool TopKTilingFunc(const platform_ascendc::PlatformAscendC& /*platform*/, int32_t inner,
                           int32_t outer, int32_t /*k*/, uint32_t width, bool /*has_indices*/,
                           TopKMode /*mode*/, bool /*largest*/, TopkTiling& tiling) {
  tiling.tmpLocalSize = kLibraryRoom / std::max(width, 1U);
  tiling.allDataSize = inner * outer;
  return true;
}

}  // namespace AscendC

namespace matmul_tiling {

enum class TPosition {
  GM,
  A1,
  A2,
  B1,
  B2,
  C1,
  C2,
  CO1,
  CO2,
  VECIN,
  VECOUT,
  VECCALC,
  LCM = VECCALC,
  SPM,
  TSCM
};
enum class CubeFormat { ND, NZ, ND_ALIGN };
enum class DataType {
  DT_FLOAT,
  DT_FLOAT16,
  DT_INT8,
  DT_INT32,
  DT_UINT8,
  DT_INT16 = 6,
  DT_BF16 = 27,
  DT_BFLOAT16 = 27,
  DT_INT4 = 29
};
enum class DequantType { SCALAR, TENSOR };
enum class MatrixTraverse { NOSET, FIRSTM, FIRSTN };

struct SysTilingTempBufSize {
  int32_t ubSize = 0, l1Size = 0, l0cSize = 0;
};

// The kernel's Matmul object names the types again, and the buffers are the chip's concern.
class MatmulApiTiling {
 public:
  MatmulApiTiling() = default;
  explicit MatmulApiTiling(const platform_ascendc::PlatformAscendC& /*platform*/) {}

  int32_t SetAType(TPosition, CubeFormat, DataType, bool /*is_transposed*/ = false) { return 0; }
  int32_t SetBType(TPosition, CubeFormat, DataType, bool /*is_transposed*/ = false) { return 0; }
  int32_t SetCType(TPosition, CubeFormat, DataType) { return 0; }
  int32_t SetBiasType(TPosition, CubeFormat, DataType) { return 0; }
  int32_t SetDequantType(DequantType) { return 0; }
  int32_t SetBufferSpace(int32_t /*l1*/ = -1, int32_t /*l0c*/ = -1, int32_t /*ub*/ = -1,
                         int32_t /*bias*/ = -1) {
    return 0;
  }

  int32_t SetShape(int32_t m, int32_t n, int32_t k) { return set(shape_, {m, n, k}); }
  int32_t SetOrgShape(int32_t m, int32_t n, int32_t k) { return SetOrgShape(m, n, k, k); }
  int32_t SetOrgShape(int32_t m, int32_t n, int32_t a_depth, int32_t b_depth) {
    b_depth_ = b_depth;
    return set(whole_, {m, n, a_depth});
  }
  int32_t SetFixSplit(int32_t m = -1, int32_t n = -1, int32_t k = -1) { return set(base_, {m, n, k}); }
  int32_t SetBias(bool has_bias = false) { return set(has_bias_, has_bias); }
  int32_t EnableBias(bool has_bias = false) { return SetBias(has_bias); }
  int32_t SetTraverse(MatrixTraverse order) { return set(order_, order); }

  // -1 if it fails.
  int64_t GetTiling(TCubeTiling& tiling) const {
    constexpr std::array<int32_t, 3> kUsualBase = {128, 128, 64};
    Axes shape, whole, single, base;
    for (size_t axis = 0; axis < 3; ++axis) {
      shape[axis] = shape_[axis] >= 0 ? shape_[axis] : whole_[axis];
      whole[axis] = whole_[axis] >= 0 ? whole_[axis] : shape[axis];
      single[axis] = single_[axis] > 0 ? single_[axis] : shape[axis];
      if (shape[axis] <= 0) return -1;
    }
    // Rows are dealt out first, and then columns.
    const auto parts = [&](size_t axis) { return (shape[axis] - 1) / single[axis] + 1; };
    for (size_t axis = 0; axis < 2; ++axis) {
      const int32_t cores = std::max(cores_ / parts(1 - axis), 1);
      if (single_[axis] <= 0)
        single[axis] = std::min(shape[axis], whole_tiles((shape[axis] - 1) / cores + 1));
    }
    for (size_t axis = 0; axis < 3; ++axis)
      base[axis] = base_[axis] > 0 ? base_[axis] : std::min(kUsualBase[axis], whole_tiles(single[axis]));
    tiling = {parts(0) * parts(1),
              whole[0],
              whole[1],
              whole[2],
              b_depth_ >= 0 ? b_depth_ : whole[2],
              single[0],
              single[1],
              single[2],
              base[0],
              base[1],
              base[2]};
    tiling.depthA1 = tiling.depthB1 = tiling.stepM = tiling.stepN = tiling.stepKa = tiling.stepKb = 1;
    tiling.isBias = has_bias_ ? 1 : 0;
    tiling.iterateOrder = order_ == MatrixTraverse::FIRSTN ? 1 : 0;
    return 0;
  }

 protected:
  using Axes = std::array<int32_t, 3>;

  template <class T>
  static int32_t set(T& member, const T& value) {
    member = value;
    return 0;
  }

  int32_t cores_ = 1;
  Axes single_ = {-1, -1, -1};

 private:
  static int32_t whole_tiles(int32_t length) { return (length + 15) / 16 * 16; }

  Axes shape_ = {-1, -1, -1};
  Axes whole_ = {-1, -1, -1};
  Axes base_ = {-1, -1, -1};
  int32_t b_depth_ = -1;
  bool has_bias_ = false;
  MatrixTraverse order_ = MatrixTraverse::NOSET;
};

class MultiCoreMatmulTiling : public MatmulApiTiling {
 public:
  using MatmulApiTiling::MatmulApiTiling;

  int32_t SetDim(int32_t cores) { return set(cores_, cores); }
  int32_t SetSingleShape(int32_t m = -1, int32_t n = -1, int32_t k = -1) { return set(single_, {m, n, k}); }
};

}  // namespace matmul_tiling

inline int32_t MatmulGetTmpBufSize(const TCubeTiling& /*tiling*/,
                                   matmul_tiling::SysTilingTempBufSize& sizes) {
  sizes = {};
  return 0;
}
