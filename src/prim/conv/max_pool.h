// Max pooling over the last two or three axes, and its gradient.
//
// Both see tensors as planes. A plane's row of `positions` holds, for each place in the output, where its
// maximum lies in the input's plane. The row may also be of int8, and then holds the bytes of int32 values
// and zeros.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <utility>

#include "base/dims.h"
#include "base/dtype.h"
#include "prim/conv/window.h"

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Reads x [planes, D, H, W]. Writes the maxima [planes, D', H', W'] and optional positions [planes, row].
// The first of a tie wins, but any later NaN does too.
struct MaxPool {
  static constexpr std::string_view kName = "max_pool";
  std::array<Window, 3> windows;
  bool adaptive =
      false;  // in place of the windows, each place takes its share of each axis, rounded outwards
};

// Reads dy [planes, places] and positions [planes, row]. Writes dx [planes, size].
struct MaxPoolGradient {
  static constexpr std::string_view kName = "max_pool_gradient";
};

// Gives the maxima, of shape `pooled`, and positions of a given dtype and row length unless that is 0.
std::pair<Tensor, Tensor> max_pool(const Tensor& x, std::span<const Window> windows, const Dims& pooled,
                                   DType positions = DType::i32, int64_t row = 0);
// The same over the last `axes` axes, with a position for each maximum.
std::pair<Tensor, Tensor> adaptive_max_pool(const Tensor& x, int axes, const Dims& pooled, DType positions);

Tensor max_pool_gradient(const Tensor& dy, const Tensor& positions, const Dims& input_shape, int axes = 2);

}  // namespace foothill::prim
