// The elementwise functions. Each follows PyTorch, and all arguments share one compute type.
#pragma once

#include <cstdint>

namespace foothill {

enum class Function : uint8_t {
  // Bools stay bools.
  bit_not,
  bit_and,
  bit_or,
  bit_xor,
  select,  // (condition, if true, if false); the condition is always bool

  // Bools become integers.
  neg,
  abs,
  sign,
  ceil,
  floor,
  round,  // ties to even
  trunc,
  real,
  imag,
  add,
  sub,
  mul,
  pow,
  maximum,  // NaN wins, in minimum too
  minimum,
  floor_div,  // an integer divided by zero gives zero, in these four
  trunc_div,
  remainder,  // the sign of the divisor
  fmod,       // the sign of the dividend
  gcd,
  shift_left,  // a negative count shifts everything out, in shift_right too
  shift_right,
  equal,
  not_equal,
  less,
  less_equal,

  // Bools and integers become floats.
  div,
  sqrt,
  rsqrt,
  exp,
  expm1,
  log,
  log1p,
  log2,
  log10,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  atan2,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  sigmoid,
  erf,
  erfc,
  erfinv,
  complex,  // (real, imaginary), both f64
};

}  // namespace foothill
