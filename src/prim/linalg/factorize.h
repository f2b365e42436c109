// Factorizations of matrices, and what follows from them.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>
#include <utility>

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Reads a [batch, N, M], in f32, f64 or c128. Writes the results of the function of that name below, in a's
// dtype and with a's batch axis. Each matrix but V is transposed, as LAPACK has it.
struct Factorize {
  static constexpr std::string_view kName = "factorize";
  enum class Kind : uint8_t { inverse, cholesky, log_determinant, qr, svd };
  Kind kind;
};

// All of these work on the last two axes, and give f32, f64 or c128.

// Faults on a singular matrix.
Tensor inverse(const Tensor& a);
// The lower factor, from a's lower triangle. Faults unless a is positive definite.
Tensor cholesky(const Tensor& a);
// The determinant's sign, and the logarithm of its magnitude.
std::pair<Tensor, Tensor> log_determinant(const Tensor& a);
// Q and R. Unless `complete`, Q has only min(M, N) columns.
std::pair<Tensor, Tensor> qr(const Tensor& a, bool complete);
// U, the singular values in descending order, and V, of a real matrix. `complete` makes U and V square.
std::tuple<Tensor, Tensor, Tensor> svd(const Tensor& a, bool complete);
Tensor singular_values(const Tensor& a);

}  // namespace foothill::prim
