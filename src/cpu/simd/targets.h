// Include first in a file that is compiled once for each instruction set. It limits Highway to the
// baseline, and on x86 to AVX2 and AVX-512 too, since every further target costs as much compile time again.
// Arm's baseline is NEON_WITHOUT_AES.
#pragma once

#define HWY_DISABLED_TARGETS                                                                       \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | \
   HWY_NEON | HWY_NEON_BF16)

// Goes after the parameters of a lambda that works on vectors.
#define FOOTHILL_LANES HWY_ATTR __attribute__((always_inline))
