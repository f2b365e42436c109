#include "cpu/reduce/vector_reduce.h"

#include <limits>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/vector_reduce.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

struct Sum {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Floats take(Floats total, Floats x) { return hn::Add(total, x); }
  static HWY_INLINE Floats merge(Floats a, Floats b) { return hn::Add(a, b); }
  static HWY_INLINE float finish(Floats total) { return hn::ReduceSum(kTag, total); }
};

struct SumOfSquares : Sum {
  static HWY_INLINE Floats take(Floats total, Floats x) { return hn::MulAdd(x, x, total); }
};

struct SumOfMagnitudes : Sum {
  static HWY_INLINE Floats take(Floats total, Floats x) { return hn::Add(total, hn::Abs(x)); }
};

template <bool kLargest>
struct Extreme {
  static constexpr float kIdentity = (kLargest ? -1 : 1) * std::numeric_limits<float>::infinity();
  static HWY_INLINE Floats take(Floats best, Floats x) {
    return hn::IfThenElse(hn::Or(kLargest ? hn::Lt(best, x) : hn::Gt(best, x), hn::IsNaN(x)), x, best);
  }
  static HWY_INLINE Floats merge(Floats a, Floats b) { return take(a, b); }
  static HWY_INLINE float finish(Floats best) {
    if (!hn::AllFalse(kTag, hn::IsNaN(best))) return std::numeric_limits<float>::quiet_NaN();
    return kLargest ? hn::ReduceMax(kTag, best) : hn::ReduceMin(kTag, best);
  }
};

struct LargestMagnitude : Extreme<true> {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Floats take(Floats best, Floats x) { return merge(best, hn::Abs(x)); }
};

template <class Rule, class T>
void fold_whole(void* result, const void* tile, int64_t rows, int64_t stride, int64_t columns) {
  const Floats identity = splat(Rule::kIdentity);
  Floats a = identity;
  Floats b = identity;
  Floats c = identity;
  Floats d = identity;
  for (int64_t row = 0; row < rows; ++row) {
    const T* x = static_cast<const T*>(tile) + row * stride;
    int64_t i = 0;
    for (; i + 4 * kLanes <= columns; i += 4 * kLanes) {
      a = Rule::take(a, load(x + i));
      b = Rule::take(b, load(x + i + kLanes));
      c = Rule::take(c, load(x + i + 2 * kLanes));
      d = Rule::take(d, load(x + i + 3 * kLanes));
    }
    for (; i + kLanes <= columns; i += kLanes) a = Rule::take(a, load(x + i));
    if (i == columns) continue;
    b = Rule::take(b, hn::IfThenElse(hn::FirstN(kTag, columns - i), load(x + i, columns - i), identity));
  }
  *static_cast<float*>(result) = Rule::finish(Rule::merge(Rule::merge(a, b), Rule::merge(c, d)));
}

template <class Rule, class T>
void fold_by_column(void* result, const void* tile, int64_t rows, int64_t stride, int64_t columns) {
  for_vectors(columns, [=](int64_t i, int64_t count) FOOTHILL_LANES {
    Floats total = splat(Rule::kIdentity);
    for (int64_t row = 0; row < rows; ++row) {
      total = Rule::take(total, load(static_cast<const T*>(tile) + row * stride + i, count));
    }
    store(total, static_cast<float*>(result) + i, count);
  });
}

template <class Rule>
TileFold fold_for(DType dtype, bool by_column) {
  return with_model_float(dtype, [=]<class T>() -> TileFold {
    return by_column ? fold_by_column<Rule, T> : fold_whole<Rule, T>;
  });
}

}  // namespace

TileFold find_fold(prim::Reduce reduce, DType dtype, bool by_column) {
  using enum prim::OnLoad;
  using enum prim::ReduceOp;
  if (!kModelFloats.has(dtype)) return nullptr;
  const auto is = [&](prim::ReduceOp fold, prim::OnLoad on_load) {
    return reduce.fold == fold && reduce.on_load == on_load;
  };
  if (is(sum, nothing)) return fold_for<Sum>(dtype, by_column);
  if (is(sum, square)) return fold_for<SumOfSquares>(dtype, by_column);
  if (is(sum, abs)) return fold_for<SumOfMagnitudes>(dtype, by_column);
  if (is(max, nothing)) return fold_for<Extreme<true>>(dtype, by_column);
  if (is(min, nothing)) return fold_for<Extreme<false>>(dtype, by_column);
  if (is(max, abs)) return fold_for<LargestMagnitude>(dtype, by_column);
  return nullptr;
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {

HWY_EXPORT(find_fold);

TileFold vector_fold(prim::Reduce reduce, DType dtype, bool by_column) {
  return HWY_DYNAMIC_DISPATCH(find_fold)(reduce, dtype, by_column);
}

}  // namespace foothill::cpu
#endif
