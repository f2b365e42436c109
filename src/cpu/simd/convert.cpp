#include "cpu/simd/convert.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>

#include "base/scalar.h"
#include "base/small_float.h"
#include "cpu/elements.h"
#include "cpu/simd/clones.h"
#include "cpu/simd/small_floats.h"
#include "cpu/simd/vector_math.h"

namespace foothill::cpu {
namespace {

constexpr int64_t kChunk = 256;

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_same_v<From, StoredBool>) {
    return converted<To>(static_cast<uint8_t>(static_cast<bool>(value)));
  } else if constexpr (std::is_same_v<To, StoredBool>) {
    return value != From{};
  } else if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return To(value);
  } else if constexpr (kIsComplex<From>) {
    return converted<To>(value.real());
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (std::is_same_v<To, uint64_t> && value >= 0x1p63) {
      return value < 0x1p64 ? static_cast<To>(value) : ~To{};
    }
    return static_cast<To>(std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : saturated_int64(value));
  } else {
    return static_cast<To>(value);
  }
}

// Then they convert in vectors, with nothing to saturate.
template <class From>
bool all_fit_int32(const void* from, int64_t count) {
  int32_t misfits = 0;
  for (int64_t i = 0; i < count; ++i) misfits |= !(std::abs(get<From>(from, i)) < From{0x1p31});
  return misfits == 0;
}

template <class To, class From>
FOOTHILL_CLONES void convert(void* to, const void* from, int64_t count) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (all_fit_int32<From>(from, count)) {
      for (int64_t i = 0; i < count; ++i)
        put(to, i, static_cast<To>(static_cast<int32_t>(get<From>(from, i))));
      return;
    }
  }
  if constexpr (std::is_same_v<To, From> && !std::is_same_v<To, StoredBool>) {
    std::memmove(to, from, count * sizeof(To));
  } else {
    for (int64_t i = 0; i < count; ++i) put(to, i, converted<To>(get<From>(from, i)));
  }
}

// Rounds to odd, after which rounding to a narrower float gives what rounding the original would.
template <class From>
float sticky_float(From value) {
  if constexpr (kIsComplex<From>) {
    return sticky_float(value.real());
  } else if constexpr (std::is_same_v<From, StoredBool>) {
    return converted<float>(value);
  } else {
    const auto nearest = static_cast<float>(value);
    // A long double holds every int64 and uint64 exactly.
    using Wide = std::conditional_t<std::is_integral_v<From>, long double, double>;
    if (static_cast<Wide>(nearest) == static_cast<Wide>(value) || std::isnan(nearest)) return nearest;
    const bool went_outwards = std::abs(static_cast<Wide>(nearest)) > std::abs(static_cast<Wide>(value));
    return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - (went_outwards ? 1 : 0)) | 1U);
  }
}

template <DType kTo, class From>
void convert_through_float(void* to, const void* from, int64_t count) {
  const Converter narrow = converter(DType::f32, kTo);
  std::array<float, kChunk> floats;
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t length = std::min(kChunk, count - done);
    for (int64_t i = 0; i < length; ++i) floats[i] = sticky_float(get<From>(from, done + i));
    narrow(static_cast<std::byte*>(to) + done * bytes_of(kTo), floats.data(), length);
  }
}

template <class From>
void convert_to_half_pairs(void* to, const void* from, int64_t count) {
  std::array<Complex, kChunk> pairs;
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t length = std::min(kChunk, count - done);
    for (int64_t i = 0; i < length; ++i) pairs[i] = converted<Complex>(get<From>(from, done + i));
    convert_through_float<DType::f16, double>(static_cast<uint32_t*>(to) + done, pairs.data(), 2 * length);
  }
}

void convert_from_half_pairs(void* to, const void* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const Scalar pair = Scalar::read(static_cast<const std::byte*>(from) + 4 * i, DType::c32);
    put(to, i, Complex(pair.real(), pair.imag()));
  }
}

template <class From>
void convert_to_int4(void* to, const void* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) put<uint8_t>(to, i, converted<uint8_t>(get<From>(from, i)) & 15);
}

void convert_from_int4(void* to, const void* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) put<int64_t>(to, i, decode_int4(get<uint8_t>(from, i)));
}

template <class From>
Converter storer(DType to) {
  switch (to) {
    case DType::boolean: return convert<StoredBool, From>;
    case DType::i4: return convert_to_int4<From>;
    case DType::i8:
    case DType::u8: return convert<uint8_t, From>;
    case DType::i16:
    case DType::u16: return convert<uint16_t, From>;
    case DType::i32:
    case DType::u32: return convert<uint32_t, From>;
    case DType::i64: return convert<int64_t, From>;
    case DType::u64: return convert<uint64_t, From>;
    case DType::f16: return convert_through_float<DType::f16, From>;
    case DType::bf16: return convert_through_float<DType::bf16, From>;
    case DType::f8e4m3fn: return convert_through_float<DType::f8e4m3fn, From>;
    case DType::f8e5m2: return convert_through_float<DType::f8e5m2, From>;
    case DType::f8e8m0: return convert_through_float<DType::f8e8m0, From>;
    case DType::hif8: return convert_through_float<DType::hif8, From>;
    case DType::f4e2m1: return convert_through_float<DType::f4e2m1, From>;
    case DType::f4e1m2: return convert_through_float<DType::f4e1m2, From>;
    case DType::f32: return convert<float, From>;
    case DType::f64: return convert<double, From>;
    case DType::c32: return convert_to_half_pairs<From>;
    case DType::c64: return convert<std::complex<float>, From>;
    case DType::c128: return convert<Complex, From>;
    default: return nullptr;
  }
}

Converter loader(DType from) {
  switch (from) {
    case DType::i4: return convert_from_int4;
    case DType::i8: return convert<int64_t, int8_t>;
    case DType::i16: return convert<int64_t, int16_t>;
    case DType::i32: return convert<int64_t, int32_t>;
    case DType::u8: return convert<int64_t, uint8_t>;
    case DType::u16: return convert<int64_t, uint16_t>;
    case DType::u32: return convert<int64_t, uint32_t>;
    case DType::c32: return convert_from_half_pairs;
    case DType::c64: return convert<Complex, std::complex<float>>;
    default: return nullptr;
  }
}

}  // namespace

Converter converter(DType from, DType to) {
  if (const Converter vectorized = vector_converter(from, to)) return vectorized;
  if (const Converter by_table = small_float_converter(from, to)) return by_table;
  if (from != compute_type(from)) return to == compute_type(from) ? loader(from) : nullptr;
  return with_compute_type(from, [&]<class From>() { return storer<From>(to); });
}

}  // namespace foothill::cpu
