#include "prim/reduce/scan.h"

#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {

Tensor scan(ReduceOp fold, const Tensor& x, int axis) {
  const DType working = x.dtype() == DType::boolean ? DType::i64 : compute_type(x.dtype());
  const Dims lines = around_axis(x, axis);
  const Tensor result = x.plan().empty(lines, working);
  x.plan().record(Scan{fold}, {.reads = {cast(x, working).as(lines)}, .writes = {result}});
  return result.as(x.shape());
}

}  // namespace foothill::prim
