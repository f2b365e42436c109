// The C library's functions on vectors of floats, with its special values. A lane's result never depends on
// the other lanes.
#if defined(FOOTHILL_CPU_LIBM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FOOTHILL_CPU_LIBM_INL_H_
#undef FOOTHILL_CPU_LIBM_INL_H_
#else
#define FOOTHILL_CPU_LIBM_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <initializer_list>

#include "cpu/simd/targets.h"
#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {

using FloatMask = hn::Mask<FloatTag>;
using DoubleTag = hn::RepartitionToWide<FloatTag>;
using Doubles = hn::Vec<DoubleTag>;
inline constexpr DoubleTag kDoubleTag;

// Lanes outside the range where `result` is accurate go to the C library one by one.
template <class... Rest>
HWY_INLINE Floats patched(Floats result, FloatMask accurate, float (*exact)(float, Rest...), Floats x,
                          Floats y = splat(0)) {
  if (HWY_LIKELY(hn::AllTrue(kTag, accurate))) return result;
  HWY_ALIGN float first[kLanes];
  HWY_ALIGN float second[kLanes];
  hn::Store(x, kTag, first);
  hn::Store(y, kTag, second);
  for (int64_t lane = 0; lane < kLanes; ++lane) first[lane] = exact(first[lane], Rest{second[lane]}...);
  return hn::IfThenElse(accurate, result, hn::Load(kTag, first));
}

// Computes in fp64, and rounds once.
template <class Step, class... Vectors>
HWY_INLINE Floats in_doubles(const Step& step, Vectors... x) {
  const hn::Half<FloatTag> half;
  return hn::Combine(kTag, hn::DemoteTo(half, step(hn::PromoteUpperTo(kDoubleTag, x)...)),
                     hn::DemoteTo(half, step(hn::PromoteLowerTo(kDoubleTag, x)...)));
}

HWY_INLINE FloatMask is_below(Floats x, float size) { return hn::Lt(hn::Abs(x), splat(size)); }
HWY_INLINE FloatMask is_positive(Floats x) { return hn::And(hn::Gt(x, splat(0)), hn::IsFinite(x)); }

// In fp32, Highway's range reduction loses bits near the zeros of all but small angles.
template <class Wave>
HWY_INLINE Floats periodic(const Wave& wave, float (*exact)(float), Floats x) {
  const FloatMask small = is_below(x, HWY_NATIVE_FMA ? 100 : 1);
  const Floats result = wave(kTag, x);
  if (HWY_LIKELY(hn::AllTrue(kTag, small))) return result;
  const Floats wider = in_doubles([&](Doubles angle) FOOTHILL_LANES { return wave(kDoubleTag, angle); }, x);
  return patched(hn::IfThenElse(small, result, wider), is_below(x, 1e6F), exact, x);
}

HWY_INLINE Floats sin(Floats x) {
  return periodic([](auto tag, auto angle) FOOTHILL_LANES { return hn::Sin(tag, angle); }, ::sinf, x);
}
HWY_INLINE Floats cos(Floats x) {
  return periodic([](auto tag, auto angle) FOOTHILL_LANES { return hn::Cos(tag, angle); }, ::cosf, x);
}
HWY_INLINE Floats tan(Floats x) { return hn::Div(sin(x), cos(x)); }
HWY_INLINE Floats asin(Floats x) { return hn::Asin(kTag, x); }
HWY_INLINE Floats acos(Floats x) { return hn::Acos(kTag, x); }
HWY_INLINE Floats atan(Floats x) { return hn::Atan(kTag, x); }
// Highway's ignores the sign of a zero x.
HWY_INLINE Floats atan2(Floats y, Floats x) {
  return patched(hn::Atan2(kTag, y, x), hn::Ne(x, splat(0)), ::atan2f, y, x);
}

HWY_INLINE Floats sinh(Floats x) { return patched(hn::Sinh(kTag, x), is_below(x, 88), ::sinhf, x); }
HWY_INLINE Floats cosh(Floats x) {
  const Floats grown = exp_lanes(hn::Abs(x));
  return patched(hn::MulAdd(grown, splat(0.5F), hn::Div(splat(0.5F), grown)), is_below(x, 88), ::coshf, x);
}
HWY_INLINE Floats asinh(Floats x) { return hn::IfThenElse(hn::IsFinite(x), hn::Asinh(kTag, x), x); }
HWY_INLINE Floats acosh(Floats x) {
  return patched(hn::Acosh(kTag, x), hn::And(hn::Ge(x, splat(1)), hn::IsFinite(x)), ::acoshf, x);
}
HWY_INLINE Floats atanh(Floats x) { return patched(hn::Atanh(kTag, x), is_below(x, 1), ::atanhf, x); }

// Zeros are common arguments, so they are not left to the C library.
HWY_INLINE Floats with_ends_of_log(Floats result, Floats x) {
  const Floats end = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-INFINITY),
                                    hn::IfThenElse(hn::Lt(x, splat(0)), splat(NAN), x));
  return hn::IfThenElse(is_positive(x), result, end);
}
HWY_INLINE Floats log(Floats x) { return with_ends_of_log(hn::Log(kTag, x), x); }
// In fp64, so that powers of the base give whole numbers.
HWY_INLINE Floats log2(Floats x) {
  return with_ends_of_log(
      in_doubles([](Doubles wide) FOOTHILL_LANES { return hn::Log2(kDoubleTag, wide); }, x), x);
}
HWY_INLINE Floats log10(Floats x) {
  return with_ends_of_log(
      in_doubles([](Doubles wide) FOOTHILL_LANES { return hn::Log10(kDoubleTag, wide); }, x), x);
}
HWY_INLINE Floats log1p(Floats x) {
  return patched(hn::Log1p(kTag, x), hn::And(hn::Gt(x, splat(-1)), hn::Lt(x, splat(1e30F))), ::log1pf, x);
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
#pragma GCC unroll 10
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

// A fit of erfc(x) exp(x^2) / t in t - 1/2, where t = 2 / (2 + x). x is split, so that its square is exact.
HWY_INLINE Floats erfc(Floats x) {
  const Floats size = hn::IfThenElse(hn::Gt(hn::Abs(x), splat(10.2F)), splat(10.2F), hn::Abs(x));
  const Floats high = hn::And(size, hn::BitCast(kTag, hn::Set(hn::RebindToUnsigned<FloatTag>(), 0xFFFFF000)));
  const Floats t = hn::Div(splat(2), hn::Add(size, splat(2)));
  const Floats scaled =
      hn::Mul(t, polynomial(hn::Sub(t, splat(0.5F)),
                            {0.0129315481F, -0.0682030097F, 0.046201501F, 0.0975040644F, -0.102932252F,
                             -0.172033682F, 0.145742163F, 0.558943331F, 0.687160969F, 0.510791361F}));
  const Floats rest = small_expm1(hn::Mul(hn::Sub(high, size), hn::Add(high, size)));
  const Floats tail = hn::Mul(hn::MulAdd(scaled, rest, scaled), exp_lanes(hn::Mul(hn::Neg(high), high)));
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Sub(splat(2), tail),
                        hn::IfThenElse(hn::Eq(x, splat(0)), splat(1), tail));
}

// Fits of erfinv(x) / x in w = -log(1 - x^2) below 5, and in its root above, after Giles (GPU Computing Gems,
// 2011).
HWY_INLINE Floats erfinv(Floats x) {
  const Floats w = hn::Neg(hn::Log(kTag, hn::Mul(hn::Sub(splat(1), x), hn::Add(splat(1), x))));
  const Floats near =
      polynomial(hn::Sub(w, splat(2.5F)),
                 {-8.94141383e-09F, 2.32647999e-08F, 4.68266961e-07F, -3.46309298e-06F, -4.97306974e-06F,
                  0.000218345886F, -0.00125272525F, -0.00417738827F, 0.24664028F, 1.50140941F});
  const Floats far =
      polynomial(hn::Sub(hn::Sqrt(hn::Abs(w)), splat(3)),
                 {0.00012300814F, -0.000316474092F, -6.66132255e-05F, 0.00149342197F, -0.003592744F,
                  0.00568388263F, -0.00763816666F, 0.00944564119F, 1.00167501F, 2.83297682F});
  const Floats end = hn::IfThenElse(hn::Eq(hn::Abs(x), splat(1)), splat(INFINITY), splat(NAN));
  return hn::Mul(x, hn::IfThenElse(is_below(x, 1), hn::IfThenElse(hn::Lt(w, splat(5)), near, far), end));
}

HWY_INLINE Floats pow(Floats base, Floats exponent) {
  const auto power = [](Doubles size, Doubles times) FOOTHILL_LANES {
    const Doubles bound = hn::Set(kDoubleTag, 120);  // beyond fp32's range
    return hn::Exp(kDoubleTag, hn::Clamp(hn::Mul(hn::Log(kDoubleTag, size), times), hn::Neg(bound), bound));
  };
  const FloatMask is_zero = hn::Eq(base, splat(0));
  const Floats size = hn::IfThenZeroElse(is_zero, in_doubles(power, hn::Abs(base), exponent));
  const FloatMask is_whole = hn::Eq(hn::Round(exponent), exponent);
  const Floats half = hn::Mul(exponent, splat(0.5F));
  const FloatMask is_odd = hn::And(is_whole, hn::Ne(hn::Round(half), half));
  const FloatMask is_real = hn::Or(is_whole, hn::Ge(base, splat(0)));
  const Floats result =
      hn::IfThenElse(is_real, hn::IfThenElse(is_odd, hn::CopySignToAbs(size, base), size), splat(NAN));
  const FloatMask is_pole = hn::And(is_zero, hn::Lt(exponent, splat(0)));
  const FloatMask is_one = hn::Or(hn::Eq(exponent, splat(0)), hn::Eq(base, splat(1)));  // even beside a NaN
  return hn::IfThenElse(
      is_one, splat(1),
      patched(result, hn::AndNot(is_pole, hn::And(hn::IsFinite(base), hn::IsFinite(exponent))), ::powf, base,
              exponent));
}

// In fp64 this is exact while the quotient has 24 bits.
HWY_INLINE Floats fmod(Floats a, Floats b) {
  const auto rest = [](Doubles x, Doubles y)
                        FOOTHILL_LANES { return hn::NegMulAdd(hn::Trunc(hn::Div(x, y)), y, x); };
  const FloatMask is_exact =
      hn::And(hn::Lt(hn::Abs(a), hn::Mul(hn::Abs(b), splat(0x1p24F))), hn::IsFinite(b));
  return patched(hn::CopySign(in_doubles(rest, a, b), a), is_exact, ::fmodf, a, b);
}

// Whether truncating the quotient that left `rest` rounded it up.
HWY_INLINE FloatMask is_rounded_up(Floats rest, Floats b) {
  return hn::AndNot(hn::Eq(rest, splat(0)), hn::Xor(hn::Lt(rest, splat(0)), hn::Lt(b, splat(0))));
}
HWY_INLINE Floats remainder(Floats a, Floats b) {
  const Floats rest = fmod(a, b);
  return hn::IfThenElse(is_rounded_up(rest, b), hn::Add(rest, b), rest);
}
HWY_INLINE Floats trunc_div(Floats a, Floats b) { return trunc(hn::Div(a, b)); }
// Python's rule, which is exact where floor(a / b) would round first.
HWY_INLINE Floats floor_div(Floats a, Floats b) {
  const Floats rest = fmod(a, b);
  const Floats plain = hn::Div(a, b);
  const Floats quotient =
      hn::Sub(hn::Div(hn::Sub(a, rest), b), hn::IfThenElseZero(is_rounded_up(rest, b), splat(1)));
  const Floats whole = floor(quotient);
  const Floats nearest =
      hn::IfThenElse(hn::Gt(hn::Sub(quotient, whole), splat(0.5F)), hn::Add(whole, splat(1)), whole);
  return hn::IfThenElse(hn::Eq(b, splat(0)), plain,
                        hn::IfThenElse(hn::Eq(quotient, splat(0)), hn::CopySign(splat(0), plain), nearest));
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
