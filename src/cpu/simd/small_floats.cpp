#include "cpu/simd/small_floats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "base/small_float.h"
#include "cpu/elements.h"

namespace foothill::cpu {
namespace {

// No format has more than three fraction bits. So a float's code follows from its sign, its exponent, four
// fraction bits, and a fifth that says whether any of the rest is set.
constexpr int kDroppedBits = 23 - 5;

uint32_t table_index(uint32_t bits) {
  return bits >> kDroppedBits | ((bits & ((1U << kDroppedBits) - 1)) != 0 ? 1 : 0);
}

using Decodings = std::array<float, 256>;
using Encodings = std::array<uint8_t, size_t{1} << (32 - kDroppedBits)>;

class Encoder {
 public:
  explicit Encoder(const SmallFloat& format) : format_(format) {
    for (int code = 0; code < (format.sign_bit != 0 ? format.sign_bit : 256); ++code) {
      const double magnitude = format.magnitude(code);
      if (magnitude <= format.magnitude(format.overflow)) codes_.emplace(magnitude, code);
    }
  }

  uint8_t encode(float value) const {
    if (format_.sign_bit == 0 && value <= 0) return format_.nan;
    const uint8_t code = std::isnan(value) ? format_.nan : nearest(std::abs(value));
    const bool negative = std::signbit(value) && (code != 0 || format_.has_negative_zero());
    return negative ? code | format_.sign_bit : code;
  }

 private:
  uint8_t nearest(double magnitude) const {
    const auto above = codes_.lower_bound(magnitude);
    if (above == codes_.end()) return format_.overflow;
    if (above == codes_.begin()) return above->second;
    const auto below = std::prev(above);
    const double middle = (below->first + above->first) / 2;
    const bool tie_goes_up = format_.ties_away || above->second % 2 == 0;
    return magnitude > middle || (magnitude == middle && tie_goes_up) ? above->second : below->second;
  }

  const SmallFloat& format_;
  std::map<double, uint8_t> codes_;  // by magnitude, with the code for overflow as the last
};

Decodings decodings(DType dtype) {
  Decodings table;
  for (size_t code = 0; code < table.size(); ++code) table[code] = small_float(dtype).decode(code);
  return table;
}

Encodings encodings(DType dtype) {
  const Encoder encoder(small_float(dtype));
  Encodings table;
  for (uint32_t index = 0; index < table.size(); ++index) {
    table[index] = encoder.encode(std::bit_cast<float>(index << kDroppedBits));
  }
  return table;
}

template <DType kFrom>
void decode(void* to, const void* from, int64_t count) {
  static const Decodings table = decodings(kFrom);
  for (int64_t i = 0; i < count; ++i) put(to, i, table[get<uint8_t>(from, i)]);
}

template <DType kTo>
void encode(void* to, const void* from, int64_t count) {
  static const Encodings table = encodings(kTo);
  for (int64_t i = 0; i < count; ++i) put(to, i, table[table_index(get<uint32_t>(from, i))]);
}

template <DType... kEach>
Converter find_among(DType from, DType to) {
  Converter found = nullptr;
  if (to == DType::f32) ((found = from == kEach ? decode<kEach> : found), ...);
  if (from == DType::f32) ((found = to == kEach ? encode<kEach> : found), ...);
  return found;
}

}  // namespace

Converter small_float_converter(DType from, DType to) {
  using enum DType;
  return find_among<f8e4m3fn, f8e5m2, f8e8m0, hif8, f4e2m1, f4e1m2>(from, to);
}

}  // namespace foothill::cpu
