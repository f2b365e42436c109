#include "cpu/attention_head.h"

#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "cpu/convert.h"
#include "cpu/scratch.h"

namespace foothill::cpu {
namespace {

uint32_t low_bits(int64_t count) {
  return static_cast<uint32_t>((uint64_t{1} << std::clamp<int64_t>(count, 0, kWordKeys)) - 1);
}

// A bit for each of `count` bytes, set if it is not zero.
uint32_t nonzero_bits(const uint8_t* bytes, int64_t count) {
  constexpr uint64_t kLowSeven = 0x7F7F7F7F7F7F7F7F;
  constexpr uint64_t kGather = 0x0002040810204081;  // multiplies each byte's top bit into the top byte
  uint32_t bits = 0;
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    uint64_t eight = 0;
    std::memcpy(&eight, bytes + i, 8);
    const uint64_t tops = (eight | ((eight & kLowSeven) + kLowSeven)) & ~kLowSeven;
    bits |= static_cast<uint32_t>((tops * kGather) >> 56) << i;
  }
  for (; i < count; ++i) bits |= (bytes[i] != 0 ? 1U : 0U) << i;
  return bits;
}

template <class Bits>
uint32_t equal_bits(const Bits* values, int64_t count, Bits wanted) {
  std::array<uint8_t, kWordKeys> matches;
  for (int64_t i = 0; i < count; ++i) matches[i] = values[i] == wanted ? 1 : 0;
  return nonzero_bits(matches.data(), count);
}

uint32_t minus_infinity_bits(const HeadMatrix& bias, int64_t query, Range keys) {
  if (bias.dtype == DType::f32)
    return equal_bits(bias.row<float>(query) + keys.begin, keys.size(), -INFINITY);
  const uint16_t minus_infinity = bias.dtype == DType::f16 ? 0xFC00 : 0xFF80;
  return equal_bits(bias.row<uint16_t>(query) + keys.begin, keys.size(), minus_infinity);
}

bool all_zero(const std::byte* bytes, int64_t count) {
  return std::accumulate(bytes, bytes + count, std::byte{}, std::bit_or()) == std::byte{};
}

}  // namespace

HeadMatrix::HeadMatrix(const View& view, int64_t batch, int64_t head) : dtype(view.dtype) {
  if (!view.present()) return;
  const auto step = [&](int axis) { return view.shape[axis] == 1 ? 0 : view.strides[axis]; };
  first = data(view) + (batch * step(0) + head * step(1)) * bytes_of(dtype);
  stride = step(2);
  width = view.shape[3];
}

AttentionHead::AttentionHead(const Launch& launch, const prim::AttentionRule& rule, int64_t index)
    : launch_(launch),
      rule_(rule),
      index_(index),
      batch_(index / launch[prim::kQuery].shape[1]),
      number_(index % launch[prim::kQuery].shape[1]),
      group_(launch[prim::kQuery].shape[1] / launch[prim::kKey].shape[1]),
      key_count_(launch[prim::kKey].shape[2]),
      bias_(matrix(prim::kBias)),
      hidden_(matrix(prim::kHidden)) {}

Range AttentionHead::reach(Range queries) const {
  const int64_t begin = std::clamp<int64_t>(queries.begin + rule_.first_diagonal, 0, key_count_);
  return {begin, std::clamp(std::max(queries.end + rule_.last_diagonal, rule_.prefix), begin, key_count_)};
}

bool AttentionHead::sees_all(Range queries, Range keys) const {
  return hidden_.first == nullptr && !bias_hides() && keys.begin >= queries.end - 1 + rule_.first_diagonal &&
         keys.end - 1 <= queries.begin + rule_.last_diagonal;
}

void AttentionHead::seen_words(Range queries, Range keys, uint32_t* words) const {
  for (int64_t query = queries.begin; query < queries.end; ++query) {
    const Range band = reach({query, query + 1});
    uint32_t bits = low_bits(std::min(band.end, keys.end) - keys.begin) & ~low_bits(band.begin - keys.begin);
    if (bits != 0 && hidden_.first != nullptr) {
      bits &= ~nonzero_bits(hidden_.row<uint8_t>(query) + keys.begin, keys.size());
    }
    if (bits != 0 && bias_hides()) bits &= ~minus_infinity_bits(bias_, query, keys);
    *words++ = bits;
  }
}

void AttentionHead::kept_words(Range queries, Range keys, uint32_t* words) const {
  const auto* mask = data<uint8_t>(launch_[prim::kKept]);
  const int64_t length = launch_[prim::kKept].shape[0];
  const int64_t first_row = index_ * launch_[prim::kQuery].shape[2];
  for (int64_t query = queries.begin; query < queries.end; ++query) {
    const int64_t bit = rule_.first_bit + (first_row + query) * key_count_ + keys.begin;
    uint64_t bits = 0;
    if (bit / 8 + 8 <= length) {
      std::memcpy(&bits, mask + bit / 8, 8);
    } else {
      std::memcpy(&bits, mask + bit / 8, length - bit / 8);
    }
    *words++ = static_cast<uint32_t>(bits >> (bit % 8));
  }
}

void AttentionHead::add_bias(Range queries, Range keys, float* scores, int64_t stride) const {
  if (bias_.first == nullptr) return;
  const auto scale = static_cast<float>(rule_.bias_scale);
  const Converter widen = converter(bias_.dtype, DType::f32);
  const int64_t width = bytes_of(bias_.dtype);
  const Scratch<float> row(keys.size());
  for (int64_t query = queries.begin; query < queries.end; ++query, ++scores) {
    const std::byte* stored = bias_.first + (query * bias_.stride + keys.begin) * width;
    // A bias that serves as a mask is zero in most of the tiles that are computed.
    if (all_zero(stored, keys.size() * width)) continue;
    widen(row.get(), stored, keys.size());
    for (int64_t key = 0; key < keys.size(); ++key) scores[key * stride] += scale * row[key];
  }
}

std::string_view AttentionKernelBase::declines(const Launch& launch) const {
  for (size_t operand = 0; operand < launch.operands.size(); ++operand) {
    const bool is_mask = operand == prim::kHidden || operand == prim::kKept;
    if (!is_mask && launch[operand].present() && !kModelFloats.has(launch[operand].dtype)) {
      return "this dtype";
    }
  }
  return {};
}

bool AttentionKernelBase::accepts(const Launch& /*launch*/, size_t /*operand*/, const View& view) const {
  return view.has_dense_rows();
}

}  // namespace foothill::cpu
