// The masks and strides of vector calls.
#pragma once

#include "foothill/device/tensor.h"

namespace AscendC {

struct UnaryRepeatParams {
  constexpr UnaryRepeatParams() = default;
  constexpr UnaryRepeatParams(uint16_t to_block, uint16_t from_block, uint8_t to_repeat, uint8_t from_repeat)
      : dstBlkStride(to_block),
        srcBlkStride(from_block),
        dstRepStride(to_repeat),
        srcRepStride(from_repeat) {}

  uint16_t dstBlkStride = 1, srcBlkStride = 1;
  uint8_t dstRepStride = 8, srcRepStride = 8;
};

struct BinaryRepeatParams {
  constexpr BinaryRepeatParams() = default;
  constexpr BinaryRepeatParams(uint8_t to_block, uint8_t a_block, uint8_t b_block, uint8_t to_repeat,
                               uint8_t a_repeat, uint8_t b_repeat)
      : dstBlkStride(to_block),
        src0BlkStride(a_block),
        src1BlkStride(b_block),
        dstRepStride(to_repeat),
        src0RepStride(a_repeat),
        src1RepStride(b_repeat) {}

  uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
  uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
};

enum class MaskMode : uint8_t { NORMAL, COUNTER };

namespace detail {

// A count of leading lanes, or an array with a bit for each.
class Mask {
 public:
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  constexpr Mask(T count) : lanes_{Lanes::Kind::leading, static_cast<uint64_t>(count)} {}
  template <class T>
  constexpr Mask(const T* bits) : lanes_{Lanes::Kind::bits, bits[0], bits[1]} {}

  constexpr Lanes operator()(bool is_set, int repeats) const {
    return {is_set ? lanes_.kind : Lanes::Kind::current, lanes_.low, lanes_.high, repeats};
  }

 private:
  Lanes lanes_;
};

constexpr Lanes first(uint32_t count) { return {Lanes::Kind::dense, count}; }

inline Source tensor(const Local& local, int block = 1, int repeat = 8) { return {{local, block, repeat}}; }

template <class T>
Source scalar(const T& value) {
  return {{{.type = type_of<T>()}}, bits_of(value), true};
}

inline Source to_of(const Local& local, const auto& strides) {
  return tensor(local, strides.dstBlkStride, strides.dstRepStride);
}
inline Source from_of(const Local& local, const UnaryRepeatParams& strides) {
  return tensor(local, strides.srcBlkStride, strides.srcRepStride);
}
inline Source a_of(const Local& local, const BinaryRepeatParams& strides) {
  return tensor(local, strides.src0BlkStride, strides.src0RepStride);
}
inline Source b_of(const Local& local, const BinaryRepeatParams& strides) {
  return tensor(local, strides.src1BlkStride, strides.src1RepStride);
}

inline void compute(const Call& call, Operation operation, const Strided& to, const Source& a,
                    const Source& b, const Lanes& lanes) {
  foothill::ascendc::compute(call, operation, to, a, &b, lanes);
}

}  // namespace detail

inline void SetMaskCount() { detail::set_mask_counts(true); }
inline void SetMaskNorm() { detail::set_mask_counts(false); }

template <class T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low, detail::Site site = detail::here()) {
  set_mask(site("SetVectorMask"), {detail::Lanes::Kind::bits, low, high});
}

template <class T, MaskMode kMode = MaskMode::NORMAL>
void SetVectorMask(int32_t count, detail::Site site = detail::here()) {
  using Kind = detail::Lanes::Kind;
  set_mask(site("SetVectorMask"),
           {kMode == MaskMode::COUNTER ? Kind::bits : Kind::leading, static_cast<uint64_t>(count)});
}

inline void ResetMask(detail::Site site = detail::here()) { SetVectorMask<half>(FULL_MASK, FULL_MASK, site); }

}  // namespace AscendC
