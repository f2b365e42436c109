// Results must not depend on the caller's rounding mode or flush-to-zero setting.
#pragma once

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace foothill {

// Gives this thread the default floating-point mode for its lifetime. Threads started meanwhile inherit that.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (!changed_) return;
    fegetmode(&callers_);
    fesetmode(FE_DFL_MODE);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (changed_) fesetmode(&callers_);
  }

 private:
  // Every entry point asks, and switching takes far longer than looking.
  static bool is_surely_default() {
#ifdef __x86_64__
    return (_mm_getcsr() & ~_MM_EXCEPT_MASK) == _MM_MASK_MASK;
#else
    return false;
#endif
  }

  const bool changed_ = !is_surely_default();
  femode_t callers_{};
};

// Undoes what foreign code, such as a host function, has done to the mode of a thread of ours.
inline void reset_float_mode() { fesetmode(FE_DFL_MODE); }

}  // namespace foothill
