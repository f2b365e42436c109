// Ascend C's keywords, scalar types and constants.
#pragma once

#include <stdlib.h>

#include <bit>
#include <type_traits>

#include "foothill/device/runtime.h"

// The driver finds kernels by the word that it gives this.
#ifndef __global__
#define __global__
#endif
#define __aicore__
#define __vector__
#define __cube__
#define __host__
#define __gm__
#define __ubuf__
#define __cbuf__
#define __inout_pipe__(...)
#define __in_pipe__(...)
#define __out_pipe__(...)
#define __forceinline__ inline
#define GM_ADDR uint8_t*

using half = _Float16;
using float16_t = half;
using float32_t = float;

struct bfloat16_t {
  bfloat16_t() = default;
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_same_v<T, half>
  constexpr bfloat16_t(T number) {
    const auto wide = std::bit_cast<uint32_t>(static_cast<float>(number));
    bits = number != number ? 0x7FFF : (wide + 0x7FFF + ((wide >> 16) & 1)) >> 16;
  }
  constexpr operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

namespace AscendC {

// Two lie in a byte.
struct int4b_t {
  uint8_t bits;
};

enum class TPosition : int32_t {
  GM,
  A1,
  A2,
  B1,
  B2,
  C1,
  C2,
  CO1,
  CO2,
  VECIN,
  VECOUT,
  VECCALC,
  LCM = VECCALC,
  SPM,
  TSCM,
  MAX
};
using QuePosition = TPosition;
enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C };
enum class RoundMode : uint8_t {
  CAST_NONE,
  CAST_RINT,
  CAST_FLOOR,
  CAST_CEIL,
  CAST_ROUND,
  CAST_TRUNC,
  CAST_ODD
};

inline constexpr uint16_t ONE_BLK_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256, BLOCK_CUBE = 16;
inline constexpr int32_t DEFAULT_BLK_NUM = 8, DEFAULT_C0_SIZE = 32, ONE_BYTE_BIT_SIZE = 8;
inline constexpr uint8_t DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8, HALF_DEFAULT_REPEAT_STRIDE = 4;
inline constexpr uint8_t MAX_REPEAT_TIMES = 255, B16_BYTE_SIZE = 2, B32_BYTE_SIZE = 4;
inline constexpr uint32_t B16_DATA_NUM_PER_BLOCK = 16, B32_DATA_NUM_PER_BLOCK = 8;
inline constexpr int32_t B16_DATA_NUM_PER_REPEAT = 128, B32_DATA_NUM_PER_REPEAT = 64;
inline constexpr uint8_t ONE_REPEAT_HALF_SIZE = 128, ONE_REPEAT_FLOAT_SIZE = 64;
inline constexpr uint32_t BRCB_BROADCAST_NUMBER = 8;
inline constexpr uint32_t TOTAL_UB_SIZE = 192 * 1024, TOTAL_VEC_LOCAL_SIZE = 184 * 1024;
inline constexpr float PI = 3.14159265F;
inline constexpr int32_t TWO = 2;
inline constexpr uint64_t MASK_PLACEHOLDER = 0, FULL_MASK = ~uint64_t{0};

template <class A, class B>
using IsSameType = std::is_same<A, B>;
template <bool kCondition, class A, class B>
using Conditional = std::conditional<kCondition, A, B>;

namespace detail {

using namespace foothill::ascendc;

// As a default argument, `here()` is the caller's line.
class Site {
 public:
  constexpr explicit Site(const char* file, int line) : file_(file), line_(line) {}
  constexpr Call operator()(const char* name) const { return {name, file_, line_}; }

 private:
  const char* file_;
  int line_;
};

constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return Site(file, line);
}

// A parameter that converts its argument, and leaves T to the others.
template <class T>
using As = std::type_identity_t<T>;

template <class T>
constexpr Type type_of() {
  using enum Type;
  if constexpr (std::is_same_v<T, bool>) return boolean;
  if constexpr (std::is_integral_v<T>) {
    constexpr Type kSigned[] = {i8, i16, i32, i64}, kUnsigned[] = {u8, u16, u32, u64};
    return (std::is_signed_v<T> ? kSigned : kUnsigned)[std::countr_zero(sizeof(T))];
  }
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  if constexpr (std::is_same_v<T, half>) return f16;
  if constexpr (std::is_same_v<T, bfloat16_t>) return bf16;
  return std::is_same_v<T, int4b_t> ? i4 : other;
}

template <class T>
constexpr int64_t bytes_of(int64_t count) {
  return std::is_same_v<T, int4b_t> ? count / 2 : count * static_cast<int64_t>(sizeof(T));
}

template <class T>
constexpr int64_t count_in(int64_t bytes) {
  return std::is_same_v<T, int4b_t> ? bytes * 2 : bytes / static_cast<int64_t>(sizeof(T));
}

template <class T>
uint64_t bits_of(const T& value) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value < sizeof bits ? sizeof value : sizeof bits);
  return bits;
}

#ifndef FOOTHILL_AUTO_SYNC
#define FOOTHILL_AUTO_SYNC true
#endif

// Each source file has its own. A template that names one of the variables has it initialized.
namespace {

[[maybe_unused]] constinit Unit unit{.auto_sync = FOOTHILL_AUTO_SYNC};

template <Feature kFeature, class = void>
const bool uses = (unit.features |= 1U << static_cast<int>(kFeature)) != 0;

template <TaskType kType>
const bool declares = (unit.task_types |= 1U << static_cast<int>(kType)) != 0;

template <uint64_t kKey, TaskType kType = TaskType::undeclared>
const bool has_key = [] {
  static const Unit::TilingKey key{kKey, kType, unit.keys};
  return (unit.keys = &key) != nullptr;
}();

}  // namespace

// For a call that needs the cores to run one at a time. `Dependent` delays that to the call's own use.
template <class Dependent>
void take_turns() {
  static_cast<void>(uses<Feature::takes_turns, Dependent>);
}

}  // namespace detail
}  // namespace AscendC

using AscendC::int4b_t;
