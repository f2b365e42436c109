// Layer norm of a residual sum, which is not rounded first. DeepNorm (arxiv.org/abs/2203.00555) weights one
// term.
#include "ops/norm/norm_shapes.h"

namespace foothill::ops {
namespace {

void normalize_sum(const In& x, const Tensor& sum, const In& gamma, const In& beta, double eps, const Out& y,
                   const Out& mean, const Out& rstd) {
  expect_floats({gamma, beta, mean, rstd});
  const Rows rows(x, gamma);
  const prim::Normalized result =
      prim::row_norm({rows.of(sum), rows.parameter(gamma), rows.parameter(beta), eps}, true);
  y = result.y.as(x.shape());
  assign_statistic(mean, result.mean);
  assign_statistic(rstd, result.rstd);
}

// Assigns the parameters' gradients, and returns that of the sum.
Tensor gradient_of_sum(const In& dy, const Tensor& sum, const In& gamma, const In& mean, const In& rstd,
                       const Out& dgamma, const Out& dbeta) {
  expect_floats({dy, gamma, mean, rstd});
  dy.expect_shape(sum.shape());
  const Rows rows(dy, gamma);
  const prim::NormGradients gradients = prim::row_norm_grad({.dy = rows.of(cast(dy, sum.dtype())),
                                                             .x = rows.of(sum),
                                                             .weight = rows.parameter(gamma),
                                                             .mean = rows.statistic(mean),
                                                             .rstd = rows.statistic(rstd)});
  dgamma = gradients.dweight.as(gamma.shape());
  dbeta = gradients.dbias.as(gamma.shape());
  return gradients.dx.as(sum.shape());
}

Tensor weighted_sum(const In& first, const In& second, double weight = 1) {
  expect_floats({first, second});
  second.expect_shape(first.shape());
  return scaled(first, weight) + second;
}

}  // namespace

// Without additionalOutput, xOut stays unwritten.
ACLNN_OP(AddLayerNorm, "aclnn_add_layer_norm.h", In x1, In x2, In gamma, In beta, Opt<In> biasOptional,
         Real epsilon, Flag additionalOutput, Out yOut, Out meanOut, Out rstdOut, Opt<Out> xOut) {
  if (biasOptional.present()) not_built("AddLayerNorm with biasOptional");
  const Tensor sum = weighted_sum(x1, x2);
  normalize_sum(x1, sum, gamma, beta, epsilon, yOut, meanOut, rstdOut);
  assign_if(additionalOutput, xOut, sum, x1.shape());
}

// dsumOptional is the gradient of the forward pass's xOut.
ACLNN_OP(AddLayerNormGrad, "aclnn_add_layer_norm_grad.h", In dy, In x1, In x2, In rstd, In mean, In gamma,
         Opt<In> dsumOptional, Out dxOut, Out dgammaOut, Out dbetaOut) {
  dsumOptional.expect(kFloats);
  dsumOptional.expect_shape(x1.shape());
  const Tensor dx = gradient_of_sum(dy, weighted_sum(x1, x2), gamma, mean, rstd, dgammaOut, dbetaOut);
  dxOut = dsumOptional.present() ? dx + dsumOptional : dx;
}

ACLNN_OP(DeepNorm, "aclnn_deep_norm.h", In x, In gx, In beta, In gamma, Real alpha, Real epsilon, Out meanOut,
         Out rstdOut, Out yOut) {
  normalize_sum(x, weighted_sum(x, gx, alpha), gamma, beta, epsilon, yOut, meanOut, rstdOut);
}

ACLNN_OP(DeepNormGrad, "aclnn_deep_norm_grad.h", In dy, In x, In gx, In gamma, In mean, In rstd, Real alpha,
         Out dxOut, Out dgxOut, Out dbetaOut, Out dgammaOut) {
  const Tensor dsum = gradient_of_sum(dy, weighted_sum(x, gx, alpha), gamma, mean, rstd, dgammaOut, dbetaOut);
  dxOut = dsum * *alpha;
  dgxOut = dsum;
}

}  // namespace foothill::ops
