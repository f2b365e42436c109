// Reductions over any axes. Results are in the compute type, so nothing rounds until it is cast or assigned.
//
// `axes` are distinct and count from the front, or from the back if negative. No axes means no reduction.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "base/dims.h"

namespace foothill {
class Tensor;
}

namespace foothill::prim {

enum class ReduceOp : uint8_t { sum, product, max, min };  // NaN wins in max and min
enum class OnLoad : uint8_t { nothing, abs, square };

// Operands: x; the result, in a compute type, with x's shape but for length 1 on the reduced axes.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  ReduceOp fold;
  OnLoad on_load;
};

// Sums x less a center. Operands: x; the center and the result, both as Reduce's result.
struct CenteredSum {
  static constexpr std::string_view kName = "centered_sum";
  OnLoad on_load;
};

// Operands: x; the extreme values and their int64 positions, both shaped as Reduce's result.
struct FindExtreme {
  static constexpr std::string_view kName = "find_extreme";
  ReduceOp fold;
};

Dims all_axes(const Tensor& x);
// How many elements go into each result.
int64_t reduced_count(const Tensor& x, const Dims& axes);
Dims reduced_shape(const Tensor& x, const Dims& axes, bool keep_dims);
// The shape of x as [outer, length of the axis, inner].
Dims around_axis(const Tensor& x, int axis);

// Sums and products of bools are int64. The square of a complex number is that of its magnitude.
// Refuses the max or min of nothing.
Tensor reduce(ReduceOp fold, const Tensor& x, const Dims& axes, bool keep_dims,
              OnLoad on_load = OnLoad::nothing);

Tensor sum(const Tensor& x, const Dims& axes, bool keep_dims = false);
Tensor sum_of_squares(const Tensor& x, const Dims& axes, bool keep_dims = false);
Tensor mean(const Tensor& x, const Dims& axes, bool keep_dims = false);

// The mean, with the axes kept, and the sum of the squares of the deviations from it. Those are from the true
// mean, even where the data's offset is so large that no float is near it.
std::pair<Tensor, Tensor> moments(const Tensor& x, const Dims& axes);

Tensor prod(const Tensor& x, const Dims& axes, bool keep_dims = false);
Tensor max(const Tensor& x, const Dims& axes, bool keep_dims = false);
Tensor min(const Tensor& x, const Dims& axes, bool keep_dims = false);
Tensor any(const Tensor& x, const Dims& axes, bool keep_dims = false);
Tensor all(const Tensor& x, const Dims& axes, bool keep_dims = false);

// log(sum(exp(x))), without overflow.
Tensor log_sum_exp(const Tensor& x, const Dims& axes, bool keep_dims = false);

// The norm of order `p`, which may be 0, negative or infinite.
Tensor vector_norm(const Tensor& x, double p, const Dims& axes, bool keep_dims = false);

// `fold` is max or min. Gives the values and the positions; the first NaN wins, or else the first of a tie.
std::pair<Tensor, Tensor> find_extreme(ReduceOp fold, const Tensor& x, int axis, bool keep_dims = false);

}  // namespace foothill::prim
