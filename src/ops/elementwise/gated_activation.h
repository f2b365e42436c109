// The activations that fused operators end with.
#pragma once

#include "plan/tensor.h"

namespace foothill::ops {

Tensor exact_gelu(const Tensor& x);
Tensor tanh_gelu(const Tensor& x);
Tensor fast_gelu(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor silu_derivative(const Tensor& x);

struct GluHalves {
  Tensor gate;
  Tensor linear;
};
// Of the last axis, which must have an even length.
GluHalves glu_halves(const Tensor& x, bool gate_first);

// The SiLU of one half of the last axis, times the other half.
Tensor swiglu(const Tensor& x, bool gate_first);

}  // namespace foothill::ops
