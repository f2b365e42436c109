#include "prim/linalg/triangular.h"

#include "base/error.h"
#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {

Tensor solve_triangular(const Tensor& a, const Tensor& b, SolveTriangular form) {
  require(a.rank() >= 2 && b.rank() >= 2 && a.size(-1) == a.size(-2) && a.size(-1) == b.size(-2),
          "Shapes {} and {} are not those of a square matrix and its right-hand sides.", a.shape(),
          b.shape());
  const DType working = compute_type(promote(a.dtype(), b.dtype()));
  const Dims batch = broadcast_shapes(a.shape().first(a.rank() - 2), b.shape().first(b.rank() - 2));
  const auto stacked = [&](const Tensor& x) {
    return cast(x, working)
        .broadcast(batch.joined(x.shape().last(2)))
        .as({batch.product(), x.size(-2), x.size(-1)});
  };
  const Tensor sides = stacked(b);
  const Tensor x = a.plan().empty(sides.shape(), working);
  a.plan().record(form, {.reads = {stacked(a), sides}, .writes = {x}});
  return x.as(batch.joined(b.shape().last(2)));
}

}  // namespace foothill::prim
