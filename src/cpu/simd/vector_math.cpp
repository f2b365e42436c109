#include "cpu/simd/vector_math.h"

#include <cmath>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/vector_math.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include <hwy/contrib/math/math-inl.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

using FloatMask = hn::Mask<FloatTag>;
constexpr hn::Rebind<uint8_t, FloatTag> kByteTag;
constexpr hn::RebindToUnsigned<FloatTag> kWordTag;

using HWY_NAMESPACE::store;

// As for_vectors, for steps so short that the loop's own instructions would count.
template <class Step>
HWY_INLINE void for_short_steps(int64_t length, const Step& step) {
  int64_t index = 0;
  for (; index + 2 * kLanes <= length; index += 2 * kLanes) {
    step(index, kLanes);
    step(index + kLanes, kLanes);
  }
  for (; index < length; index += kLanes) step(index, length - index < kLanes ? length - index : kLanes);
}

HWY_INLINE void store(FloatMask truths, uint8_t* to, int64_t count) {
  const auto words = hn::ShiftRight<31>(hn::BitCast(kWordTag, hn::VecFromMask(kTag, truths)));
  if (count == kLanes) return hn::StoreU(hn::U8FromU32(words), kByteTag, to);
  hn::StoreN(hn::U8FromU32(words), kByteTag, to, count);
}

template <Floats (*kOperation)(Floats)>
void unary(void* result, const void* const* arguments, int64_t length) {
  const auto* x = static_cast<const float*>(arguments[0]);
  for_short_steps(length, [=](int64_t i, int64_t count) FOOTHILL_LANES {
    store(kOperation(load(x + i, count)), static_cast<float*>(result) + i, count);
  });
}

template <auto kOperation, class Result = float>
void binary(void* result, const void* const* arguments, int64_t length) {
  const auto* a = static_cast<const float*>(arguments[0]);
  const auto* b = static_cast<const float*>(arguments[1]);
  for_short_steps(length, [=](int64_t i, int64_t count) FOOTHILL_LANES {
    store(kOperation(load(a + i, count), load(b + i, count)), static_cast<Result*>(result) + i, count);
  });
}

void select(void* result, const void* const* arguments, int64_t length) {
  const auto* condition = static_cast<const uint8_t*>(arguments[0]);
  const auto* a = static_cast<const float*>(arguments[1]);
  const auto* b = static_cast<const float*>(arguments[2]);
  for_short_steps(length, [=](int64_t i, int64_t count) FOOTHILL_LANES {
    const auto bytes =
        count == kLanes ? hn::LoadU(kByteTag, condition + i) : hn::LoadN(kByteTag, condition + i, count);
    const auto is_false = hn::RebindMask(kTag, hn::Eq(hn::PromoteTo(kWordTag, bytes), hn::Zero(kWordTag)));
    store(hn::IfThenElse(is_false, load(b + i, count), load(a + i, count)), static_cast<float*>(result) + i,
          count);
  });
}

// Lanes outside the range where Highway's function is accurate go to the C library one by one.
HWY_INLINE Floats patched(Floats result, FloatMask accurate, Floats x, float (*exact)(float)) {
  if (HWY_LIKELY(hn::AllTrue(kTag, accurate))) return result;
  HWY_ALIGN float lanes[kLanes];
  hn::Store(x, kTag, lanes);
  for (float& lane : lanes) lane = exact(lane);
  return hn::IfThenElse(accurate, result, hn::Load(kTag, lanes));
}

// Beyond this Highway's range reduction loses bits near the zeros.
HWY_INLINE FloatMask is_small_angle(Floats x) { return hn::Lt(hn::Abs(x), splat(HWY_NATIVE_FMA ? 100 : 1)); }

HWY_INLINE Floats neg(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats abs(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats rsqrt(Floats x) { return hn::Div(splat(1), hn::Sqrt(x)); }
HWY_INLINE Floats sin(Floats x) { return patched(hn::Sin(kTag, x), is_small_angle(x), x, ::sinf); }
HWY_INLINE Floats cos(Floats x) { return patched(hn::Cos(kTag, x), is_small_angle(x), x, ::cosf); }
HWY_INLINE Floats log(Floats x) {
  return patched(hn::Log(kTag, x), hn::And(hn::Gt(x, splat(0)), hn::IsFinite(x)), x, ::logf);
}

HWY_INLINE Floats log1p(Floats x) {
  return patched(hn::Log1p(kTag, x), hn::And(hn::Gt(x, splat(-1)), hn::Lt(x, splat(1e30F))), x, ::log1pf);
}
HWY_INLINE Floats expm1(Floats x) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.34F)), small_expm1(x), hn::Sub(exp_lanes(x), splat(1)));
}
HWY_INLINE Floats floor(Floats x) { return hn::CopySign(hn::Floor(x), x); }
HWY_INLINE Floats ceil(Floats x) { return hn::CopySign(hn::Ceil(x), x); }
HWY_INLINE Floats round(Floats x) { return hn::CopySign(hn::Round(x), x); }
HWY_INLINE Floats trunc(Floats x) { return hn::CopySign(hn::Trunc(x), x); }

HWY_INLINE Floats polynomial(Floats x, std::initializer_list<float> highest_first) {
  Floats sum = splat(0);
#pragma GCC unroll 8
  for (const float coefficient : highest_first) sum = hn::MulAdd(sum, x, splat(coefficient));
  return sum;
}

// Least-squares fits, good to 2 ulps: of erf(x) / x in x^2 below 1, and of log(erfc(x)) in x - 1 up to 4.
HWY_INLINE Floats erf(Floats x) {
  const Floats size = hn::IfThenElse(hn::Gt(hn::Abs(x), splat(4)), splat(4), hn::Abs(x));
  const Floats near = hn::Mul(
      size, polynomial(hn::Mul(size, size), {7.88249712e-05F, -0.0008018855F, 0.00518931194F, -0.0268543288F,
                                             0.112835975F, -0.376126269F, 1.12837917F}));
  const Floats far = hn::Sub(
      splat(1), exp_lanes(polynomial(hn::Sub(size, splat(1)),
                                     {-1.82278543e-05F, 0.00026956553F, -0.00196993329F, 0.0100059514F,
                                      -0.0415450754F, -0.843110721F, -2.63896727F, -1.84960551F})));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, splat(1)), near, far), x);
}

HWY_INLINE Floats add(Floats a, Floats b) { return hn::Add(a, b); }
HWY_INLINE Floats sub(Floats a, Floats b) { return hn::Sub(a, b); }
HWY_INLINE Floats mul(Floats a, Floats b) { return hn::Mul(a, b); }
HWY_INLINE Floats div(Floats a, Floats b) { return hn::Div(a, b); }
HWY_INLINE Floats maximum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(b)), b, a);
}
HWY_INLINE Floats minimum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(hn::Lt(b, a), hn::IsNaN(b)), b, a);
}
HWY_INLINE FloatMask equal(Floats a, Floats b) { return hn::Eq(a, b); }
HWY_INLINE FloatMask not_equal(Floats a, Floats b) { return hn::Not(hn::Eq(a, b)); }
HWY_INLINE FloatMask less(Floats a, Floats b) { return hn::Lt(a, b); }
HWY_INLINE FloatMask less_equal(Floats a, Floats b) { return hn::Le(a, b); }

template <class To, class From>
void convert(void* to, const void* from, int64_t length) {
  for_short_steps(length, [=](int64_t i, int64_t count) FOOTHILL_LANES {
    store(load(static_cast<const From*>(from) + i, count), static_cast<To*>(to) + i, count);
  });
}

// Two vectors at a time share the packing and the test for NaN, which rounding could turn into infinity.
void convert_to_bf16(void* to, const void* from, int64_t length) {
  const hn::Repartition<uint16_t, FloatTag> halves;
  const auto rounded = [](Floats x) FOOTHILL_LANES {
    const auto bits = hn::BitCast(kWordTag, x);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWordTag, 1));
    return hn::BitCast(hn::RebindToSigned<FloatTag>(),
                       hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(kWordTag, 0x7FFF)), odd)));
  };
  auto* target = static_cast<uint16_t*>(to);
  const auto* source = static_cast<const float*>(from);
  int64_t done = 0;
  for (; done + 2 * kLanes <= length; done += 2 * kLanes) {
    const Floats low = load(source + done);
    const Floats high = load(source + done + kLanes);
    if (HWY_UNLIKELY(!hn::AllFalse(kTag, hn::IsEitherNaN(low, high)))) break;
    hn::StoreU(hn::OrderedDemote2To(halves, rounded(low), rounded(high)), halves, target + done);
  }
  convert<hwy::bfloat16_t, float>(target + done, source + done, length - done);
}

}  // namespace

BlockFunction find_function(Function function) {
  switch (function) {
    case Function::select: return select;
    case Function::neg: return unary<neg>;
    case Function::abs: return unary<abs>;
    case Function::sqrt: return unary<sqrt>;
    case Function::rsqrt: return unary<rsqrt>;
    case Function::exp: return unary<exp_lanes>;
    case Function::log: return unary<log>;
    case Function::log1p: return unary<log1p>;
    case Function::expm1: return unary<expm1>;
    case Function::floor: return unary<floor>;
    case Function::ceil: return unary<ceil>;
    case Function::round: return unary<round>;
    case Function::trunc: return unary<trunc>;
    case Function::sin: return unary<sin>;
    case Function::cos: return unary<cos>;
    case Function::tanh: return unary<tanh_lanes>;
    case Function::sigmoid: return unary<sigmoid_lanes>;
    case Function::erf: return unary<erf>;
    case Function::add: return binary<add>;
    case Function::sub: return binary<sub>;
    case Function::mul: return binary<mul>;
    case Function::div: return binary<div>;
    case Function::maximum: return binary<maximum>;
    case Function::minimum: return binary<minimum>;
    case Function::equal: return binary<equal, uint8_t>;
    case Function::not_equal: return binary<not_equal, uint8_t>;
    case Function::less: return binary<less, uint8_t>;
    case Function::less_equal: return binary<less_equal, uint8_t>;
    default: return nullptr;
  }
}

Converter find_converter(DType from, DType to) {
  if (from == DType::f32 && to == DType::f16) return convert<hwy::float16_t, float>;
  if (from == DType::f32 && to == DType::bf16) return convert_to_bf16;
  if (from == DType::bf16 && to == DType::f16) return convert<hwy::float16_t, hwy::bfloat16_t>;
  if (from == DType::f16 && to == DType::f32) return convert<float, hwy::float16_t>;
  if (from == DType::bf16 && to == DType::f32) return convert<float, hwy::bfloat16_t>;
  return nullptr;
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {

HWY_EXPORT(find_function);
HWY_EXPORT(find_converter);

BlockFunction vector_function(Function function) { return HWY_DYNAMIC_DISPATCH(find_function)(function); }
Converter vector_converter(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(find_converter)(from, to); }

}  // namespace foothill::cpu
#endif
