// The discrete Fourier transform.
#pragma once

#include <string_view>

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Operands: x; its spectrum. Both are [rows, length], in c128.
struct Fourier {
  static constexpr std::string_view kName = "fourier";
};

// The forward transform along the last axis, unscaled, in c128.
Tensor fourier(const Tensor& x);

}  // namespace foothill::prim
