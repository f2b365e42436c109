#include "prim/linalg/fourier.h"

#include "plan/plan.h"

namespace foothill::prim {

Tensor fourier(const Tensor& real, const Tensor& imaginary, int64_t bins) {
  Tensor spectra = real.plan().empty(real.shape().with(1, bins).joined({2}), real.dtype());
  real.plan().record(Fourier{}, {.reads = {real, imaginary}, .writes = {spectra}});
  return spectra;
}

}  // namespace foothill::prim
