#include "cpu/conv/max_pool_row.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/max_pool_row.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {

void offer_vectors(const ColumnTaps& taps, const float* plane, int64_t start, float* maxima,
                   int32_t* positions) {
  const hn::RebindToSigned<FloatTag> integers;
  const Integers zero = hn::Zero(integers);
  for_vectors(std::ssize(taps.firsts), [&](int64_t column, int64_t count) FOOTHILL_LANES {
    Floats best = load(maxima + column);
    Integers winner = hn::LoadU(integers, positions + column);
    Integers position = hn::Add(hn::LoadN(integers, &taps.firsts[column], count), hn::Set(integers, start));
    for (Integers left = hn::LoadN(integers, &taps.counts[column], count);;) {
      const auto inside = hn::RebindMask(kTag, hn::Gt(left, zero));
      if (hn::AllFalse(kTag, inside)) break;
      const Floats value = gather(inside, plane, position);
      const auto is_first = hn::RebindMask(kTag, hn::Lt(winner, zero));
      const auto wins = hn::And(inside, hn::Or(hn::Or(hn::Gt(value, best), hn::IsNaN(value)), is_first));
      best = hn::IfThenElse(wins, value, best);
      winner = hn::IfThenElse(hn::RebindMask(integers, wins), position, winner);
      position = hn::Add(position, hn::Set(integers, taps.step));
      left = hn::Sub(left, hn::Set(integers, 1));
    }
    store(best, maxima + column);
    hn::StoreU(winner, integers, positions + column);
  });
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {

HWY_EXPORT(offer_vectors);

void offer_floats(const ColumnTaps& taps, const float* plane, int64_t start, float* maxima,
                  int32_t* positions) {
  HWY_DYNAMIC_DISPATCH(offer_vectors)(taps, plane, start, maxima, positions);
}

}  // namespace foothill::cpu
#endif
