#include "prim/linalg/fourier.h"

#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {

Tensor fourier(const Tensor& x) {
  const Tensor signal = cast(x, DType::c128);
  if (x.size(-1) <= 1) return signal;
  const Dims rows{x.numel() / x.size(-1), x.size(-1)};
  const Tensor spectrum = x.plan().empty(rows, DType::c128);
  x.plan().record(Fourier{}, {.reads = {signal.as(rows)}, .writes = {spectrum}});
  return spectrum.as(x.shape());
}

}  // namespace foothill::prim
