// Convolution over up to three axes, and its two gradients.
#pragma once

#include <array>
#include <span>

#include "prim/conv/window.h"
#include "prim/gemm/matmul.h"

namespace foothill::prim {

// Relates x [N, C, D, H, W], weights [M, C / groups, d, h, w] and y [N, M, D', H', W'], none of them empty.
// Reads two of these, in that order, and an optional bias for the result's channels. Writes the third: y
// itself, or the gradient of x or of the weights given that of y. Each is f32, f16 or bf16, or all are f64.
struct Convolution {
  enum class Result : uint8_t { x, weights, y };

  static constexpr std::string_view kName = "convolution";
  Result result;
  std::array<Window, 3> windows;
  int64_t groups;
  Precision precision;
};

struct Filtering {
  std::span<const Window> windows;  // one for each axis after the channels
  int64_t groups;
  Precision precision;
};

// The caller has checked the shapes. Each result has the shape and dtype of `like`.
Tensor convolve(const Filtering& how, const Tensor& x, const Tensor& weights, const Tensor& bias,
                const Tensor& like);
Tensor convolve_transposed(const Filtering& how, const Tensor& y, const Tensor& weights, const Tensor& bias,
                           const Tensor& like);
Tensor weights_gradient(const Filtering& how, const Tensor& x, const Tensor& dy, const Tensor& like);

}  // namespace foothill::prim
