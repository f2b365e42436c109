// Vectors of 32-bit words, lane for lane beside those of floats.
#if defined(FOOTHILL_CPU_BIT_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FOOTHILL_CPU_BIT_LANES_INL_H_
#undef FOOTHILL_CPU_BIT_LANES_INL_H_
#else
#define FOOTHILL_CPU_BIT_LANES_INL_H_
#endif

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToUnsigned<FloatTag> kWords;
using Words = hn::Vec<hn::RebindToUnsigned<FloatTag>>;

// The lower half of `value` in every lane.
HWY_INLINE Words word(uint64_t value) { return hn::Set(kWords, static_cast<uint32_t>(value)); }

// Each lane of `bit` has one bit set.
HWY_INLINE hn::Mask<FloatTag> has_bits(Words words, Words bit) {
  return hn::RebindMask(kTag, hn::TestBit(words, bit));
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
