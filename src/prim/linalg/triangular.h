// Linear systems whose matrix is triangular.
#pragma once

#include <string_view>

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Operands: a [batch, N, N], b [batch, N, K]; x [batch, N, K]. All are f32, f64 or c128.
struct SolveTriangular {
  static constexpr std::string_view kName = "solve_triangular";
  bool upper;          // the other triangle is not read
  bool unit_diagonal;  // nor then is the diagonal
};

// The x of a x = b, in the compute type. All but the last two axes broadcast. A zero on the diagonal gives
// infinities or NaN.
Tensor solve_triangular(const Tensor& a, const Tensor& b, SolveTriangular form);

}  // namespace foothill::prim
