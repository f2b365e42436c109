// Products of matrices.
#pragma once

#include <string_view>

#include "base/dtype.h"

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// What f32 factors are rounded to before they are multiplied. The chip table defines HF32.
enum class Precision : uint8_t { full, hf32, f16 };

// Reads a [batch..., M, K], b [batch..., K, N] and an optional bias [N]. Writes a b + bias [batch..., M, N].
// Each operand is f32, f16 or bf16, or else all are of one compute type.
struct Matmul {
  static constexpr std::string_view kName = "matmul";
  Precision precision;
};

// Up to this many rows, a product is bound by reading b.
inline constexpr int64_t kGemvMaxRows = 8;

// a b + bias, summed in the factors' compute type and rounded once to `result`. The factors have any dtypes
// and at least two axes, of which all but the last two broadcast. `bias` may be absent, or else is [N].
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias, DType result,
              Precision precision = Precision::full);

// a b in the factors' compute type.
Tensor matmul(const Tensor& a, const Tensor& b, Precision precision = Precision::full);

}  // namespace foothill::prim
