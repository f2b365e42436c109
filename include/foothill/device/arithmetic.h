// The vector unit's elementwise instructions. Each has a form with a count, and one with a mask and strides.
#pragma once

#include "foothill/device/lanes.h"

namespace AscendC {

#define FOOTHILL_UNARY(Name, operation)                                                               \
  template <class T, bool = true>                                                                     \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, int32_t count,                      \
            detail::Site site = detail::here()) {                                                     \
    using namespace detail;                                                                           \
    compute(site(#Name), Operation::operation, tensor(to), tensor(from), nullptr, first(count));      \
  }                                                                                                   \
  template <class T, bool kSetsMask = true>                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, detail::Mask mask, uint8_t repeats, \
            const UnaryRepeatParams& strides, detail::Site site = detail::here()) {                   \
    using namespace detail;                                                                           \
    compute(site(#Name), Operation::operation, to_of(to, strides), from_of(from, strides), nullptr,   \
            mask(kSetsMask, repeats));                                                                \
  }
FOOTHILL_UNARY(Abs, abs)
FOOTHILL_UNARY(Exp, exp)
FOOTHILL_UNARY(Ln, ln)
FOOTHILL_UNARY(Not, bit_not)
FOOTHILL_UNARY(Reciprocal, reciprocal)
FOOTHILL_UNARY(Relu, relu)
FOOTHILL_UNARY(Rsqrt, rsqrt)
FOOTHILL_UNARY(Sqrt, sqrt)
#undef FOOTHILL_UNARY

// The sources are of type U.
#define FOOTHILL_BINARY(Name, operation, U, ...)                                                           \
  template <__VA_ARGS__, bool = true>                                                                      \
  void Name(const LocalTensor<T>& to, const LocalTensor<U>& a, const LocalTensor<U>& b, int32_t count,     \
            detail::Site site = detail::here()) {                                                          \
    using namespace detail;                                                                                \
    compute(site(#Name), Operation::operation, tensor(to), tensor(a), tensor(b), first(count));            \
  }                                                                                                        \
  template <__VA_ARGS__, bool kSetsMask = true>                                                            \
  void Name(const LocalTensor<T>& to, const LocalTensor<U>& a, const LocalTensor<U>& b, detail::Mask mask, \
            uint8_t repeats, const BinaryRepeatParams& strides, detail::Site site = detail::here()) {      \
    using namespace detail;                                                                                \
    compute(site(#Name), Operation::operation, to_of(to, strides), a_of(a, strides), b_of(b, strides),     \
            mask(kSetsMask, repeats));                                                                     \
  }
FOOTHILL_BINARY(Add, add, T, class T)
FOOTHILL_BINARY(Sub, sub, T, class T)
FOOTHILL_BINARY(Mul, mul, T, class T)
FOOTHILL_BINARY(Div, div, T, class T)
FOOTHILL_BINARY(Max, max, T, class T)
FOOTHILL_BINARY(Min, min, T, class T)
FOOTHILL_BINARY(And, bit_and, T, class T)
FOOTHILL_BINARY(Or, bit_or, T, class T)
FOOTHILL_BINARY(AddRelu, add_relu, T, class T)
FOOTHILL_BINARY(SubRelu, sub_relu, T, class T)
FOOTHILL_BINARY(FusedMulAdd, fused_multiply_add, T, class T)
FOOTHILL_BINARY(FusedMulAddRelu, fused_multiply_add_relu, T, class T)
FOOTHILL_BINARY(MulAddDst, multiply_add, U, class T, class U)
#undef FOOTHILL_BINARY

#define FOOTHILL_WITH_SCALAR(Name, operation, U, ...)                                                     \
  template <__VA_ARGS__, bool = true>                                                                     \
  void Name(const LocalTensor<T>& to, const LocalTensor<U>& from, detail::As<U> value, int32_t count,     \
            detail::Site site = detail::here()) {                                                         \
    using namespace detail;                                                                               \
    compute(site(#Name), Operation::operation, tensor(to), tensor(from), scalar(value), first(count));    \
  }                                                                                                       \
  template <__VA_ARGS__, bool kSetsMask = true>                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<U>& from, detail::As<U> value, detail::Mask mask, \
            uint8_t repeats, const UnaryRepeatParams& strides, detail::Site site = detail::here()) {      \
    using namespace detail;                                                                               \
    compute(site(#Name), Operation::operation, to_of(to, strides), from_of(from, strides), scalar(value), \
            mask(kSetsMask, repeats));                                                                    \
  }
FOOTHILL_WITH_SCALAR(Adds, add, T, class T)
FOOTHILL_WITH_SCALAR(Muls, mul, T, class T)
FOOTHILL_WITH_SCALAR(Maxs, max, T, class T)
FOOTHILL_WITH_SCALAR(Mins, min, T, class T)
FOOTHILL_WITH_SCALAR(ShiftLeft, shift_left, T, class T)
FOOTHILL_WITH_SCALAR(ShiftRight, shift_right, T, class T)
FOOTHILL_WITH_SCALAR(LeakyRelu, leaky_relu, T, class T)
FOOTHILL_WITH_SCALAR(Axpy, multiply_add, U, class T, class U)
#undef FOOTHILL_WITH_SCALAR

template <class T, bool = true>
void Duplicate(const LocalTensor<T>& to, detail::As<T> value, int32_t count,
               detail::Site site = detail::here()) {
  assign(site("Duplicate"), detail::tensor(to), detail::scalar(value), detail::first(count));
}

template <class T, bool kSetsMask = true>
void Duplicate(const LocalTensor<T>& to, detail::As<T> value, detail::Mask mask, uint8_t repeats,
               uint16_t block_stride, uint8_t repeat_stride, detail::Site site = detail::here()) {
  assign(site("Duplicate"), detail::tensor(to, block_stride, repeat_stride), detail::scalar(value),
         mask(kSetsMask, repeats));
}

struct CopyRepeatParams {
  uint16_t dstStride = 1, srcStride = 1, dstRepeatSize = 8, srcRepeatSize = 8;
};

template <class T, bool kSetsMask = true>
void Copy(const LocalTensor<T>& to, const LocalTensor<T>& from, detail::Mask mask, uint8_t repeats,
          const CopyRepeatParams& strides, detail::Site site = detail::here()) {
  assign(site("Copy"), detail::tensor(to, strides.dstStride, strides.dstRepeatSize),
         detail::tensor(from, strides.srcStride, strides.srcRepeatSize), mask(kSetsMask, repeats));
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& to, detail::As<T> start, uint32_t count,
                    detail::Site site = detail::here()) {
  progression(site("CreateVecIndex"), detail::tensor(to), start, 1, detail::first(count));
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& to, detail::As<T> start, detail::Mask mask, uint8_t repeats,
                    uint16_t block_stride, uint8_t repeat_stride, detail::Site site = detail::here()) {
  progression(site("CreateVecIndex"), detail::tensor(to, block_stride, repeat_stride), start, 1,
              mask(true, repeats));
}

template <class To, class From>
void Cast(const LocalTensor<To>& to, const LocalTensor<From>& from, RoundMode mode, uint32_t count,
          detail::Site site = detail::here()) {
  cast(site("Cast"), detail::tensor(to), detail::tensor(from), static_cast<detail::Rounding>(mode),
       detail::first(count));
}

template <class To, class From, bool kSetsMask = true>
void Cast(const LocalTensor<To>& to, const LocalTensor<From>& from, RoundMode mode, detail::Mask mask,
          uint8_t repeats, const UnaryRepeatParams& strides, detail::Site site = detail::here()) {
  cast(site("Cast"), detail::to_of(to, strides), detail::from_of(from, strides),
       static_cast<detail::Rounding>(mode), mask(kSetsMask, repeats));
}

inline void SetDeqScale(half scale) { detail::set_dequantization_scale(scale); }

// Numbered as foothill::ascendc::Comparison.
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };

template <class T, class U, bool = true>
void Compare(const LocalTensor<U>& bits, const LocalTensor<T>& a, const LocalTensor<T>& b, CMPMODE mode,
             uint32_t count, detail::Site site = detail::here()) {
  using namespace detail;
  compare(site("Compare"), bits, tensor(a), tensor(b), static_cast<Comparison>(mode), first(count));
}

template <class T, class U, bool kSetsMask = true>
void Compare(const LocalTensor<U>& bits, const LocalTensor<T>& a, const LocalTensor<T>& b, CMPMODE mode,
             detail::Mask mask, uint8_t repeats, const BinaryRepeatParams& strides,
             detail::Site site = detail::here()) {
  using namespace detail;
  compare(site("Compare"), bits, a_of(a, strides), b_of(b, strides), static_cast<Comparison>(mode),
          mask(kSetsMask, repeats));
}

template <class T, class U, bool = true>
void CompareScalar(const LocalTensor<U>& bits, const LocalTensor<T>& a, detail::As<T> b, CMPMODE mode,
                   uint32_t count, detail::Site site = detail::here()) {
  using namespace detail;
  compare(site("CompareScalar"), bits, tensor(a), scalar(b), static_cast<Comparison>(mode), first(count));
}

template <class T, class U, bool kSetsMask = true>
void CompareScalar(const LocalTensor<U>& bits, const LocalTensor<T>& a, detail::As<T> b, CMPMODE mode,
                   detail::Mask mask, uint8_t repeats, const UnaryRepeatParams& strides,
                   detail::Site site = detail::here()) {
  using namespace detail;
  compare(site("CompareScalar"), bits, from_of(a, strides), scalar(b), static_cast<Comparison>(mode),
          mask(kSetsMask, repeats));
}

template <class T, class U>
void Select(const LocalTensor<T>& to, const LocalTensor<U>& bits, const LocalTensor<T>& a,
            const LocalTensor<T>& b, SELMODE mode, uint32_t count, detail::Site site = detail::here()) {
  using namespace detail;
  detail::select(site("Select"), tensor(to), bits, tensor(a), tensor(b), mode == SELMODE::VSEL_CMPMASK_SPR,
                 first(count));
}

template <class T, class U>
void Select(const LocalTensor<T>& to, const LocalTensor<U>& bits, const LocalTensor<T>& a, detail::As<T> b,
            SELMODE /*mode*/, uint32_t count, detail::Site site = detail::here()) {
  using namespace detail;
  detail::select(site("Select"), tensor(to), bits, tensor(a), scalar(b), false, first(count));
}

template <class T, class U, bool kSetsMask = true>
void Select(const LocalTensor<T>& to, const LocalTensor<U>& bits, const LocalTensor<T>& a,
            const LocalTensor<T>& b, SELMODE mode, detail::Mask mask, uint8_t repeats,
            const BinaryRepeatParams& strides, detail::Site site = detail::here()) {
  using namespace detail;
  detail::select(site("Select"), to_of(to, strides), bits, a_of(a, strides), b_of(b, strides),
                 mode == SELMODE::VSEL_CMPMASK_SPR, mask(kSetsMask, repeats));
}

template <class T, class U, bool kSetsMask = true>
void Select(const LocalTensor<T>& to, const LocalTensor<U>& bits, const LocalTensor<T>& a, detail::As<T> b,
            SELMODE /*mode*/, detail::Mask mask, uint8_t repeats, const BinaryRepeatParams& strides,
            detail::Site site = detail::here()) {
  using namespace detail;
  detail::select(site("Select"), to_of(to, strides), bits, a_of(a, strides), scalar(b), false,
                 mask(kSetsMask, repeats));
}

namespace detail {

// An operator takes no default argument, but the conversion of its operand does.
template <class T>
struct Operand {
  Operand(const LocalTensor<T>& given, Site line = here()) : value(given), site(line) {}

  LocalTensor<T> value;
  Site site;
};

template <class Store>
struct Expression {
  Store store_in;
};

}  // namespace detail

#define FOOTHILL_OPERATOR(symbol, ...)                                              \
  template <class T>                                                                \
  auto operator symbol(const LocalTensor<T>& a, detail::As<detail::Operand<T>> b) { \
    const auto store = [=](const auto& to) { __VA_ARGS__; };                        \
    return detail::Expression<decltype(store)>{store};                              \
  }
#define FOOTHILL_ARITHMETIC(symbol, Name) \
  FOOTHILL_OPERATOR(symbol, Name(to, a, b.value, to.GetSize(), b.site))
#define FOOTHILL_COMPARISON(symbol, mode)                  \
  FOOTHILL_OPERATOR(symbol,                                \
                    Compare(to, a, b.value, CMPMODE::mode, \
                            a.GetSize() < 8 * to.GetLength() ? a.GetSize() : 8 * to.GetLength(), b.site))
FOOTHILL_ARITHMETIC(+, Add)
FOOTHILL_ARITHMETIC(-, Sub)
FOOTHILL_ARITHMETIC(*, Mul)
FOOTHILL_ARITHMETIC(/, Div)
FOOTHILL_ARITHMETIC(&, And)
FOOTHILL_ARITHMETIC(|, Or)
FOOTHILL_COMPARISON(<, LT)
FOOTHILL_COMPARISON(>, GT)
FOOTHILL_COMPARISON(==, EQ)
FOOTHILL_COMPARISON(<=, LE)
FOOTHILL_COMPARISON(>=, GE)
FOOTHILL_COMPARISON(!=, NE)
#undef FOOTHILL_COMPARISON
#undef FOOTHILL_ARITHMETIC
#undef FOOTHILL_OPERATOR

}  // namespace AscendC
