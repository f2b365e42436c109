// Fused optimiser steps, and loss scaling for mixed precision.
#include <cmath>

#include "ops/compare.h"
#include "prim/reduce.h"

namespace foothill::ops {

// `step` counts the steps already taken.
ACLNN_OP(ApplyAdamWV2, "aclnn_apply_adam_w_v2.h", InOut varRef, InOut mRef, InOut vRef,
         Opt<InOut> maxGradNormOptionalRef, In grad, In step, Real32 lr, Real32 beta1, Real32 beta2,
         Real32 weightDecay, Real32 eps, Flag amsgrad, Flag maximize) {
  const InOut& largest = maxGradNormOptionalRef;
  for (const In& tensor : std::initializer_list<In>{varRef, mRef, vRef, largest, grad}) {
    tensor.expect(kFloats);
    tensor.expect_shape(varRef.shape());
  }
  step.expect(kReals);
  step.expect_numel(1);
  if (amsgrad) largest.expect_present();

  const DType working = compute_type(varRef.dtype());
  const Tensor taken = cast(step.as({}), DType::f64) + 1;
  const Tensor step_size = cast(*lr / (1 - map(Function::pow, *beta1, taken)), working);
  const Tensor correction = cast(rsqrt(1 - map(Function::pow, *beta2, taken)), working);

  const Tensor gradient = maximize ? -grad : grad;
  const Tensor mean = mRef * *beta1 + gradient * (1 - beta1);
  const Tensor square = vRef * *beta2 + gradient * gradient * (1 - beta2);
  const Tensor spread = amsgrad ? maximum(largest, square) : square;
  varRef = varRef * (1 - lr * weightDecay) - mean * step_size / (sqrt(spread) * correction + *eps);
  mRef = mean;
  vRef = square;
  if (amsgrad) largest = spread;
}

// With gradScaleOptional, the gradients are left unscaled, as PyTorch leaves them.
ACLNN_OP(FusedSgd, "aclnn_fused_sgd.h", InOuts paramsRef, InOuts gradsRef, Opt<InOuts> momentumBufferListRef,
         Opt<In> gradScaleOptional, Real32 weightDecay, Real32 momentum, Real32 lr, Real32 dampening,
         Flag nesterov, Flag maximize, Flag isFirstStep) {
  const InOuts& buffers = momentumBufferListRef;
  gradsRef.expect_size(paramsRef.size());
  if (momentum != 0 || !buffers.empty()) {
    require(buffers.size() == paramsRef.size(), "momentumBufferListRef has {} tensors, but needs {}.",
            buffers.size(), paramsRef.size());
  }
  gradScaleOptional.expect_numel(1);
  for (size_t i = 0; i < paramsRef.size(); ++i) {
    const InOut& weight = paramsRef[i];
    weight.expect(kFloats);
    gradsRef[i].expect_like(weight);
    Tensor step = gradsRef[i];
    if (gradScaleOptional.present()) {
      step = step / gradScaleOptional.as({});
      gradsRef[i] = step;
    }
    if (maximize) step = -step;
    if (weightDecay != 0) step = step + weight * *weightDecay;
    if (momentum != 0) {
      buffers[i].expect_like(weight);
      const Tensor velocity = isFirstStep ? step : buffers[i] * *momentum + scaled(step, 1 - dampening);
      buffers[i] = velocity;
      step = nesterov ? step + velocity * *momentum : velocity;
    }
    weight = weight - step * *lr;
    weight.plan().commit();
  }
}

ACLNN_OP(ForeachNonFiniteCheckAndUnscale, "aclnn_foreach_non_finite_check_and_unscale.h", InOuts scaledGrads,
         InOut foundInf, In invScale) {
  for (const In& flag : {In(foundInf), invScale}) {
    flag.expect(kF32);
    flag.expect_numel(1);
  }
  Tensor found = foundInf.as({});
  for (const InOut& gradient : scaledGrads) {
    gradient.expect(kFloats);
    if (gradient.numel() == 0) continue;
    found = where(is_finite(prim::vector_norm(gradient, INFINITY, prim::all_axes(gradient))), found, 1);
    gradient = gradient * invScale.as({});
    gradient.plan().commit();
  }
  foundInf = found;
}

ACLNN_OP(AmpUpdateScale, "aclnn_amp_update_scale.h", In currentScale, In growthTracker, In foundInf,
         Real growthFactor, Real backoffFactor, Int growthInterval, Out updatedScale,
         Out updatedGrowthTracker) {
  for (const In& tensor : {currentScale, growthTracker, foundInf}) tensor.expect_numel(1);
  currentScale.expect(kFloats);
  growthTracker.expect(kIndices);
  const Tensor scale = currentScale.as({});
  const Tensor overflowed = not_equal(foundInf.as({}), 0);
  const Tensor streak = growthTracker.as({}) + 1;
  const Tensor is_due = equal(streak, *growthInterval);
  const Tensor grown = cast(scale * *growthFactor, scale.dtype());
  updatedScale = where(overflowed, scale * *backoffFactor, where(is_due & is_finite(grown), grown, scale));
  updatedGrowthTracker = where(overflowed | is_due, 0, streak);
}

}  // namespace foothill::ops
