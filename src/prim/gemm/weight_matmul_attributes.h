// The launch behind weight_matmul.h.
#pragma once

#include <cstdint>
#include <string_view>

namespace foothill::prim {

// An int32 element of a quantized tensor is a word of this many int4 values, the first in the lowest bits.
inline constexpr int64_t kNibblesPerWord = 8;

// Reads
//   x [M, K], in f32, f16, bf16 or i8;
//   weights [E, lines, pieces, width], in one of those or in i8, i4 or words. A line is a row of a [K, N]
//     matrix, or a column if `transposed`, and its last piece may be padded;
//   scale and offset, which are optional: [E, G, N], or [E, N, G] if `transposed`;
//   bounds [P + 1] and choices [P], in i64, which are optional and have been checked.
// Writes the product [M, N]. Its rows from bounds[p] to bounds[p + 1] are by the matrix choices[p], and
// those after the last bound are zeros. With `splits_depth` the bounds cut K, and the product is [P, M, N].
struct WeightMatmul {
  static constexpr std::string_view kName = "weight_matmul";
  bool transposed;
  bool splits_depth;
  int64_t group_size;
};

}  // namespace foothill::prim
