// The functions that the vendor composes from instructions. Here they need no room to work in.
#pragma once

#include "foothill/device/lanes.h"
#include "foothill/tiling_data.h"

namespace AscendC {

#define FOOTHILL_UNARY(Name, operation)                                                                 \
  template <class T, auto...>                                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, uint32_t count,                       \
            detail::Site site = detail::here()) {                                                       \
    using namespace detail;                                                                             \
    compute(site(#Name), Operation::operation, tensor(to), tensor(from), nullptr, first(count));        \
  }                                                                                                     \
  template <class T, auto...>                                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, detail::Site site = detail::here()) { \
    Name(to, from, from.GetSize(), site);                                                               \
  }                                                                                                     \
  template <class T, auto...>                                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<uint8_t>& /*work*/, \
            uint32_t count, detail::Site site = detail::here()) {                                       \
    Name(to, from, count, site);                                                                        \
  }                                                                                                     \
  template <class T, auto...>                                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<uint8_t>& /*work*/, \
            detail::Site site = detail::here()) {                                                       \
    Name(to, from, site);                                                                               \
  }
FOOTHILL_UNARY(Sin, sin)
FOOTHILL_UNARY(Cos, cos)
FOOTHILL_UNARY(Tan, tan)
FOOTHILL_UNARY(Asin, asin)
FOOTHILL_UNARY(Acos, acos)
FOOTHILL_UNARY(Atan, atan)
FOOTHILL_UNARY(Sinh, sinh)
FOOTHILL_UNARY(Cosh, cosh)
FOOTHILL_UNARY(Tanh, tanh)
FOOTHILL_UNARY(Asinh, asinh)
FOOTHILL_UNARY(Acosh, acosh)
FOOTHILL_UNARY(Atanh, atanh)
FOOTHILL_UNARY(Log, log)
FOOTHILL_UNARY(Log2, log2)
FOOTHILL_UNARY(Log10, log10)
FOOTHILL_UNARY(Erf, erf)
FOOTHILL_UNARY(Erfc, erfc)
FOOTHILL_UNARY(Sigmoid, sigmoid)
FOOTHILL_UNARY(Silu, silu)
FOOTHILL_UNARY(Sign, sign)
FOOTHILL_UNARY(Floor, floor)
FOOTHILL_UNARY(Ceil, ceil)
FOOTHILL_UNARY(Round, round)
FOOTHILL_UNARY(Trunc, trunc)
FOOTHILL_UNARY(Frac, frac)
#undef FOOTHILL_UNARY

// `a_as` and `b_as` are `tensor` or `scalar`.
#define FOOTHILL_BINARY(Name, operation, A, a_as, B, b_as)                                          \
  template <class T, auto...>                                                                       \
  void Name(const LocalTensor<T>& to, const A& a, const B& b, uint32_t count,                       \
            detail::Site site = detail::here()) {                                                   \
    using namespace detail;                                                                         \
    compute(site(#Name), Operation::operation, tensor(to), a_as(a), b_as(b), first(count));         \
  }                                                                                                 \
  template <class T, auto...>                                                                       \
  void Name(const LocalTensor<T>& to, const A& a, const B& b, detail::Site site = detail::here()) { \
    Name(to, a, b, to.GetSize(), site);                                                             \
  }                                                                                                 \
  template <class T, auto...>                                                                       \
  void Name(const LocalTensor<T>& to, const A& a, const B& b, const LocalTensor<uint8_t>& /*work*/, \
            uint32_t count, detail::Site site = detail::here()) {                                   \
    Name(to, a, b, count, site);                                                                    \
  }
FOOTHILL_BINARY(Power, power, LocalTensor<T>, tensor, LocalTensor<T>, tensor)
FOOTHILL_BINARY(Power, power, LocalTensor<T>, tensor, detail::As<T>, scalar)
FOOTHILL_BINARY(Power, power, detail::As<T>, scalar, LocalTensor<T>, tensor)
FOOTHILL_BINARY(Fmod, fmod, LocalTensor<T>, tensor, LocalTensor<T>, tensor)
FOOTHILL_BINARY(Xor, bit_xor, LocalTensor<T>, tensor, LocalTensor<T>, tensor)
#undef FOOTHILL_BINARY

#define FOOTHILL_CLAMP(Name, operation)                                                                 \
  template <class T, auto...>                                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, detail::As<T> limit, uint32_t count,  \
            detail::Site site = detail::here()) {                                                       \
    using namespace detail;                                                                             \
    compute(site(#Name), Operation::operation, tensor(to), tensor(from), scalar(limit), first(count));  \
  }                                                                                                     \
  template <class T, auto...>                                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<uint8_t>& /*work*/, \
            detail::As<T> limit, uint32_t count, detail::Site site = detail::here()) {                  \
    Name(to, from, limit, count, site);                                                                 \
  }
FOOTHILL_CLAMP(ClampMin, clamp_min)
FOOTHILL_CLAMP(ClampMax, clamp_max)
#undef FOOTHILL_CLAMP

template <class T, bool = false>
void Swish(const LocalTensor<T>& to, const LocalTensor<T>& from, uint32_t count, detail::As<T> beta,
           detail::Site site = detail::here()) {
  using namespace detail;
  compute(site("Swish"), Operation::swish, tensor(to), tensor(from), scalar(beta), first(count));
}

// a * swish(b)
template <class T, bool = false>
void SwiGLU(const LocalTensor<T>& to, const LocalTensor<T>& a, const LocalTensor<T>& b, float beta,
            uint32_t count, detail::Site site = detail::here()) {
  using namespace detail;
  Source gate = tensor(b);
  gate.scalar = bits_of(beta);
  compute(site("SwiGLU"), Operation::swiglu, tensor(to), tensor(a), gate, first(count));
}

template <class T>
void ArithProgression(const LocalTensor<T>& to, detail::As<T> start, detail::As<T> step, int32_t count,
                      detail::Site site = detail::here()) {
  progression(site("ArithProgression"), detail::tensor(to), start, step, detail::first(count));
}

struct CumSumConfig {
  bool isLastAxis = true, isReuseSource = false, outputLastRow = false;
};
struct CumSumInfo {
  uint32_t outter = 0, inner = 0;
};
inline constexpr CumSumConfig defaultCumSumConfig{true, false, true};

template <class T, const CumSumConfig& kConfig = defaultCumSumConfig>
void CumSum(const LocalTensor<T>& to, const LocalTensor<T>& last_row, const LocalTensor<T>& from,
            const CumSumInfo& shape, detail::Site site = detail::here()) {
  const detail::Local last = last_row;
  detail::prefix_sums(site("CumSum"), to, kConfig.outputLastRow ? &last : nullptr,
                      {from, shape.outter, shape.inner, shape.inner}, kConfig.isLastAxis);
}

struct SoftMaxShapeInfo {
  uint32_t srcM = 0, srcK = 0, oriSrcM = 0, oriSrcK = 0;
};

constexpr SoftMaxTiling SoftMaxFlashV2TilingFunc(const SoftMaxShapeInfo& shape, uint32_t /*width*/,
                                                 uint32_t /*sum_width*/, uint32_t /*work_bytes*/,
                                                 bool /*updates*/ = false, bool /*is_basic*/ = false) {
  SoftMaxTiling tiling;
  tiling.srcM = shape.srcM;
  tiling.srcK = shape.srcK;
  return tiling;
}

namespace detail {

inline Matrix softmax_rows(const Local& from, const SoftMaxTiling& tiling, const SoftMaxShapeInfo& shape) {
  return shape.srcM == 0 ? Matrix{from, tiling.srcM, tiling.srcK, tiling.srcK}
                         : Matrix{from, shape.srcM, shape.oriSrcK, shape.srcK};
}

}  // namespace detail

template <class T, bool = false, bool = false, class U>
void SoftMax(const LocalTensor<T>& to, const LocalTensor<U>& sum, const LocalTensor<U>& max,
             const LocalTensor<T>& from, const SoftMaxTiling& tiling, const SoftMaxShapeInfo& shape = {},
             detail::Site site = detail::here()) {
  detail::softmax(site("SoftMax"), {.to = to, .sum = sum, .max = max, .divides = true},
                  detail::softmax_rows(from, tiling, shape));
}

template <class T, bool = false, bool = false>
void SoftMax(const LocalTensor<T>& to, const LocalTensor<T>& from, const SoftMaxTiling& tiling,
             const SoftMaxShapeInfo& shape = {}, detail::Site site = detail::here()) {
  detail::softmax(site("SoftMax"), {.to = to, .divides = true}, detail::softmax_rows(from, tiling, shape));
}

template <class T, bool kUpdates = false, bool = false, bool = false, class U>
void SoftmaxFlashV2(const LocalTensor<T>& to, const LocalTensor<U>& sum, const LocalTensor<U>& max,
                    const LocalTensor<T>& from, const LocalTensor<T>& rescale,
                    const LocalTensor<U>& earlier_sum, const LocalTensor<U>& earlier_max,
                    const SoftMaxTiling& tiling, const SoftMaxShapeInfo& shape = {},
                    detail::Site site = detail::here()) {
  const detail::SoftmaxOperands operands{
      to, sum, max, rescale, earlier_sum, kUpdates ? earlier_max : LocalTensor<U>(), false};
  detail::softmax(site("SoftmaxFlashV2"), operands, detail::softmax_rows(from, tiling, shape));
}

template <class T, bool kUpdates = false, bool = false, bool = false, class U>
void SoftmaxFlashV2(const LocalTensor<T>& to, const LocalTensor<U>& sum, const LocalTensor<U>& max,
                    const LocalTensor<T>& from, const LocalTensor<T>& rescale,
                    const LocalTensor<U>& earlier_sum, const LocalTensor<U>& earlier_max,
                    const LocalTensor<uint8_t>& /*work*/, const SoftMaxTiling& tiling,
                    const SoftMaxShapeInfo& shape = {}, detail::Site site = detail::here()) {
  SoftmaxFlashV2<T, kUpdates>(to, sum, max, from, rescale, earlier_sum, earlier_max, tiling, shape, site);
}

}  // namespace AscendC
