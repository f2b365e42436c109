// Copies between global memory and a core's own.
#pragma once

#include "foothill/device/tensor.h"

enum pad_t : uint8_t { PAD_NONE };

// Constructors, unlike aggregates, let the length of a braced list choose among overloads.
namespace AscendC {

struct DataCopyParams {
  constexpr DataCopyParams() = default;
  constexpr DataCopyParams(uint16_t count, uint16_t length, uint16_t from_gap, uint16_t to_gap)
      : blockCount(count), blockLen(length), srcStride(from_gap), dstStride(to_gap) {}

  uint16_t blockCount = 1, blockLen = 0;
  union {
    uint16_t srcStride = 0, srcGap;
  };
  union {
    uint16_t dstStride = 0, dstGap;
  };
};

struct DataCopyExtParams {
  constexpr DataCopyExtParams() = default;
  constexpr DataCopyExtParams(uint16_t count, uint32_t bytes, uint32_t from_gap, uint32_t to_gap,
                              uint32_t reserved)
      : blockCount(count), blockLen(bytes), srcStride(from_gap), dstStride(to_gap), rsv(reserved) {}

  uint16_t blockCount = 1;
  uint32_t blockLen = 0, srcStride = 0, dstStride = 0, rsv = 0;
};

template <class T>
struct DataCopyPadExtParams {
  bool isPad = false;
  uint8_t leftPadding = 0, rightPadding = 0;
  T paddingValue{};

  constexpr DataCopyPadExtParams() = default;
  constexpr DataCopyPadExtParams(bool pads, uint8_t left, uint8_t right, T value)
      : isPad(pads), leftPadding(left), rightPadding(right), paddingValue(value) {}
};

// Its value is bits.
using DataCopyPadParams = DataCopyPadExtParams<uint64_t>;

struct Nd2NzParams {
  constexpr Nd2NzParams() = default;
  constexpr Nd2NzParams(uint16_t count, uint16_t rows, uint16_t columns, uint16_t from_matrix, uint16_t pitch,
                        uint16_t to_column, uint16_t to_row, uint16_t to_matrix)
      : ndNum(count),
        nValue(rows),
        dValue(columns),
        srcNdMatrixStride(from_matrix),
        srcDValue(pitch),
        dstNzC0Stride(to_column),
        dstNzNStride(to_row),
        dstNzMatrixStride(to_matrix) {}

  uint16_t ndNum = 0, nValue = 0, dValue = 0, srcNdMatrixStride = 0, srcDValue = 0;
  uint16_t dstNzC0Stride = 0, dstNzNStride = 0, dstNzMatrixStride = 0;
};

enum class BlockMode : uint8_t { BLOCK_MODE_NORMAL, BLOCK_MODE_MATRIX, BLOCK_MODE_VECTOR };
enum class DeqScale : uint8_t { DEQ_NONE, DEQ, VDEQ, DEQ8, VDEQ8, DEQ16, VDEQ16 };
using ::pad_t;

// They matter only for a copy out of L0C, which is not built.
struct DataCopyEnhancedParams {
  BlockMode blockMode = BlockMode::BLOCK_MODE_NORMAL;
  DeqScale deqScale = DeqScale::DEQ_NONE;
  uint64_t deqValue = 0;
  uint8_t sidStoreMode = 0;
  bool isRelu = false;
  pad_t padMode = PAD_NONE;
  uint64_t padValue = 0;
};

namespace detail {

constexpr Rows in_blocks(const DataCopyParams& rows) {
  return {rows.blockCount, rows.blockLen * 32, rows.srcStride * 32, rows.dstStride * 32};
}

// Gaps count bytes in global memory, and blocks in a core's own.
template <class Params>
constexpr Rows padded(const Params& rows, int64_t from_unit, int64_t to_unit) {
  return {rows.blockCount, rows.blockLen, rows.srcStride * from_unit, rows.dstStride * to_unit, true};
}

template <class T>
Padding padding_of(const DataCopyPadExtParams<T>& padding) {
  return {padding.isPad, padding.leftPadding, padding.rightPadding, bits_of(padding.paddingValue)};
}

}  // namespace detail

// The counted form drops what does not fill a block, as the chip does.
#define FOOTHILL_DATA_COPY(To, From)                                                                        \
  template <class T>                                                                                        \
  void DataCopy(const To<T>& to, const From<T>& from, uint32_t count, detail::Site site = detail::here()) { \
    detail::copy(site("DataCopy"), to, from, detail::Rows{1, detail::bytes_of<T>(count)});                  \
  }                                                                                                         \
  template <class T>                                                                                        \
  void DataCopy(const To<T>& to, const From<T>& from, const DataCopyParams& rows,                           \
                const DataCopyEnhancedParams& = {}, detail::Site site = detail::here()) {                   \
    detail::copy(site("DataCopy"), to, from, detail::in_blocks(rows));                                      \
  }
FOOTHILL_DATA_COPY(LocalTensor, GlobalTensor)
FOOTHILL_DATA_COPY(GlobalTensor, LocalTensor)
FOOTHILL_DATA_COPY(LocalTensor, LocalTensor)
#undef FOOTHILL_DATA_COPY

template <class T>
void DataCopy(const LocalTensor<T>& to, const GlobalTensor<T>& from, const Nd2NzParams& shape,
              detail::Site site = detail::here()) {
  for (int matrix = 0; matrix < shape.ndNum; ++matrix) {
    detail::load_fractal(site("DataCopy"), to[matrix * shape.dstNzMatrixStride],
                         from[matrix * shape.srcNdMatrixStride], shape.nValue, shape.dValue, shape.srcDValue,
                         shape.dstNzNStride, shape.dstNzC0Stride);
  }
}

#define FOOTHILL_DATA_COPY_PAD(Params, PadParams)                                                          \
  template <class T>                                                                                       \
  void DataCopyPad(const LocalTensor<T>& to, const GlobalTensor<T>& from, const Params& rows,              \
                   const PadParams& padding, detail::Site site = detail::here()) {                         \
    detail::copy(site("DataCopyPad"), to, from, detail::padded(rows, 1, 32), detail::padding_of(padding)); \
  }                                                                                                        \
  template <class T>                                                                                       \
  void DataCopyPad(const GlobalTensor<T>& to, const LocalTensor<T>& from, const Params& rows,              \
                   detail::Site site = detail::here()) {                                                   \
    detail::copy(site("DataCopyPad"), to, from, detail::padded(rows, 32, 1));                              \
  }
FOOTHILL_DATA_COPY_PAD(DataCopyParams, DataCopyPadParams)
FOOTHILL_DATA_COPY_PAD(DataCopyExtParams, DataCopyPadExtParams<T>)
#undef FOOTHILL_DATA_COPY_PAD

#define FOOTHILL_ATOMIC(Name, operation)                         \
  template <class T>                                             \
  void Name() {                                                  \
    detail::take_turns<T>();                                     \
    set_atomic(detail::Atomic::operation, detail::type_of<T>()); \
  }
FOOTHILL_ATOMIC(SetAtomicAdd, add)
FOOTHILL_ATOMIC(SetAtomicMax, max)
FOOTHILL_ATOMIC(SetAtomicMin, min)
#undef FOOTHILL_ATOMIC

inline void SetAtomicNone() { set_atomic(detail::Atomic::none, detail::Type::other); }

template <class T>
void InitGlobalMemory(const GlobalTensor<T>& to, uint64_t count, detail::As<T> value,
                      detail::Site site = detail::here()) {
  detail::fill(site("InitGlobalMemory"), to, detail::type_of<T>(), count, detail::bits_of(value));
}

template <class T>
void InitOutput(const GlobalTensor<T>& to, uint32_t count, detail::As<T> value = 0,
                detail::Site site = detail::here()) {
  detail::fill(site("InitOutput"), to, detail::type_of<T>(), count, detail::bits_of(value));
}

}  // namespace AscendC
