// Layer, RMS, batch and group norm. norm_attributes.h gives the formula and the operands' shapes.
#pragma once

#include "plan/tensor.h"

namespace foothill::prim {

// An absent weight is one, and an absent bias zero.
struct NormInputs {
  Tensor x;
  Tensor weight;
  Tensor bias;
  double eps;
};

// y, like dx below, is in x's dtype or its compute type.
struct Normalized {
  Tensor y;
  Tensor mean;
  Tensor variance;
  Tensor rstd;
};

struct NormGradInputs {
  Tensor dy;
  Tensor x;
  Tensor weight;
  Tensor mean;
  Tensor rstd;
  bool wants_dx = true;
};

struct NormGradients {
  Tensor dx;
  Tensor dweight;
  Tensor dbias;
};

Normalized row_norm(const NormInputs& in, bool centered);
NormGradients row_norm_grad(const NormGradInputs& in);

// RMS norm in fp32 over the last `axes` axes of an x of any shape, which y keeps. The weight and the bias
// have one value for each element of those axes, in any shape.
Normalized rms_norm(const NormInputs& in, int axes = 1);

// Uses `mean` and `variance`, if they are present, in place of x's own.
Normalized channel_norm(const NormInputs& in, const Tensor& mean = {}, const Tensor& variance = {});
NormGradients channel_norm_grad(const NormGradInputs& in, bool fixed_statistics);

}  // namespace foothill::prim
