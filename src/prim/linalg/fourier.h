// The discrete Fourier transform.
#pragma once

#include <cstdint>
#include <string_view>

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Reads the real parts of signals [batch, length, count], and perhaps their imaginary ones. Writes the first
// bins of their spectra [batch, bins, count, 2]. All are f32, or all f64.
struct Fourier {
  static constexpr std::string_view kName = "fourier";
};

// The unscaled forward transform in those shapes and dtypes.
Tensor fourier(const Tensor& real, const Tensor& imaginary, int64_t bins);

}  // namespace foothill::prim
