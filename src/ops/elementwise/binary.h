// Functions of two or three tensors, shared by the plain, in-place and foreach forms.
#pragma once

#include "ops/core/op.h"

namespace foothill::ops {

// For a function of real numbers whose result has their promoted dtype.
void ordered_into(const Out& out, Function function, const Term& a, const Term& b);
void power_into(const Out& out, const Term& base, const Term& exponent);
void lerp_into(const Out& out, const In& start, const In& end, const Term& weight);
// A step towards a result of `dtype`. In fp16 the chip rounds each one
// (op-plugin:test/test_base_ops/test_foreach_sub_list.py and test_foreach_addcdiv_scalar_list.py).
inline Tensor round_if_fp16(const Tensor& value, DType dtype) {
  return dtype == DType::f16 && is_floating(value.dtype()) ? cast(value, dtype) : value;
}
// out = x + value * function(a, b), for mul and div.
void accumulate_into(const Out& out, const Tensor& x, Function function, const Tensor& a, const Tensor& b,
                     const Term& value);

}  // namespace foothill::ops
