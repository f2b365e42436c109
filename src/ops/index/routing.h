// Moving rows by indices that are data, as when tokens go to their experts and back. Indices come back as
// i64.
#pragma once

#include "ops/core/op.h"
#include "prim/index/index.h"

namespace foothill::ops {

using prim::kNoIndex;

// x[index], of the index's shape and then that of a row. kNoIndex gives zeros. `name` is for the message of
// any other index outside x, and must outlive the launch. Absent if x is.
Tensor rows_at(const Tensor& x, const Tensor& index, std::string_view name = "index");

// The same, where the index counts through all of x's elements, or through all its vectors along the last
// axis.
Tensor looked_up(const Tensor& x, const Tensor& index);
Tensor vectors_at(const Tensor& x, const Tensor& index);
// The reverse of vectors_at, in place.
void add_to_vectors(const Tensor& x, const Tensor& index, const Tensor& terms);

// `count` rows of zeros, to which each of `rows` is added at its index, unless that is kNoIndex. The sums are
// in the compute type.
Tensor summed_at(const Tensor& rows, const Tensor& index, int64_t count, std::string_view name = "index");

// For each of `count` places, where `index` names it, or else kNoIndex.
Tensor inverse_of(const Tensor& index, int64_t count, std::string_view name = "index");

// The flat positions of `keys` in ascending order. Equal keys keep their order.
Tensor order_of(const Tensor& keys);

// For each key below `count`, how many of the ascending `keys` do not exceed it.
Tensor ends_of_keys(const Tensor& keys, int64_t count);

// The lengths of consecutive runs, from their ends.
Tensor lengths_of(const Tensor& ends);

// Where each of `count` positions lies among consecutive runs of the given lengths, of which there is at
// least one. A position after the last run has the run kNoIndex.
struct Places {
  Tensor run;
  Tensor offset;
};
Places places_in_runs(const Tensor& lengths, int64_t count, std::string_view name);

// Runs have the `lengths` [A, B], and lie in row-major order. For each of `count` positions in column-major
// order, this gives the position that it had, or kNoIndex after the last run.
Tensor transposed_positions(const Tensor& lengths, int64_t count, std::string_view name);

// [N, H]: the sums over K of rows [N, K, H] times weights [N, K], which are ones if absent. Sums are in fp32,
// and may be rounded to `result`.
Tensor weighted_sums(const Tensor& rows, const Tensor& weights, DType result);

// Whether each of scores [N, E] is in one of its row's `kept` best groups, of `groups` in all. A group is
// rated by the sum of its `counted` highest scores.
Tensor in_best_groups(const Tensor& scores, int64_t groups, int64_t kept, int64_t counted);

}  // namespace foothill::ops
