// Reads quantized or FRACTAL_NZ weights in place.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/gemm/gemm.h"

namespace foothill::cpu {

// Groups, pieces and reads start at multiples of this, so that no vector of weights lies across two of them.
inline constexpr int64_t kWeightUnit = 16;

// Some columns of one matrix. prim::WeightMatmul explains lines and pieces. Pitches count bytes.
struct WeightLines {
  const std::byte* data;
  DType dtype;  // i4, i8, f16, bf16 or f32
  bool transposed;
  int64_t line_pitch;
  int64_t piece_pitch;
  int64_t piece_width;
  int64_t first_column;

  // From `first_column` on: a line for each column if transposed, and else for each group. Either may be
  // null. A vector past the end may be read.
  const float* scale;
  const float* offset;
  int64_t factor_stride;
  int64_t group_size;
};

// Serves as Lines<float>::read, with columns counted from `first_column`.
void expand_weights(const WeightLines& weights, int64_t line, int64_t first, int64_t count, float* to);

// Whether `dot_weights` takes these, which it multiplies without storing them as floats.
bool can_dot(const WeightLines& weights, int64_t depth);

// For a few dense rows of x. It replaces the sums.
void dot_weights(ProductShape shape, const float* x, const WeightLines& weights, Accumulator<float> sums);

}  // namespace foothill::cpu
