#include "prim/iota.h"

#include "plan/plan.h"

namespace foothill::prim {

Tensor iota(Plan& plan, int64_t count) {
  Tensor positions = plan.empty({count}, DType::i64);
  plan.record(Iota{}, {.writes = {positions}});
  return positions;
}

Tensor positions_along(const Tensor& x, int64_t axis) {
  return iota(x.plan(), x.size(axis)).as(Dims::filled(x.rank(), 1).with(x.resolve(axis), x.size(axis)));
}

}  // namespace foothill::prim
