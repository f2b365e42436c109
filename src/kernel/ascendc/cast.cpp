// Cast, in each rounding mode. Integers saturate.
#include <bit>
#include <cmath>

#include "base/chip.h"
#include "base/scalar.h"
#include "base/small_float.h"
#include "kernel/ascendc/lanes.h"

namespace foothill::ascendc::inline v1 {
namespace {

constexpr int64_t kChunk = 256;

DTypeSet targets_of(DType from) {
  switch (from) {
    case DType::f16: return kF32 | kI32 | kI16 | kI8 | kU8 | kI4;
    case DType::f32: return kF32 | kF16 | kBf16 | kI64 | kI32 | kI16;
    case DType::bf16: return kF32 | kI32;
    case DType::i4:
    case DType::i8:
    case DType::u8: return kF16;
    case DType::i16: return kF16 | kF32;
    case DType::i32: return kF32 | kF16 | kI64 | kI16;
    case DType::i64: return kF32 | kI32;
    default: return {};
  }
}

void round_to_whole(float* values, int64_t count, Rounding rounding) {
  if (rounding == Rounding::ties_away)
    return static_cast<void>(
        std::transform(values, values + count, values, [](float x) { return std::round(x); }));
  const Function function = rounding == Rounding::down          ? Function::floor
                            : rounding == Rounding::up          ? Function::ceil
                            : rounding == Rounding::toward_zero ? Function::trunc
                                                                : Function::round;
  const void* const operand = values;
  tile_math().function(function, DType::f32)(values, &operand, count);
}

void read_integers(int64_t* values, const std::byte* from, DType dtype, int64_t count) {
  if (dtype != DType::i4) return convert(values, DType::i64, from, dtype, count);
  for (int64_t index = 0; index < count; ++index)
    values[index] = decode_int4(std::to_integer<uint8_t>(from[index / 2] >> (index % 2 * 4)));
}

void write_integers(std::byte* to, DType dtype, int64_t* values, int64_t count) {
  const int64_t most = dtype == DType::u8 ? UINT8_MAX : INT64_MAX >> (64 - bits_of(dtype));
  const int64_t least = dtype == DType::u8 ? 0 : -most - 1;
  for (int64_t index = 0; index < count; ++index) values[index] = std::clamp(values[index], least, most);
  if (dtype != DType::i4) return convert(to, dtype, values, DType::i64, count);
  for (int64_t index = 0; index < count; index += 2)
    to[index / 2] =
        static_cast<std::byte>((values[index] & 15) | (index + 1 < count ? values[index + 1] << 4 : 0));
}

// `element` holds the nearest float to `exact`. Its neighbours are one apart in their bits.
void round_again(std::byte* element, DType dtype, long double exact, Rounding rounding) {
  const long double nearest = Scalar::read(element, dtype).real();
  if (nearest == exact || std::isnan(exact)) return;
  uint32_t inner = 0;
  std::memcpy(&inner, element, bytes_of(dtype));
  if (std::abs(nearest) > std::abs(exact)) --inner;
  const uint32_t outer = inner + 1;
  uint32_t chosen = inner;
  if (rounding == Rounding::to_odd) chosen |= 1;
  if (rounding == (exact < 0 ? Rounding::down : Rounding::up)) chosen = outer;
  if (rounding == Rounding::ties_away) {
    const long double middle =
        (static_cast<long double>(Scalar::read(&inner, dtype).real()) + Scalar::read(&outer, dtype).real()) /
        2;
    if (exact != middle) return;
    chosen = outer;
  }
  std::memcpy(element, &chosen, bytes_of(dtype));
}

template <class Wide>
void write_rounded(std::byte* to, DType dtype, const Wide* values, DType wide, int64_t count,
                   Rounding rounding) {
  convert(to, dtype, values, wide, count);
  for (int64_t index = 0; rounding > Rounding::to_even && index < count; ++index)
    round_again(to + bytes_of(dtype, index), dtype, values[index], rounding);
}

void cast_floats(std::byte* to, DType to_type, const std::byte* from, DType from_type, int64_t count,
                 Rounding rounding) {
  std::array<float, kChunk> values;
  convert(values.data(), DType::f32, from, from_type, count);
  if (is_floating(to_type) && to_type != from_type) {
    if (rounding != Rounding::ties_away)
      return write_rounded(to, to_type, values.data(), DType::f32, count, rounding);
    // A set last bit moves only a tie, and moves it outwards.
    for (float& value : std::span(values).first(count))
      value = std::isinf(value) ? value : std::bit_cast<float>(std::bit_cast<uint32_t>(value) | 1);
    return convert(to, to_type, values.data(), DType::f32, count);
  }
  if (to_type != from_type || rounding != Rounding::none) round_to_whole(values.data(), count, rounding);
  if (to_type == DType::f32) return convert(to, to_type, values.data(), DType::f32, count);
  std::array<int64_t, kChunk> integers;
  convert(integers.data(), DType::i64, values.data(), DType::f32, count);
  write_integers(to, to_type, integers.data(), count);
}

void cast_integers(std::byte* to, DType to_type, const std::byte* from, DType from_type, int64_t count,
                   Rounding rounding, float scale) {
  std::array<int64_t, kChunk> values;
  read_integers(values.data(), from, from_type, count);
  if (!is_floating(to_type)) return write_integers(to, to_type, values.data(), count);
  if (from_type != DType::i32 || to_type != DType::f16)
    return write_rounded(to, to_type, values.data(), DType::i64, count, rounding);
  std::array<double, kChunk> scaled;
  for (int64_t index = 0; index < count; ++index) scaled[index] = static_cast<double>(values[index]) * scale;
  convert(to, to_type, scaled.data(), DType::f64, count);
}

}  // namespace

void set_dequantization_scale(float scale) {
  Core::expect_running({.name = "SetDeqScale"}).state.dequantization_scale = scale;
}

void cast(const Call& call, const Strided& to, const Strided& from, Rounding rounding, const Lanes& lanes) {
  Core::enter(call, Issue::vector, [&](Core& core) {
    const DType source = dtype_of(from.tensor);
    const DType target = dtype_of(to.tensor);
    if (!targets_of(source).has(target))
      core.fault(KernelFault::Kind::other, text("{} has none from {} to {}.", chip().name, source, target));
    const bool is_plain = is_floating(source) && is_floating(target) && source != target &&
                          (target == DType::f32 || rounding <= Rounding::to_even);
    const Strided* const operand = &from;
    LaneWalk(core, lanes, std::max(bits_of(source), bits_of(target)))
        .map(to, {&operand, 1},
             [&](std::byte* result, const std::byte* const* values, int64_t, int64_t count) {
               if (is_plain) return convert(result, target, values[0], source, count);
               for (int64_t done = 0; done < count; done += kChunk) {
                 std::byte* const part = result + bytes_of(target, done);
                 const std::byte* const given = values[0] + bytes_of(source, done);
                 const int64_t length = std::min(kChunk, count - done);
                 is_floating(source) ? cast_floats(part, target, given, source, length, rounding)
                                     : cast_integers(part, target, given, source, length, rounding,
                                                     core.state.dequantization_scale);
               }
             });
  });
}

}  // namespace foothill::ascendc::inline v1
