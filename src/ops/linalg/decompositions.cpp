// Inverses, determinants, factorizations and cross products.
#include "ops/core/op.h"
#include "prim/linalg/factorize.h"

namespace foothill::ops {
namespace {

void expect_matrices(const In& matrices) {
  matrices.expect(kFloats | kComplex);
  matrices.expect_rank(2, kMaxRank);
}

void expect_square(const In& matrices) {
  expect_matrices(matrices);
  require(matrices.size(-2) == matrices.size(-1), "{} has shape {}, but must hold square matrices.",
          matrices.name(), matrices.shape());
}

}  // namespace

ACLNN_OP(Inverse, "aclnn_inverse.h", In self, Out out) {
  expect_square(self);
  out = prim::inverse(self);
}

// The upper factor comes from the upper triangle. That is the lower one of the transpose, which is the
// conjugate, so transposing twice needs no conjugation.
ACLNN_OP(LinalgCholesky, "aclnn_linalg_cholesky.h", In self, Flag upper, Out out) {
  expect_square(self);
  out = upper ? prim::cholesky(self.transpose(-2, -1)).transpose(-2, -1) : prim::cholesky(self);
}

ACLNN_OP(Slogdet, "aclnn_slogdet.h", In self, Out signOut, Out logOut) {
  expect_square(self);
  const auto [sign, logarithm] = prim::log_determinant(self);
  signOut = sign;
  logOut = logarithm;
}

ACLNN_OP(LinalgQr, "aclnn_linalg_qr.h", In self, Int mode, Out Q, Out R) {
  constexpr int64_t kComplete = 1;
  constexpr int64_t kOnlyR = 2;
  expect_matrices(self);
  const auto [q, r] = prim::qr(self, mode.within(0, kOnlyR) == kComplete);
  if (mode != kOnlyR) Q = q;
  R = r;
}

ACLNN_OP(Svd, "aclnn_svd.h", In input, Flag fullMatrices, Flag computeUV, Out sigma, Out u, Out v) {
  expect_matrices(input);
  input.built_for(kFloats);
  if (!computeUV) return sigma = prim::singular_values(input);
  const auto [left, values, right] = prim::svd(input, fullMatrices);
  sigma = values;
  u = left;
  v = right;
}

ACLNN_OP(LinalgCross, "aclnn_linalg_cross.h", In self, In other, Int dim, Out out) {
  self.expect(kNumbers);
  other.expect_dtype_of(self);
  const Dims shape = broadcast_shapes(self.shape(), other.shape());
  const int axis = dim.axis_of(shape.size());
  require(!shape.empty() && shape[axis] == 3, "Axis {} of {} must have length 3.", axis, shape);
  const auto part = [&](const Tensor& x, int index) { return x.broadcast(shape).select(axis, index % 3); };
  const Tensor product = self.plan().empty(shape, self.dtype());
  for (int i = 0; i < 3; ++i) {
    self.plan().write(product.select(axis, i),
                      part(self, i + 1) * part(other, i + 2) - part(self, i + 2) * part(other, i + 1));
  }
  out = product;
}

}  // namespace foothill::ops
