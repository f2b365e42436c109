#include "cpu/simd/vector_math.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/vector_math.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/simd/libm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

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

HWY_INLINE Floats neg(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats abs(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats rsqrt(Floats x) { return hn::Div(splat(1), hn::Sqrt(x)); }
HWY_INLINE Floats sign(Floats x) {
  return hn::IfThenElseZero(hn::Gt(hn::Abs(x), splat(0)), hn::CopySignToAbs(splat(1), x));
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
    case Function::sign: return unary<sign>;
    case Function::log2: return unary<log2>;
    case Function::log10: return unary<log10>;
    case Function::tan: return unary<tan>;
    case Function::asin: return unary<asin>;
    case Function::acos: return unary<acos>;
    case Function::atan: return unary<atan>;
    case Function::sinh: return unary<sinh>;
    case Function::cosh: return unary<cosh>;
    case Function::asinh: return unary<asinh>;
    case Function::acosh: return unary<acosh>;
    case Function::atanh: return unary<atanh>;
    case Function::erfc: return unary<erfc>;
    case Function::erfinv: return unary<erfinv>;
    case Function::pow: return binary<pow>;
    case Function::atan2: return binary<atan2>;
    case Function::fmod: return binary<fmod>;
    case Function::remainder: return binary<remainder>;
    case Function::floor_div: return binary<floor_div>;
    case Function::trunc_div: return binary<trunc_div>;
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
