// Plain loops for every compute type. vector_math.cpp overrides those of f32.
#include "cpu/simd/functions.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "cpu/elements.h"
#include "cpu/simd/clones.h"
#include "cpu/simd/vector_math.h"

namespace foothill::cpu {
namespace {

template <class T, class Operation>
FOOTHILL_CLONES void unary_loop(void* result, const void* const* arguments, int64_t count) {
  const void* x = arguments[0];
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) put(result, i, Operation()(get<T>(x, i)));
}

template <class T, class Operation>
FOOTHILL_CLONES void binary_loop(void* result, const void* const* arguments, int64_t count) {
  const void* a = arguments[0];
  const void* b = arguments[1];
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) put(result, i, Operation()(get<T>(a, i), get<T>(b, i)));
}

template <class T>
FOOTHILL_CLONES void select_loop(void* result, const void* const* arguments, int64_t count) {
  const void* condition = arguments[0];
  const void* a = arguments[1];
  const void* b = arguments[2];
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) {
    const T if_true = get<T>(a, i);
    const T if_false = get<T>(b, i);
    put(result, i, get<uint8_t>(condition, i) != 0 ? if_true : if_false);
  }
}

#define UNARY(expression) unary_loop<T, decltype([](T x) { return expression; })>
#define BINARY(expression) binary_loop<T, decltype([](T a, T b) { return expression; })>

// Integer arithmetic is unsigned, so that it wraps.
constexpr uint64_t wrapping(auto value) { return static_cast<uint64_t>(value); }

template <class T>
constexpr bool is_negative(T value) {
  return std::is_signed_v<T> && static_cast<int64_t>(value) < 0;
}

template <class T>
constexpr uint64_t magnitude(T value) {
  return is_negative(value) ? 0 - wrapping(value) : wrapping(value);
}

template <class T>
T shifted_right(T value, T count) {
  const T shifted = value >> std::min<uint64_t>(wrapping(count), 63);
  return wrapping(count) < 64 ? shifted : shifted >> 1;
}

template <class T>
T integer_quotient(T a, T b) {
  if (b == 0) return 0;
  return is_negative(b) && b == T(-1) ? static_cast<T>(0 - wrapping(a)) : a / b;
}

template <class T>
T integer_rest(T a, T b) {
  return b == 0 || (is_negative(b) && b == T(-1)) ? 0 : a % b;
}

// Whether truncating a / b rounded it up.
template <class T>
bool rounded_up(T a, T b) {
  return integer_rest(a, b) != 0 && is_negative(a) != is_negative(b);
}

template <class T>
uint64_t integer_power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && base != T(-1)) return 0;
  uint64_t result = 1;
  uint64_t square = wrapping(base);
  for (uint64_t bits = wrapping(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

template <class T>
T float_remainder(T a, T b) {
  const T rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// Python's rule, which is exact where floor(a / b) would round first.
template <class T>
T float_floor_div(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  const T quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (quotient == 0) return std::copysign(T{0}, a / b);
  const T whole = std::floor(quotient);
  return quotient - whole > T{0.5} ? whole + 1 : whole;
}

// Winitzki's estimate, good to three digits, then Halley's steps, each of which triples them.
template <class T>
T inverse_erf(T x) {
  constexpr double kFit = 0.147;
  const double size = std::abs(x);
  if (!(size < 1)) return size == 1 ? x * INFINITY : NAN;
  const double tail = std::log1p(-size * size);
  const double middle = 2 / (std::numbers::pi * kFit) + tail / 2;
  double y = std::sqrt(std::sqrt(middle * middle - tail / kFit) - middle);
  for (int step = 0; step < (sizeof(T) == 4 ? 2 : 3); ++step) {
    const double excess = size < 0.5 ? std::erf(y) - size : (1 - size) - std::erfc(y);
    y -= excess / (2 * std::numbers::inv_sqrtpi * std::exp(-y * y) + y * excess);
  }
  return std::copysign(static_cast<T>(y), x);
}

BlockFunction truth_function(Function function) {
  using T = uint8_t;
  switch (function) {
    case Function::bit_not: return UNARY(StoredBool(x == 0));
    case Function::bit_and: return BINARY(static_cast<T>((a != 0) & (b != 0)));
    case Function::bit_or: return BINARY(StoredBool((a | b) != 0));
    case Function::bit_xor: return BINARY(StoredBool((a != 0) != (b != 0)));
    case Function::select: return select_loop<T>;
    default: return nullptr;
  }
}

template <class T>
BlockFunction integer_function(Function function) {
  switch (function) {
    case Function::bit_not: return UNARY(~x);
    case Function::bit_and: return BINARY(a & b);
    case Function::bit_or: return BINARY(a | b);
    case Function::bit_xor: return BINARY(a ^ b);
    case Function::neg: return UNARY(0 - wrapping(x));
    case Function::abs: return UNARY(magnitude(x));
    case Function::sign: return UNARY(is_negative(x) ? T(-1) : T(x != 0));
    case Function::ceil:
    case Function::floor:
    case Function::round:
    case Function::trunc: return UNARY(x);
    case Function::add: return BINARY(wrapping(a) + wrapping(b));
    case Function::sub: return BINARY(wrapping(a) - wrapping(b));
    case Function::mul: return BINARY(wrapping(a) * wrapping(b));
    case Function::pow: return BINARY(integer_power(a, b));
    case Function::maximum: return BINARY(a < b ? b : a);
    case Function::minimum: return BINARY(a < b ? a : b);
    case Function::floor_div: return BINARY(integer_quotient(a, b) - T(rounded_up(a, b)));
    case Function::trunc_div: return BINARY(integer_quotient(a, b));
    case Function::remainder: return BINARY(integer_rest(a, b) + (rounded_up(a, b) ? b : 0));
    case Function::fmod: return BINARY(integer_rest(a, b));
    case Function::gcd: return BINARY(std::gcd(magnitude(a), magnitude(b)));
    case Function::shift_left: return BINARY(wrapping(b) < 64 ? wrapping(a) << b : 0);
    case Function::shift_right: return BINARY(shifted_right(a, b));
    default: return nullptr;
  }
}

template <class T>
BlockFunction float_function(Function function) {
  switch (function) {
    case Function::sign: return UNARY(T(x > 0) - T(x < 0));
    case Function::ceil: return UNARY(std::ceil(x));
    case Function::floor: return UNARY(std::floor(x));
    case Function::round: return UNARY(std::nearbyint(x));
    case Function::trunc: return UNARY(std::trunc(x));
    case Function::maximum: return BINARY(a < b || std::isnan(b) ? b : a);
    case Function::minimum: return BINARY(b < a || std::isnan(b) ? b : a);
    case Function::floor_div: return BINARY(float_floor_div(a, b));
    case Function::trunc_div: return BINARY(std::trunc(a / b));
    case Function::remainder: return BINARY(float_remainder(a, b));
    case Function::fmod: return BINARY(std::fmod(a, b));
    case Function::expm1: return UNARY(std::expm1(x));
    case Function::log1p: return UNARY(std::log1p(x));
    case Function::log2: return UNARY(std::log2(x));
    case Function::atan2: return BINARY(std::atan2(a, b));
    case Function::erf: return UNARY(std::erf(x));
    case Function::erfc: return UNARY(std::erfc(x));
    case Function::erfinv: return UNARY(inverse_erf(x));
    case Function::complex: return BINARY(Complex(a, b));
    default: return nullptr;
  }
}

// For floats and complex numbers alike.
template <class T>
BlockFunction analytic_function(Function function) {
  switch (function) {
    case Function::neg: return UNARY(-x);
    case Function::abs: return UNARY(std::abs(x));
    case Function::add: return BINARY(a + b);
    case Function::sub: return BINARY(a - b);
    case Function::mul: return BINARY(a * b);
    case Function::div: return BINARY(a / b);
    case Function::pow: return BINARY(b == T{} ? T{1} : std::pow(a, b));
    case Function::sqrt: return UNARY(std::sqrt(x));
    case Function::rsqrt: return UNARY(T{1} / std::sqrt(x));
    case Function::exp: return UNARY(std::exp(x));
    case Function::log: return UNARY(std::log(x));
    case Function::sin: return UNARY(std::sin(x));
    case Function::cos: return UNARY(std::cos(x));
    case Function::tan: return UNARY(std::tan(x));
    case Function::asin: return UNARY(std::asin(x));
    case Function::acos: return UNARY(std::acos(x));
    case Function::atan: return UNARY(std::atan(x));
    case Function::sinh: return UNARY(std::sinh(x));
    case Function::cosh: return UNARY(std::cosh(x));
    case Function::tanh: return UNARY(std::tanh(x));
    case Function::asinh: return UNARY(std::asinh(x));
    case Function::acosh: return UNARY(std::acosh(x));
    case Function::atanh: return UNARY(std::atanh(x));
    case Function::log10: return UNARY(std::log10(x));
    case Function::sigmoid: return UNARY(T{1} / (T{1} + std::exp(-x)));
    default: return nullptr;
  }
}

template <class T>
BlockFunction number_function(Function function) {
  switch (function) {
    case Function::select: return select_loop<T>;
    case Function::equal: return BINARY(StoredBool(a == b));
    case Function::not_equal: return BINARY(StoredBool(a != b));
    default: break;
  }
  if constexpr (kIsComplex<T>) {
    // As in PyTorch, without the C library's rescue of infinities.
    if (function == Function::mul) {
      return BINARY(T(a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()));
    }
    if (function == Function::real) return UNARY(x.real());
    if (function == Function::imag) return UNARY(x.imag());
    if (function == Function::log2) return UNARY(std::log(x) / std::numbers::ln2);
    // The quotient makes up for what rounding took from 1 + x.
    if (function == Function::log1p)
      return UNARY(1.0 + x == 1.0 ? x : std::log(1.0 + x) * (x / (1.0 + x - 1.0)));
  } else {
    if (function == Function::less) return BINARY(StoredBool(a < b));
    if (function == Function::less_equal) return BINARY(StoredBool(a <= b));
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (const BlockFunction found = float_function<T>(function)) return found;
  }
  if constexpr (std::is_integral_v<T>) {
    return integer_function<T>(function);
  } else {
    return analytic_function<T>(function);
  }
}

}  // namespace

BlockFunction block_function(Function function, DType type) {
  if (type == DType::f32) {
    if (const BlockFunction vectorized = vector_function(function)) return vectorized;
  }
  return with_compute_type(type, [&]<class T>() {
    if constexpr (std::is_same_v<T, StoredBool>) {
      return truth_function(function);
    } else {
      return number_function<T>(function);
    }
  });
}

}  // namespace foothill::cpu
