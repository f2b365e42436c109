#include "cpu/attention/attention_head.h"

#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "cpu/scratch.h"
#include "cpu/simd/convert.h"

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

AttentionHead::AttentionHead(const Launch& launch, const prim::AttentionParams& rule, int64_t index)
    : AttentionHead(launch, rule, nullptr,
                    {index / launch[prim::kQuery].shape[1],
                     {0, launch[prim::kQuery].shape[2]},
                     {0, launch[prim::kKey].shape[2]}},
                    index % launch[prim::kQuery].shape[1]) {}

AttentionHead::AttentionHead(const Launch& launch, const prim::AttentionParams& rule,
                             const prim::VarlenParams* sequences, const Sequence& sequence, int64_t number,
                             std::optional<int64_t> query)
    : launch_(launch),
      rule_(rule),
      sequences_(sequences),
      sequence_(sequence),
      number_(number),
      query_(query),
      shift_(sequences != nullptr && sequences->from_end ? sequence.keys.size() - sequence.queries.size()
                                                         : 0),
      bias_(over_scores(prim::kBias)),
      mask_(over_scores(prim::kMask)) {}

HeadMatrix AttentionHead::rows_from(size_t operand, int64_t first) const {
  const View& view = launch_[operand];
  HeadMatrix rows = HeadMatrix(view, sequence_.index, number_).from(first + query_.value_or(0));
  if (query_ && view.present()) rows.stride = view.shape[1] == 1 ? 0 : view.strides[1];
  return rows;
}

HeadMatrix AttentionHead::over_scores(size_t operand) const {
  if (sequences_ == nullptr || !sequences_->masks_in_place) return rows_from(operand, 0);
  return matrix(operand).from(0, sequence_.keys.begin);
}

Range AttentionHead::reach(Range queries) const {
  const Range at = places(queries);
  const int64_t keys = sequence_.keys.size();
  const int64_t begin = std::clamp<int64_t>(at.begin + rule_.first_diagonal, 0, keys);
  return {begin, std::clamp(std::max(at.end + rule_.last_diagonal, rule_.prefix), begin, keys)};
}

bool AttentionHead::sees_all(Range queries, Range keys) const {
  const Range at = places(queries);
  return mask_.first == nullptr && !bias_hides() && keys.begin >= at.end - 1 + rule_.first_diagonal &&
         keys.end - 1 <= at.begin + rule_.last_diagonal;
}

uint32_t AttentionHead::hidden_bits(int64_t query, Range keys) const {
  const uint8_t* row = mask_.row<uint8_t>(rule_.mask_rows == 1 ? query : query / rule_.mask_rows);
  const int64_t width = rule_.mask_columns;
  if (width == 1) return nonzero_bits(row + keys.begin, keys.size());
  uint32_t bits = 0;
  for (int64_t block = keys.begin / width; block * width < keys.end; ++block) {
    const int64_t first = block * width - keys.begin;
    if (row[block] != 0) bits |= low_bits(first + width) & ~low_bits(first);
  }
  return bits;
}

void AttentionHead::visible_words(Range queries, Range keys, uint32_t* words) const {
  for (int64_t query = queries.begin; query < queries.end; ++query) {
    const Range band = reach({query, query + 1});
    uint32_t bits = low_bits(std::min(band.end, keys.end) - keys.begin) & ~low_bits(band.begin - keys.begin);
    if (bits != 0 && mask_.first != nullptr) bits &= ~hidden_bits(query, keys);
    if (bits != 0 && bias_hides()) bits &= ~minus_infinity_bits(bias_, query, keys);
    *words++ = bits;
  }
}

void AttentionHead::dropout_words(Range queries, Range keys, uint32_t* words) const {
  const auto* mask = data<uint8_t>(launch_[prim::kDropoutMask]);
  const int64_t length = launch_[prim::kDropoutMask].shape[0];
  const int64_t first_row =
      (sequence_.index * launch_[prim::kQuery].shape[1] + number_) * sequence_.queries.size();
  for (int64_t query = queries.begin; query < queries.end; ++query) {
    const int64_t bit = rule_.first_bit + (first_row + query) * sequence_.keys.size() + keys.begin;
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
    const bool is_mask = operand == prim::kMask || operand == prim::kDropoutMask;
    if (!is_mask && launch[operand].present() && !dtypes_of(operand).has(launch[operand].dtype)) {
      return "this dtype";
    }
  }
  return {};
}

bool AttentionKernelBase::accepts(const Launch& /*launch*/, size_t /*operand*/, const View& view) const {
  return view.has_dense_rows() || kIndices.has(view.dtype);
}

}  // namespace foothill::cpu
