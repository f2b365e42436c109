#include "cpu/weight_lines.h"

#include <algorithm>

#include "cpu/elements.h"
#include "cpu/move.h"
#include "cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/weight_lines.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

// Lines that are read side by side.
constexpr int kStreams = 4;
// Pieces lie far apart, and a cache holds few such addresses at once.
constexpr int64_t kPiecesAtOnce = 8;
constexpr int64_t kLeastBytesAhead = 1024;

// The weights that share one multiplication by a scale. It is also the width of a block, but for int4.
constexpr int64_t step_of(DType dtype) { return is_integer(dtype) ? 32 : 16; }

// Every lane gets the word that holds its nibble, moves the nibble to the top, and extends its sign.
HWY_INLINE Integers load_nibbles(const std::byte* from) {
  const hn::RebindToSigned<FloatTag> tag;
  HWY_ALIGN static constexpr int32_t kShifts[] = {28, 24, 20, 16, 12, 8, 4, 0, 28, 24, 20, 16, 12, 8, 4, 0};
  static_assert(kLanes == 4 || kLanes == 8 || kLanes == 16);
  Integers words = hn::Set(tag, kLanes == 4 ? get<uint16_t>(from, 0) : get<int32_t>(from, 0));
  if constexpr (kLanes == 16)
    words = hn::IfThenElse(hn::FirstN(tag, 8), words, hn::Set(tag, get<int32_t>(from, 1)));
  return hn::ShiftRight<28>(hn::Shl(words, hn::Load(tag, kShifts)));
}

template <DType kType>
HWY_INLINE Floats load_weights(const std::byte* from) {
  if constexpr (kType == DType::i4) {
    return hn::ConvertTo(kTag, load_nibbles(from));
  } else if constexpr (kType == DType::i8) {
    const auto codes = hn::LoadU(hn::Rebind<int8_t, FloatTag>(), reinterpret_cast<const int8_t*>(from));
    return hn::ConvertTo(kTag, hn::PromoteTo(hn::RebindToSigned<FloatTag>(), codes));
  } else {
    using Half = std::conditional_t<kType == DType::f16, hwy::float16_t, hwy::bfloat16_t>;
    return load(reinterpret_cast<const std::conditional_t<kType == DType::f32, float, Half>*>(from));
  }
}

int64_t bytes_ahead(const WeightLines& weights) {
  return std::max(2 * kStreams * weights.line_pitch, kLeastBytesAhead);
}

template <DType kType>
void decode(const WeightLines& weights, int64_t line, int64_t first, int64_t count, float* to) {
  constexpr int64_t kVectorBytes = bytes_of(kType, kLanes);
  const int64_t width = weights.piece_width;
  const int64_t ahead = bytes_ahead(weights);
  const std::byte* piece = weights.data + line * weights.line_pitch + first / width * weights.piece_pitch;
  for (int64_t within = first % width; count > 0; within = 0, piece += weights.piece_pitch) {
    const int64_t length = std::min(count, width - within);
    const std::byte* from = piece + bytes_of(kType, within);
    for (int64_t byte = 0; byte < bytes_of(kType, length); byte += 64) prefetch(from + byte, ahead);
    int64_t index = 0;
    for (; index + kLanes <= length; index += kLanes, from += kVectorBytes) {
      store(load_weights<kType>(from), to + index);
    }
    if (index < length) {
      HWY_ALIGN std::byte padded[kVectorBytes] = {};
      hwy::CopyBytes(from, padded, bytes_of(kType, length - index));
      store(load_weights<kType>(padded), to + index);
    }
    to += length;
    count -= length;
  }
}

void scale_column(const WeightLines& weights, int64_t column, int64_t first, int64_t count, float* values) {
  const int64_t size = weights.group_size;
  int64_t place = column * weights.factor_stride + first / size;
  for (int64_t left = size - first % size; count > 0; count -= left, values += left, left = size, ++place) {
    const Floats scale = splat(weights.scale[place]);
    const Floats offset = splat(weights.offset != nullptr ? weights.offset[place] : 0);
    left = std::min(left, count);
    for_vectors(left, [&](int64_t index, int64_t lanes) FOOTHILL_LANES {
      store(hn::Mul(hn::Add(load(values + index, lanes), offset), scale), values + index, lanes);
    });
  }
}

void scale_row(const WeightLines& weights, int64_t row, int64_t first, int64_t count, float* values) {
  const int64_t place = row / weights.group_size * weights.factor_stride + first;
  const float* scale = weights.scale + place;
  const float* offset = weights.offset != nullptr ? weights.offset + place : nullptr;
  for_vectors(count, [&](int64_t index, int64_t lanes) FOOTHILL_LANES {
    Floats value = load(values + index);
    if (offset != nullptr) value = hn::Add(value, load(offset + index, lanes));
    store(hn::Mul(value, load(scale + index, lanes)), values + index);
  });
}

// kStreams columns, from `first` up to `end` of the depth. Past the last column, that one is repeated.
template <DType kType>
HWY_INLINE void dot_columns(const WeightLines& weights, const float* x, int64_t first, int64_t end,
                            int64_t column, int64_t count, float* sums) {
  constexpr int64_t kStep = step_of(kType);
  constexpr int kVectors = kStep / kLanes;
  const int64_t pitch = weights.piece_width == kStep ? weights.piece_pitch : bytes_of(kType, kStep);
  const int64_t ahead = bytes_ahead(weights);
  const std::byte* lines[kStreams];
  const float* scales[kStreams];
  Floats totals[kStreams];
#pragma GCC unroll 4
  for (int i = 0; i < kStreams; ++i) {
    const int64_t own = column + std::min<int64_t>(i, count - 1);
    lines[i] = weights.data + (weights.first_column + own) * weights.line_pitch;
    scales[i] = weights.scale + own * weights.factor_stride;
    totals[i] = hn::Zero(kTag);
  }
  int64_t group = first == 0 ? 0 : first / weights.group_size;
  int64_t group_end = (group + 1) * weights.group_size;
  for (int64_t k = first, place = first / kStep * pitch; k < end; k += kStep, place += pitch) {
    if (k == group_end) ++group, group_end += weights.group_size;
#pragma GCC unroll 4
    for (int i = 0; i < kStreams; ++i) {
      const std::byte* from = lines[i] + place;
      prefetch(from, ahead);
      Floats part = hn::Mul(load_weights<kType>(from), load(x + k));
#pragma GCC unroll 8
      for (int v = 1; v < kVectors; ++v) {
        part = hn::MulAdd(load_weights<kType>(from + v * bytes_of(kType, kLanes)), load(x + k + v * kLanes),
                          part);
      }
      totals[i] = hn::MulAdd(part, splat(scales[i][group]), totals[i]);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kStreams; ++i) {
    if (i < count) sums[i] = hn::ReduceSum(kTag, totals[i]) + (first > 0 ? sums[i] : 0);
  }
}

template <DType kType>
void dot(const WeightLines& weights, const float* x, int64_t depth, int64_t columns, float* sums) {
  const int64_t span = weights.piece_width < depth ? kPiecesAtOnce * weights.piece_width : depth;
  for (int64_t first = 0; first < depth; first += span) {
    for (int64_t column = 0; column < columns; column += kStreams) {
      dot_columns<kType>(weights, x, first, std::min(first + span, depth), column, columns - column,
                         sums + column);
    }
  }
}

}  // namespace

void expand_line(const WeightLines& weights, int64_t line, int64_t first, int64_t count, float* to) {
  const DType dtype = weights.dtype;
  const auto decoder = dtype == DType::i4     ? decode<DType::i4>
                       : dtype == DType::i8   ? decode<DType::i8>
                       : dtype == DType::f16  ? decode<DType::f16>
                       : dtype == DType::bf16 ? decode<DType::bf16>
                                              : decode<DType::f32>;
  const int64_t skipped = weights.first_column;
  decoder(weights, line + (weights.transposed ? skipped : 0), first + (weights.transposed ? 0 : skipped),
          count, to);
  if (weights.scale != nullptr)
    (weights.transposed ? scale_column : scale_row)(weights, line, first, count, to);
}

bool fits_dot(const WeightLines& weights, int64_t depth) {
  const int64_t step = step_of(weights.dtype);
  return weights.transposed && weights.dtype != DType::f32 && weights.offset == nullptr && depth > 0 &&
         depth % step == 0 && weights.group_size % step == 0 &&
         (weights.piece_width == step || weights.piece_width >= depth);
}

void dot_row(WeightLines weights, const float* x, int64_t depth, int64_t columns, float* sums) {
  static constexpr float kOne = 1;
  if (weights.scale == nullptr) {
    weights.scale = &kOne;
    weights.factor_stride = 0;
  }
  const DType dtype = weights.dtype;
  const auto multiply = dtype == DType::i4    ? dot<DType::i4>
                        : dtype == DType::i8  ? dot<DType::i8>
                        : dtype == DType::f16 ? dot<DType::f16>
                                              : dot<DType::bf16>;
  multiply(weights, x, depth, columns, sums);
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {

HWY_EXPORT(expand_line);
HWY_EXPORT(fits_dot);
HWY_EXPORT(dot_row);

void expand_weights(const WeightLines& weights, int64_t line, int64_t first, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(expand_line)(weights, line, first, count, to);
}

bool can_dot(const WeightLines& weights, int64_t depth) {
  return HWY_DYNAMIC_DISPATCH(fits_dot)(weights, depth);
}

void dot_weights(const WeightLines& weights, const float* x, int64_t depth, int64_t columns, float* sums) {
  HWY_DYNAMIC_DISPATCH(dot_row)(weights, x, depth, columns, sums);
}

}  // namespace foothill::cpu
#endif
