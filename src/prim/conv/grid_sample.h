// Interpolation at points that are themselves data, as torch.nn.functional.grid_sample does.
//
// The grid is [N, P, axes]. A point names the last axis first, and runs from -1 to 1 along each. All operands
// are f32, or all are f64.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace foothill {
class Tensor;
}

namespace foothill::prim {

struct Sampling {
  enum class Filter : uint8_t { linear, nearest, cubic };
  enum class Outside : uint8_t { zeros, border, reflection };

  Filter filter;
  Outside outside;
  bool align_corners;
};

// Reads x [N, C, (D,) H, W] and the grid. Writes y [N, C, P].
struct GridSample {
  static constexpr std::string_view kName = "grid_sample";
  Sampling how;
};

// Reads x [N, (D,) H, W, C], the grid and dy [N, P, C]. Writes the gradients of x and of the grid, either of
// which may be absent.
struct GridSampleGradient {
  static constexpr std::string_view kName = "grid_sample_gradient";
  Sampling how;
};

// These take and give PyTorch's shapes, which the caller has checked.
Tensor grid_sample(const Sampling& how, const Tensor& x, const Tensor& grid);
std::pair<Tensor, Tensor> grid_sample_gradients(const Sampling& how, const Tensor& x, const Tensor& grid,
                                                const Tensor& dy, bool wants_dx, bool wants_dgrid);

}  // namespace foothill::prim
