// Vectors of floats for kernels that are compiled once for each instruction set: loads and stores of the
// three model dtypes, and the transcendental functions with their special values.
#if defined(FOOTHILL_CPU_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FOOTHILL_CPU_LANES_INL_H_
#undef FOOTHILL_CPU_LANES_INL_H_
#else
#define FOOTHILL_CPU_LANES_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "base/dtype.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
using Integers = hn::Vec<hn::RebindToSigned<FloatTag>>;
inline constexpr FloatTag kTag;
inline constexpr int64_t kLanes = hn::MaxLanes(kTag);

HWY_INLINE Floats splat(float value) { return hn::Set(kTag, value); }

template <class Halves>
HWY_INLINE Floats widened(Halves stored) {
  const Floats wide = hn::PromoteTo(kTag, stored);
  if constexpr (std::is_same_v<hn::TFromV<Halves>, hwy::float16_t> && HWY_TARGET > HWY_AVX2 &&
                !HWY_ARCH_ARM) {
    // Without F16C, Highway reads the exponent of infinity and NaN as an ordinary one, 2^16.
    return hn::IfThenElse(hn::Ge(hn::Abs(wide), splat(65536.0F)), hn::Or(wide, hn::Inf(kTag)), wide);
  } else {
    return wide;
  }
}

// T is float, hwy::float16_t or hwy::bfloat16_t, here and below.
template <class T>
HWY_INLINE Floats load(const T* from) {
#if HWY_TARGET == HWY_AVX2
  // Loading into both halves is free, which leaves one shuffle where widening takes a shuffle and a shift.
  if constexpr (std::is_same_v<T, hwy::bfloat16_t>) {
    const hn::Repartition<uint8_t, FloatTag> bytes;
    HWY_ALIGN static constexpr uint32_t kPlaces[] = {0x01008080, 0x03028080, 0x05048080, 0x07068080,
                                                     0x09088080, 0x0B0A8080, 0x0D0C8080, 0x0F0E8080};
    const auto places = hn::Load(hn::RebindToUnsigned<FloatTag>(), kPlaces);
    return hn::BitCast(kTag,
                       hn::TableLookupBytesOr0(hn::LoadDup128(bytes, reinterpret_cast<const uint8_t*>(from)),
                                               hn::BitCast(bytes, places)));
  }
#endif
  const auto stored = hn::LoadU(hn::Rebind<T, FloatTag>(), from);
  if constexpr (std::is_same_v<T, float>) {
    return stored;
  } else {
    return widened(stored);
  }
}

template <class T>
HWY_INLINE void store(Floats values, T* to) {
  const hn::Rebind<T, FloatTag> tag;
  if constexpr (std::is_same_v<T, float>) {
    hn::StoreU(values, tag, to);
  } else {
    hn::StoreU(hn::DemoteTo(tag, values), tag, to);
  }
}

// Whether the processor loads and stores part of a vector of T in one instruction.
template <class T>
inline constexpr bool kHasMasks = HWY_ARCH_X86 && HWY_TARGET <= (sizeof(T) == 4 ? HWY_AVX2 : HWY_AVX3);

// For the end of a row, where `count` may be less than kLanes. The other lanes load as zero.
template <class T>
HWY_INLINE Floats load(const T* from, int64_t count) {
  if (count >= kLanes) return load(from);
  if constexpr (kHasMasks<T> && std::is_same_v<T, float>) {
    return hn::LoadN(kTag, from, count);
  } else if constexpr (kHasMasks<T>) {
    const auto bits =
        hn::LoadN(hn::Rebind<uint16_t, FloatTag>(), reinterpret_cast<const uint16_t*>(from), count);
    return widened(hn::BitCast(hn::Rebind<T, FloatTag>(), bits));
  } else {
    HWY_ALIGN T padded[kLanes] = {};
    hwy::CopyBytes(from, padded, count * sizeof(T));
    return load(padded);
  }
}

template <class T>
HWY_INLINE void store(Floats values, T* to, int64_t count) {
  if (count >= kLanes) return store(values, to);
  if constexpr (kHasMasks<T> && std::is_same_v<T, float>) {
    hn::StoreN(values, kTag, to, count);
  } else if constexpr (kHasMasks<T>) {
    const hn::Rebind<uint16_t, FloatTag> bits;
    hn::StoreN(hn::BitCast(bits, hn::DemoteTo(hn::Rebind<T, FloatTag>(), values)), bits,
               reinterpret_cast<uint16_t*>(to), count);
  } else {
    HWY_ALIGN T padded[kLanes];
    store(values, padded);
    hwy::CopyBytes(padded, to, count * sizeof(T));
  }
}

// from[index] in the lanes that are `inside`, and zero in the others, whatever their index.
HWY_INLINE Floats gather(hn::Mask<FloatTag> inside, const float* from, Integers index) {
  // Highway allows no negative index, even in a lane that is masked out. Its ZeroIfNegative will not do: in
  // version 1.4 under AVX2 it tests the sign of each byte of an integer.
  return hn::MaskedGatherIndex(inside, kTag, from, hn::Max(index, hn::Zero(hn::RebindToSigned<FloatTag>())));
}

// Calls step(index, count) for each vector of a row. In the main loop `count` is the constant kLanes.
template <class Step>
HWY_INLINE void for_vectors(int64_t length, const Step& step) {
  int64_t index = 0;
  for (; index + kLanes <= length; index += kLanes) step(index, kLanes);
  if (index < length) step(index, length - index);
}

// Calls visit.template operator()<T>() with the C++ type of f32, f16 or bf16.
template <class Visit>
HWY_INLINE auto with_model_float(DType dtype, const Visit& visit) {
  if (dtype == DType::f32) return visit.template operator()<float>();
  if (dtype == DType::f16) return visit.template operator()<hwy::float16_t>();
  return visit.template operator()<hwy::bfloat16_t>();
}

// e^x - 1 for |x| <= ln(2) / 2, by its Taylor series, which is within an ulp there.
HWY_INLINE Floats small_expm1(Floats x) {
  Floats sum = hn::MulAdd(splat(1.0F / 5040), x, splat(1.0F / 720));
  sum = hn::MulAdd(sum, x, splat(1.0F / 120));
  sum = hn::MulAdd(sum, x, splat(1.0F / 24));
  sum = hn::MulAdd(sum, x, splat(1.0F / 6));
  sum = hn::MulAdd(sum, x, splat(0.5F));
  return hn::MulAdd(sum, hn::Mul(x, x), x);
}

HWY_INLINE Floats power_of_two(Integers exponent) {
  return hn::BitCast(kTag,
                     hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(hn::RebindToSigned<FloatTag>(), 127))));
}

// Range reduction: x = twos * ln(2) + the result. ln(2) is split in two, so that the first product is exact.
HWY_INLINE Floats split_off_twos(Floats x, Integers& twos) {
  const Floats shifter = splat(0x1.8p23F);  // adding it leaves the nearest integer in the low bits
  const Floats shifted = hn::MulAdd(x, splat(1.44269504F), shifter);
  const hn::RebindToSigned<FloatTag> integers;
  twos = hn::Sub(hn::BitCast(integers, shifted), hn::BitCast(integers, shifter));
  const Floats whole = hn::Sub(shifted, shifter);
  return hn::NegMulAdd(whole, splat(1.42860682e-6F), hn::NegMulAdd(whole, splat(0.693145751953125F), x));
}

HWY_INLINE Floats exp_lanes(Floats x) {
  // Far below zero the answer is masked in, as computing an underflow is slow on many processors.
  const auto vanishes = hn::Lt(x, splat(-104));
  const Floats bounded = hn::IfThenZeroElse(vanishes, hn::IfThenElse(hn::Gt(x, splat(89)), splat(89), x));
  Integers twos;
  const Floats mantissa = hn::Add(small_expm1(split_off_twos(bounded, twos)), splat(1));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::IfThenZeroElse(vanishes, hn::MulByFloorPow2(mantissa, hn::ConvertTo(kTag, twos)));
#else
  // Two factors, since one could not reach the subnormals or infinity.
  const Integers half = hn::ShiftRight<1>(twos);
  return hn::IfThenZeroElse(
      vanishes, hn::Mul(hn::Mul(mantissa, power_of_two(half)), power_of_two(hn::Sub(twos, half))));
#endif
}

HWY_INLINE Floats sigmoid_lanes(Floats x) {
  const Floats small = exp_lanes(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), small, splat(1)), hn::Add(small, splat(1)));
}

// (e^2x - 1) / (e^2x + 1), with the numerator computed without cancellation.
HWY_INLINE Floats tanh_lanes(Floats x) {
  const Floats magnitude = hn::IfThenElse(hn::Gt(hn::Abs(x), splat(10)), splat(10), hn::Abs(x));
  Integers twos;
  const Floats fraction = small_expm1(split_off_twos(hn::Add(magnitude, magnitude), twos));
  const Floats scale = power_of_two(twos);
  const Floats grown = hn::MulAdd(scale, fraction, hn::Sub(scale, splat(1)));
  return hn::CopySignToAbs(hn::Div(grown, hn::Add(grown, splat(2))), x);
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
