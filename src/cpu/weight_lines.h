// Reading a matrix of quantised or blocked weights as it lies.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"

namespace foothill::cpu {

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
  // null.
  const float* scale;
  const float* offset;
  int64_t factor_stride;
  int64_t group_size;
};

// Serves as Lines<float>::read, with columns counted from `first_column`. For i4, rows start at even places.
void expand_weights(const WeightLines& weights, int64_t line, int64_t first, int64_t count, float* to);

// Whether `dot_weights` takes these, which it multiplies without storing them as floats.
bool can_dot(const WeightLines& weights, int64_t depth);

// One row of a product.
void dot_weights(const WeightLines& weights, const float* x, int64_t depth, int64_t columns, float* sums);

}  // namespace foothill::cpu
