// Functions of two or three tensors, shared by the plain, in-place and foreach forms.
#pragma once

#include "ops/core/fitted.h"
#include "ops/core/op.h"

namespace foothill::ops {

// For a function of real numbers whose result has their promoted dtype.
void ordered_into(const Out& out, Function function, const Term& a, const Term& b);
void power_into(const Out& out, const Term& base, const Term& exponent);
void lerp_into(const Out& out, const In& start, const In& end, const Term& weight);
// out = x + value * function(a, b), for mul and div.
void accumulate_into(const Out& out, const Tensor& x, Function function, const Tensor& a, const Tensor& b,
                     const Term& value);

}  // namespace foothill::ops
