// Calls that move elements within UB.
#pragma once

#include "foothill/device/lanes.h"
#include "foothill/tiling_data.h"

namespace AscendC {

template <class T>
void Gather(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<uint32_t>& offsets,
            uint32_t base, uint32_t count, detail::Site site = detail::here()) {
  detail::gather(site("Gather"), detail::tensor(to), from, offsets, base, detail::first(count));
}

template <class T>
void Gather(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<uint32_t>& offsets,
            uint32_t base, detail::Mask mask, uint8_t repeats, uint16_t repeat_stride,
            detail::Site site = detail::here()) {
  detail::gather(site("Gather"), detail::tensor(to, 1, repeat_stride), from, offsets, base,
                 mask(true, repeats));
}

template <class T>
void Scatter(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<uint32_t>& offsets,
             uint32_t base, uint32_t count, detail::Site site = detail::here()) {
  detail::scatter(site("Scatter"), to, from, offsets, base, count);
}

struct GatherMaskParams {
  uint8_t src0BlockStride = 1;
  uint16_t repeatTimes = 0, src0RepeatStride = 8;
  uint8_t src1RepeatStride = 8;
};

template <class T, class U>
void GatherMask(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<U>& pattern,
                bool counts, uint32_t count, const GatherMaskParams& strides, uint64_t& kept,
                detail::Site site = detail::here()) {
  const detail::Strided bits{pattern, 1, strides.src1RepeatStride};
  kept = detail::compact(site("GatherMask"), to, {from, strides.src0BlockStride, strides.src0RepeatStride},
                         &bits, 0, counts ? count : ONE_REPEAT_BYTE_SIZE / sizeof(T), strides.repeatTimes);
}

template <class T>
void GatherMask(const LocalTensor<T>& to, const LocalTensor<T>& from, uint8_t pattern, bool counts,
                uint32_t count, const GatherMaskParams& strides, uint64_t& kept,
                detail::Site site = detail::here()) {
  kept = detail::compact(site("GatherMask"), to, {from, strides.src0BlockStride, strides.src0RepeatStride},
                         nullptr, pattern, counts ? count : ONE_REPEAT_BYTE_SIZE / sizeof(T),
                         strides.repeatTimes);
}

struct BrcbRepeatParams {
  uint16_t dstBlkStride = 1, dstRepStride = 8;
};

template <class T>
void Brcb(const LocalTensor<T>& to, const LocalTensor<T>& from, uint8_t repeats,
          const BrcbRepeatParams& strides, detail::Site site = detail::here()) {
  detail::broadcast_to_blocks(site("Brcb"), detail::to_of(to, strides), from, repeats);
}

#define FOOTHILL_BROADCAST(Name)                                                                  \
  template <class T, int32_t kRank, int32_t kAxis, bool = false>                                  \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, const uint32_t* shape,          \
            const uint32_t* from_shape, detail::Site site = detail::here()) {                     \
    static_assert(kRank == 1 || kRank == 2, "A broadcast has one or two axes.");                  \
    const int64_t rows = kRank == 2 ? shape[0] : 1, columns = from_shape[kRank - 1];              \
    detail::rearrange(site(#Name), to, from, {1, rows, shape[kRank - 1]},                         \
                      {0, kRank == 2 && from_shape[0] != 1 ? columns : 0, columns != 1 ? 1 : 0}); \
  }                                                                                               \
  template <class T, int32_t kRank, int32_t kAxis, bool = false>                                  \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, const uint32_t* shape,          \
            const uint32_t* from_shape, const LocalTensor<uint8_t>& /*work*/,                     \
            detail::Site site = detail::here()) {                                                 \
    Name<T, kRank, kAxis>(to, from, shape, from_shape, site);                                     \
  }
FOOTHILL_BROADCAST(BroadCast)
FOOTHILL_BROADCAST(Broadcast)
#undef FOOTHILL_BROADCAST

template <class T>
void Transpose(const LocalTensor<T>& to, const LocalTensor<T>& from, detail::Site site = detail::here()) {
  static_assert(sizeof(T) == 2, "This Transpose is of 16 x 16 elements of 16 bits.");
  detail::rearrange(site("Transpose"), to, from, {1, 16, 16}, {0, 1, 16});
}

enum class TransposeType : uint8_t {
  TRANSPOSE_TYPE_NONE,
  TRANSPOSE_ND2ND_B16,
  TRANSPOSE_NCHW2NHWC,
  TRANSPOSE_NHWC2NCHW
};

struct TransposeParamsExt {
  uint16_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
  TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
};

template <class T>
void Transpose(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<uint8_t>& /*work*/,
               const TransposeParamsExt& shape, detail::Site site = detail::here()) {
  const int64_t pixels = shape.hSize * shape.wSize, channels = shape.cSize;
  const bool is_square = shape.transposeType == TransposeType::TRANSPOSE_ND2ND_B16;
  const int64_t rows = is_square                                                   ? 16
                       : shape.transposeType == TransposeType::TRANSPOSE_NCHW2NHWC ? pixels
                                                                                   : channels;
  const int64_t columns = is_square ? 16 : pixels + channels - rows;
  detail::rearrange(site("Transpose"), to, from, {is_square ? 1 : shape.nSize, rows, columns},
                    {rows * columns, 1, rows});
}

struct TransDataTo5HDParams {
  bool dstHighHalf = false, srcHighHalf = false;
  uint8_t repeatTimes = 1;
  uint16_t dstRepStride = 0, srcRepStride = 0;
};

template <class T>
void TransDataTo5HD(const LocalTensor<T> (&to)[16], const LocalTensor<T> (&from)[16],
                    const TransDataTo5HDParams& strides, detail::Site site = detail::here()) {
  static_assert(sizeof(T) > 1, "TransDataTo5HD of 8-bit elements is not built in Foothill.");
  detail::Local targets[16], sources[16];
  for (int line = 0; line < 16; ++line) {
    targets[line] = to[line];
    sources[line] = from[line];
  }
  transpose_blocks(site("TransDataTo5HD"), targets, sources, strides.repeatTimes, strides.dstRepStride,
                   strides.srcRepStride);
}

struct UnPadParams {
  uint16_t leftPad = 0, rightPad = 0;
};

template <class T>
void UnPad(const LocalTensor<T>& to, const LocalTensor<T>& from, const UnPadParams& padding,
           const UnPadTiling& shape, detail::Site site = detail::here()) {
  // On the chips that are built, the left padding stays.
  detail::rearrange(site("UnPad"), to, from, {1, shape.srcHeight, shape.srcWidth - padding.rightPad},
                    {0, shape.srcWidth, 1});
}

}  // namespace AscendC
