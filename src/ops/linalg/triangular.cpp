#include "prim/linalg/triangular.h"

#include "ops/core/op.h"

namespace foothill::ops {

// mOut is a copy of A for each system.
ACLNN_OP(TriangularSolve, "aclnn_triangular_solve.h", In self, In A, Flag upper, Flag transpose,
         Flag unitriangular, Out xOut, Out mOut) {
  self.expect(kFloats | kComplex);
  A.expect_dtype_of(self);
  A.expect_rank(2, kMaxRank);
  const Tensor x = prim::solve_triangular(transpose ? A.transpose(-2, -1) : Tensor(A), self,
                                          {.upper = *upper != *transpose, .unit_diagonal = unitriangular});
  xOut = x;
  mOut = A.broadcast(x.shape().first(x.rank() - 2).joined(A.shape().last(2)));
}

}  // namespace foothill::ops
