// Products by weights as models store them: quantized, cut into blocks, or one matrix for each expert.
#pragma once

#include "plan/tensor.h"
#include "prim/gemm/weight_matmul_attributes.h"

namespace foothill::prim {

// Matrices [E, K, N] whose elements stand for (value + offset) * scale.
struct Weights {
  Tensor values;  // words lie along K if that axis is shorter than `depth`, and otherwise along N
  int64_t depth;
  Tensor blocks;           // optional: the same values as they lie in FRACTAL_NZ, from matrix_blocks
  Tensor scale;            // optional: broadcasts to [E, ceil(K / group_size), N]
  Tensor offset;           // optional, and only with a scale: the same
  int64_t group_size = 0;  // 0 for all of K

  bool has_words_along_depth() const { return values.dtype() == DType::i32 && values.size(1) != depth; }
  int64_t columns() const;
  int64_t groups() const { return group_size == 0 ? 1 : ceil_div(depth, group_size); }
};

// Consecutive runs of an axis, whose lengths are data.
class Runs {
 public:
  // Faults unless `ends` [P] ascend within `length`, and `choices` [P] are below `choice_count`. Without
  // `choices`, run p chooses p. `name` is for the message, and must outlive the launch.
  Runs(const Tensor& ends, int64_t length, std::string_view name, const Tensor& choices = {},
       int64_t choice_count = 0);

  int64_t count() const { return choices_.size(0); }
  const Tensor& bounds() const { return bounds_; }
  const Tensor& choices() const { return choices_; }

  // For each position, the slice of `table` that its run chooses. Past the last run, that run's.
  Tensor spread(const Tensor& table) const;
  // Whether each position is in the runs from `first` up to `end`.
  Tensor covers(int64_t first, int64_t end) const;

 private:
  int64_t length_;
  Tensor bounds_;
  Tensor choices_;
};

// x [M, K] by the only matrix, or each run of its rows by the matrix that the run chooses. Sums are in fp32
// and rounded once to `result`. The weights are not expanded, unless they are 8- or 4-bit floats.
Tensor weight_matmul(const Tensor& x, const Weights& weights, DType result, const Runs* rows = nullptr);

// [P, M, N]: the product of x [M, K] and the only matrix, over each run of K.
Tensor partial_matmuls(const Tensor& x, const Weights& weights, DType result, const Runs& depths);

// The int4 values of the words along `axis`, and back along the last axis.
Tensor unpack_words(const Tensor& words, int axis);
Tensor pack_words(const Tensor& values);

// Repeats each slice along `axis` `times` times, up to `length`. A single slice is left to broadcast.
Tensor stretched(const Tensor& x, int axis, int64_t times, int64_t length);

}  // namespace foothill::prim
