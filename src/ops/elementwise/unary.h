// Functions of one tensor, shared by the plain, in-place and foreach forms.
#pragma once

#include "ops/core/op.h"

namespace foothill::ops {

// For a function whose result is a float even if `x` is not.
void float_unary_into(const Out& out, Function function, const Tensor& x);
void rounded_into(const Out& out, Function function, const In& x);
void fraction_into(const Out& out, const In& x);
void magnitude_into(const Out& out, const In& x);
void sign_into(const Out& out, const In& x);
void negate_into(const Out& out, const In& x);

// log(1 + exp(x)), without overflow.
inline Tensor softplus(const Tensor& x) { return maximum(x, 0) + map(Function::log1p, exp(-abs(x))); }

}  // namespace foothill::ops
