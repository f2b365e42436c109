// The functions of Triton's libdevice for Ascend that no built-in operator has. They follow CUDA's of the
// same names, and are computed in fp64 and rounded once.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <unordered_map>
#include <utility>

#include "cpu/simd/functions.h"
#include "cpu/tile/tile_math.h"

namespace foothill::cpu {
namespace {

using Table = std::unordered_map<std::string, BlockFunction>;

template <class Scalar, class Result, class... Args, size_t... kIndex>
BlockFunction over_blocks(Result (Scalar::* /*call*/)(Args...) const,
                          std::index_sequence<kIndex...> /*places*/) {
  return [](void* result, const void* const* arguments, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      static_cast<Result*>(result)[i] = Scalar{}(static_cast<const Args*>(arguments[kIndex])[i]...);
  };
}

template <class Scalar, class Result, class... Args>
BlockFunction over_blocks(Result (Scalar::*call)(Args...) const) {
  return over_blocks(call, std::index_sequence_for<Args...>());
}

// The lambda's parameters and result are the types of the blocks.
template <class Scalar>
BlockFunction each(Scalar /*scalar*/) {
  return over_blocks(&Scalar::operator());
}

double square(double x) { return x * x; }

// sin(pi x), with the period taken out exactly.
double sin_pi(double x) {
  const double turn = std::remainder(x, 2);
  return std::sin(std::numbers::pi * (std::abs(turn) > 0.5 ? std::copysign(1, turn) - turn : turn));
}

double scaled_erfc(double x) {
  if (x < 25) return std::exp(x * x) * std::erfc(x);
  const double small = 1 / (2 * x * x);
  return (1 - small + 3 * small * small) * std::numbers::inv_sqrtpi / x;
}

// Newton's method on the logarithm, which stays accurate far into the tail.
double inverse_erfc(double y) {
  if (y > 1 && y <= 2) return -inverse_erfc(2 - y);
  if (y <= 0 || !(y <= 1)) return y == 0 ? HUGE_VAL : NAN;
  double x = std::sqrt(-std::log(y));
  for (int step = 0; step < 8; ++step)
    x += (std::log(std::erfc(x)) - std::log(y)) * scaled_erfc(x) / (2 * std::numbers::inv_sqrtpi);
  return x;
}

// The series has no negative term, and passes fp32's range before it needs many.
double bessel_i(int order, double x) {
  double term = order == 0 ? 1 : x / 2;
  double sum = term;
  for (int k = 1; k < 200 && std::abs(term) > std::abs(sum) * 1e-17; ++k)
    sum += term *= x * x / (4.0 * k * (k + order));
  return sum;
}

enum class Rounding : uint8_t { nearest, down, up, to_zero };

// Rounds `value + rest`, where `rest` is far smaller and only its sign counts.
template <Rounding kMode>
float rounded(long double value, double rest = 0) {
  const auto near = static_cast<float>(value);
  if (!std::isfinite(value)) return near;
  const long double error = value == near ? rest : value - near;
  const bool goes_down = kMode == Rounding::down || (kMode == Rounding::to_zero && value > 0);
  if (kMode == Rounding::nearest || error == 0 || (error < 0) != goes_down) return near;
  return std::nextafter(near, goes_down ? -HUGE_VALF : HUGE_VALF);
}

// Knuth's two-sum gives the part that fp64 loses.
template <Rounding kMode>
float rounded_sum(double a, double b) {
  const double sum = a + b;
  if (sum == 0 && kMode == Rounding::down) return static_cast<float>(-(-a - b));
  const double b_part = sum - a;
  return rounded<kMode>(sum, (a - (sum - b_part)) + (b - b_part));
}

// It saturates, and NaN gives 0.
template <class Integer, Rounding kMode>
Integer to_integer(float x) {
  const float whole = kMode == Rounding::nearest ? std::nearbyint(x)
                      : kMode == Rounding::down  ? std::floor(x)
                      : kMode == Rounding::up    ? std::ceil(x)
                                                 : std::trunc(x);
  using Limits = std::numeric_limits<Integer>;
  return std::isnan(x) ? 0
                       : static_cast<Integer>(std::clamp<long double>(whole, Limits::min(), Limits::max()));
}

template <Rounding kMode>
void add_rounding_functions(Table& table, std::string_view mode) {
  const auto add = [&](std::string_view name, auto scalar) {
    table.emplace(std::string(name).append(mode), each(scalar));
  };
  add("add", [](float a, float b) { return rounded_sum<kMode>(a, b); });
  add("sub", [](float a, float b) { return rounded_sum<kMode>(a, -b); });
  add("mul", [](float a, float b) { return rounded<kMode>(static_cast<double>(a) * b); });
  add("div", [](float a, float b) { return rounded<kMode>(static_cast<double>(a) / b); });
  add("rcp", [](float x) { return rounded<kMode>(1.0 / x); });
  add("sqrt", [](float x) { return rounded<kMode>(std::sqrt(static_cast<double>(x))); });
  add("fma", [](float a, float b, float c) {
    return kMode == Rounding::nearest ? std::fma(a, b, c) : rounded_sum<kMode>(static_cast<double>(a) * b, c);
  });
  add("float2int", [](float x) { return to_integer<int32_t, kMode>(x); });
  add("float2uint", [](float x) { return to_integer<uint32_t, kMode>(x); });
  add("float2ll", [](float x) { return to_integer<int64_t, kMode>(x); });
  add("float2ull", [](float x) { return to_integer<uint64_t, kMode>(x); });
  add("int2float", [](int32_t x) { return rounded<kMode>(x); });
  add("uint2float", [](uint32_t x) { return rounded<kMode>(x); });
  add("ll2float", [](int64_t x) { return rounded<kMode>(x); });
  add("ull2float", [](uint64_t x) { return rounded<kMode>(x); });
}

// The argument is widened, and the result rounded.
#define REAL(formula)                   \
  each([](float argument) {             \
    const double x = argument;          \
    return static_cast<float>(formula); \
  })

Table float_functions() {
  return {
      {"cbrt", REAL(std::cbrt(x))},
      {"rcbrt", REAL(1 / std::cbrt(x))},
      {"exp10", REAL(std::pow(10, x))},
      {"sinpi", REAL(sin_pi(x))},
      {"cospi", REAL(sin_pi(0.5 - std::abs(std::remainder(x, 2))))},
      {"erfcx", REAL(scaled_erfc(x))},
      {"erfcinv", REAL(inverse_erfc(x))},
      {"normcdf", REAL(std::erfc(-x / std::numbers::sqrt2) / 2)},
      {"normcdfinv", REAL(-std::numbers::sqrt2 * inverse_erfc(2 * x))},
      {"tgamma", REAL(std::tgamma(x))},
      {"lgamma", each([](float x) {
         int sign = 0;
         return static_cast<float>(lgamma_r(x, &sign));
       })},
      {"j0", REAL(j0(x))},
      {"j1", REAL(j1(x))},
      {"y0", REAL(y0(x))},
      {"y1", REAL(y1(x))},
      {"jn", each([](int32_t n, float x) { return n < 0 ? NAN : static_cast<float>(jn(n, x)); })},
      {"yn", each([](int32_t n, float x) { return n < 0 ? NAN : static_cast<float>(yn(n, x)); })},
      {"cyl_bessel_i0", REAL(bessel_i(0, x))},
      {"cyl_bessel_i1", REAL(bessel_i(1, x))},
      {"logb", REAL(std::logb(x))},
      {"ilogb", REAL(std::logb(x))},  // the wheel gives it a float result
      {"nan", REAL(x * NAN)},
      {"saturate", REAL(std::fmin(std::fmax(x, 0), 1))},
      {"signbit", each([](float x) { return static_cast<int32_t>(std::signbit(x)); })},
      {"llrint", each([](float x) { return to_integer<int64_t, Rounding::nearest>(x); })},
      {"llround", each([](float x) { return to_integer<int64_t, Rounding::nearest>(std::round(x)); })},
      {"ldexp", each([](float x, int32_t n) { return std::ldexp(x, n); })},
      {"fdim", each([](float a, float b) { return std::fdim(a, b); })},
      {"nextafter", each([](float a, float b) { return std::nextafter(a, b); })},
      {"remainder", each([](float a, float b) { return std::remainder(a, b); })},
      {"hypot", each([](float a, float b) { return std::hypot(a, b); })},
      {"rhypot",
       each([](float a, float b) { return static_cast<float>(1 / std::hypot(double{a}, double{b})); })},
      {"norm3d", each([](float a, float b, float c) {
         return static_cast<float>(std::sqrt(square(a) + square(b) + square(c)));
       })},
      {"rnorm3d", each([](float a, float b, float c) {
         return static_cast<float>(1 / std::sqrt(square(a) + square(b) + square(c)));
       })},
      {"norm4d", each([](float a, float b, float c, float d) {
         return static_cast<float>(std::sqrt(square(a) + square(b) + square(c) + square(d)));
       })},
      {"rnorm4d", each([](float a, float b, float c, float d) {
         return static_cast<float>(1 / std::sqrt(square(a) + square(b) + square(c) + square(d)));
       })},
  };
}

uint32_t permuted_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int place = 0; place < 4; ++place)
    result |= static_cast<uint32_t>(bytes >> 8 * (selector >> 4 * place & 7) & 0xFF) << 8 * place;
  return result;
}

uint32_t reversed_bits(uint32_t x) {
  uint32_t result = 0;
  for (int bit = 0; bit < 32; ++bit) result |= (x >> bit & 1) << (31 - bit);
  return result;
}

int64_t low_24_bits(int32_t x) { return x << 8 >> 8; }

Table integer_functions() {
  return {
      {"brev", each([](uint32_t x) { return reversed_bits(x); })},
      {"byte_perm", each([](uint32_t a, uint32_t b, uint32_t s) { return permuted_bytes(a, b, s); })},
      {"clz", each([](uint32_t x) { return std::countl_zero(x); })},
      {"popc", each([](uint32_t x) { return std::popcount(x); })},
      {"ffs", each([](uint32_t x) { return x == 0 ? 0 : std::countr_zero(x) + 1; })},
      {"ffs_i64", each([](uint64_t x) { return x == 0 ? 0 : std::countr_zero(x) + 1; })},
      {"hadd", each([](int32_t a, int32_t b) { return static_cast<int32_t>((int64_t{a} + b) >> 1); })},
      {"rhadd", each([](int32_t a, int32_t b) { return static_cast<int32_t>((int64_t{a} + b + 1) >> 1); })},
      {"uhadd", each([](uint32_t a, uint32_t b) { return static_cast<uint32_t>((uint64_t{a} + b) >> 1); })},
      {"urhadd",
       each([](uint32_t a, uint32_t b) { return static_cast<uint32_t>((uint64_t{a} + b + 1) >> 1); })},
      {"mul24",
       each([](int32_t a, int32_t b) { return static_cast<int32_t>(low_24_bits(a) * low_24_bits(b)); })},
      {"umul24", each([](uint32_t a, uint32_t b) { return (a & 0xFFFFFF) * (b & 0xFFFFFF); })},
      {"mulhi", each([](int32_t a, int32_t b) { return static_cast<int32_t>(int64_t{a} * b >> 32); })},
      {"umulhi", each([](uint32_t a, uint32_t b) { return static_cast<uint32_t>(uint64_t{a} * b >> 32); })},
      {"sad", each([](int32_t a, int32_t b, uint32_t c) {
         return static_cast<uint32_t>(std::abs(int64_t{a} - b) + c);
       })},
      {"usad", each([](uint32_t a, uint32_t b, uint32_t c) { return std::max(a, b) - std::min(a, b) + c; })},
  };
}

Table all_functions() {
  Table table = float_functions();
  table.merge(integer_functions());
  add_rounding_functions<Rounding::nearest>(table, "_rn");
  add_rounding_functions<Rounding::down>(table, "_rd");
  add_rounding_functions<Rounding::up>(table, "_ru");
  add_rounding_functions<Rounding::to_zero>(table, "_rz");
  return table;
}

}  // namespace

TileMath::BlockFunction libdevice_function(std::string_view name) {
  static const Table& table = *new Table(all_functions());
  const auto found = table.find(std::string(name));
  return found == table.end() ? nullptr : found->second;
}

}  // namespace foothill::cpu
