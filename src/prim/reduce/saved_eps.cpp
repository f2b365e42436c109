#include "prim/reduce/saved_eps.h"

#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {

void save_eps(const Tensor& variance, uintptr_t address, double eps) {
  if (variance.numel() == 0) return;
  variance.plan().record(SaveEps{address, eps}, {.reads = {cast(variance, DType::f32)}});
}

Tensor load_eps(const Tensor& variance, uintptr_t address, double fallback) {
  const Tensor eps = variance.plan().empty({}, DType::f64);
  variance.plan().record(LoadEps{address, fallback},
                         {.reads = {cast(variance, DType::f32)}, .writes = {eps}});
  return cast(eps, compute_type(variance.dtype()));
}

}  // namespace foothill::prim
