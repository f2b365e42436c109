// The scalar unit's functions, printing and assertions.
#pragma once

#include "foothill/device/types.h"

template <class A, class B>
constexpr std::common_type_t<A, B> min(A a, B b) {
  using Common = std::common_type_t<A, B>;
  return static_cast<Common>(b) < static_cast<Common>(a) ? b : a;
}

template <class A, class B>
constexpr std::common_type_t<A, B> max(A a, B b) {
  using Common = std::common_type_t<A, B>;
  return static_cast<Common>(a) < static_cast<Common>(b) ? b : a;
}

template <class T>
  requires std::is_arithmetic_v<T>
constexpr T sqrt(T x) {
  return static_cast<T>(__builtin_sqrt(x));
}

constexpr uint64_t sbitset0(uint64_t bits, int64_t place) { return bits & ~(uint64_t{1} << (place & 63)); }
constexpr uint64_t sbitset1(uint64_t bits, int64_t place) { return bits | (uint64_t{1} << (place & 63)); }

// Functions, as macros would break [[likely]] in the headers that follow.
#ifndef likely
constexpr bool likely(const auto& condition) { return static_cast<bool>(condition); }
#endif
#ifndef unlikely
constexpr bool unlikely(const auto& condition) { return static_cast<bool>(condition); }
#endif

namespace AscendC {

namespace Std {
using ::max;
using ::min;
using std::conditional;
using std::conditional_t;
using std::enable_if;
using std::enable_if_t;
using std::is_same;
using std::is_same_v;
}  // namespace Std

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return b == 0 ? 0 : (a + b - 1) / b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b == 0 ? 0 : (a + b - 1) / b; }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

struct AscendCUtils {
  static constexpr int32_t GetBitSize(int32_t bytes) { return 8 * bytes; }
};

template <class T>
uint8_t* ParamOffset(uint8_t* address, int64_t count_per_block) {
  return address + detail::place().block_index * count_per_block * sizeof(T);
}

// The place of the lowest bit with that value, or -1.
template <int kBit>
constexpr int64_t ScalarGetSFFValue(uint64_t bits) {
  const uint64_t matches = kBit != 0 ? bits : ~bits;
  return matches == 0 ? -1 : std::countr_zero(matches);
}

template <int kBit>
constexpr int64_t ScalarGetCountOfValue(uint64_t bits) {
  return std::popcount(kBit != 0 ? bits : ~bits);
}

constexpr int64_t ScalarCountLeadingZero(uint64_t bits) { return std::countl_zero(bits); }

template <class From, class To, RoundMode kMode>
To ScalarCast(From value) {
  static_assert(std::is_same_v<From, float> && std::is_same_v<To, int32_t>,
                "A ScalarCast but from float to int32_t is not built in Foothill.");
  const float whole = kMode == RoundMode::CAST_FLOOR   ? __builtin_floorf(value)
                      : kMode == RoundMode::CAST_CEIL  ? __builtin_ceilf(value)
                      : kMode == RoundMode::CAST_ROUND ? __builtin_roundf(value)
                                                       : __builtin_rintf(value);
  return whole != whole     ? 0
         : whole >= 0x1p31F ? INT32_MAX
         : whole < -0x1p31F ? INT32_MIN
                            : static_cast<To>(whole);
}

constexpr float ToFloat(bfloat16_t value) { return value; }
constexpr bfloat16_t ToBfloat16(float value) { return value; }

namespace detail {

template <class T>
auto printable(T value) {
  if constexpr (std::is_same_v<T, half> || std::is_same_v<T, bfloat16_t>) {
    return static_cast<float>(value);
  } else {
    return value;
  }
}

}  // namespace detail

template <class... Values>
void printf(const char* format, Values... values) {
  detail::print(format, detail::printable(values)...);
}

template <class... Values>
void PRINTF(const char* format, Values... values) {
  AscendC::printf(format, values...);
}

inline void Trap(detail::Site site = detail::here()) { trap(site("Trap"), "The kernel stopped itself."); }

}  // namespace AscendC

using AscendC::printf;

// A card evaluates these only in a debugging build, and shipped kernels have some that are false.
#define ASSERT(...) static_cast<void>(0)
#define ASCENDC_ASSERT(...) static_cast<void>(0)

#define ascendc_assert(condition, ...)                         \
  ((condition) ? static_cast<void>(0)                          \
               : (__VA_OPT__(::AscendC::printf(__VA_ARGS__), ) \
                      trap(::AscendC::detail::here()("ascendc_assert"), #condition " is false.")))

// The driver has g++ call this before a division that would end the process.
extern "C" [[gnu::used, gnu::visibility("hidden")]] inline void __ubsan_handle_divrem_overflow(void* data,
                                                                                               void*, void*) {
  struct Location {
    const char* file;
    uint32_t line;
  };
  const auto* const location = static_cast<const Location*>(data);
  foothill::ascendc::divided_by_zero({"A division", location->file, static_cast<int>(location->line)});
}
