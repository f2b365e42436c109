// Loops over dense runs of f32, f16 or bf16, for fused kernels whose results never overlap their inputs.
#if defined(FOOTHILL_CPU_RUNS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FOOTHILL_CPU_RUNS_INL_H_
#undef FOOTHILL_CPU_RUNS_INL_H_
#else
#define FOOTHILL_CPU_RUNS_INL_H_
#endif

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {

// One vector of a run. A sum must pass its terms through `fresh`, which zeroes the lanes that are outside the
// run or were already visited.
struct Piece {
  int64_t at;
  int64_t count;
  int64_t repeated;

  template <class T>
  HWY_INLINE Floats load(const T* run) const {
    return HWY_NAMESPACE::load(run + at, count);
  }
  template <class T>
  HWY_INLINE void store(Floats values, T* run) const {
    HWY_NAMESPACE::store(values, run + at, count);
  }
  HWY_INLINE Floats fresh(Floats values, float blank = 0) const {
    if (repeated > 0) return hn::IfThenElse(hn::FirstN(kTag, repeated), splat(blank), values);
    return count == kLanes ? values : hn::IfThenElse(hn::FirstN(kTag, count), values, splat(blank));
  }
};

// Calls step(piece) along a run. The last vector overlaps the one before it, which is faster than a masked
// load.
template <class Step>
HWY_INLINE void for_pieces(int64_t length, const Step& step) {
  if (length < kLanes) return step(Piece{0, length, 0});
  const int64_t whole = length / kLanes * kLanes;
#pragma GCC unroll 2
  for (int64_t at = 0; at < whole; at += kLanes) step(Piece{at, kLanes, 0});
  if (whole < length) step(Piece{length - kLanes, kLanes, whole + kLanes - length});
}

// A sum in two alternating accumulators, which hides the latency of addition.
class Total {
 public:
  HWY_INLINE Total() : next_(splat(0)), other_(splat(0)) {}

  HWY_INLINE void add(Floats terms) { next_ = exchange(hn::Add(next_, terms)); }
  HWY_INLINE void add_products(Floats a, Floats b) { next_ = exchange(hn::MulAdd(a, b, next_)); }
  HWY_INLINE float value() const { return hn::ReduceSum(kTag, hn::Add(next_, other_)); }

 private:
  HWY_INLINE Floats exchange(Floats updated) {
    const Floats waiting = other_;
    other_ = updated;
    return waiting;
  }

  Floats next_;
  Floats other_;
};

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
