#include "prim/random/random.h"

#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {

Tensor random(Plan& plan, const Random& attributes, const Dims& shape, DType dtype,
              const Tensor* stored_key) {
  const Tensor out = plan.empty(shape, dtype);
  plan.record(attributes, {.reads = {stored_key != nullptr ? *stored_key : Tensor()}, .writes = {out}});
  return out;
}

Tensor permutation(Plan& plan, RandomKey key, int64_t count) {
  const Tensor out = plan.empty({count}, DType::i64);
  plan.record(Permutation{key}, {.writes = {out}});
  return out;
}

Tensor multinomial(const Multinomial& attributes, const Tensor& weights, int64_t samples,
                   const Tensor* stored_key) {
  const Tensor out = weights.plan().empty({weights.size(0), samples}, DType::i64);
  weights.plan().record(attributes,
                        {.reads = {stored_key != nullptr ? *stored_key : Tensor(), cast(weights, DType::f64)},
                         .writes = {out}});
  return out;
}

}  // namespace foothill::prim
