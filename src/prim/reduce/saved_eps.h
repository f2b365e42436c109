// LayerNormGrad is given the variance that LayerNorm wrote, but not its eps. So each forward pass leaves its
// eps with the back end, under the variance's values and address, and the backward pass asks for it.
#pragma once

#include <cstdint>
#include <string_view>

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Operands: variance (f32).
struct SaveEps {
  static constexpr std::string_view kName = "save_eps";
  uintptr_t address;
  double eps;
};

// Operands: variance (f32), eps (f64, rank 0).
struct LoadEps {
  static constexpr std::string_view kName = "load_eps";
  uintptr_t address;
  double fallback;
};

// `variance` has the values that will be stored at `address`.
void save_eps(const Tensor& variance, uintptr_t address, double eps);
// The latest eps that was saved for these values at this address, or else at any, as for a copy.
Tensor load_eps(const Tensor& variance, uintptr_t address, double fallback);

}  // namespace foothill::prim
