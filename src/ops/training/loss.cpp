// Losses that compare two tensors element by element.
#include "ops/training/loss.h"

#include <limits>
#include "ops/elementwise/unary.h"

namespace foothill::ops {
namespace {

// PyTorch's bounds, which keep a cross entropy and its gradient finite at the probabilities 0 and 1.
constexpr double kMinLog = -100;
constexpr double kMinVariance = 1e-12;

Tensor gap_between(const In& self, const In& target) {
  require(is_floating(result_type(self, target)), "self and target are {} and {}, but one must be a float.",
          self.dtype(), target.dtype());
  return self - target;
}

// `grads` holds each element's own derivative.
Tensor loss_gradient(const Tensor& grads, const Tensor& grad, const Int& reduction) {
  const Tensor gradient = grads * grad;
  return reduction_of(reduction) == Reduction::mean ? gradient / grads.numel() : gradient;
}

double threshold_of(const Real& beta) { return beta.within(0, std::numeric_limits<double>::infinity()); }

Tensor weighted(const Tensor& x, const Tensor& weight) {
  return weight.present() ? x * weight.broadcast(x.shape()) : x;
}

// What multiplies -log(sigmoid(x)) in a cross entropy with logits.
Tensor positive_share(const Tensor& target, const Tensor& positive_weight) {
  return (positive_weight.broadcast(target.shape()) - 1) * target + 1;
}

// The gradient of a tensor of `shape` that was broadcast.
Tensor summed_to(const Tensor& gradient, const Dims& shape) {
  const Dims padded = Dims::filled(std::max(gradient.rank() - shape.size(), 0), 1).joined(shape);
  Dims axes;
  for (int axis = 0; axis < gradient.rank(); ++axis) {
    if (padded[axis] == 1 && gradient.size(axis) != 1) axes.push_back(axis);
  }
  return prim::sum(gradient, axes).as(shape);
}

void expect_probabilities_for(const In& self, const In& target) {
  self.expect(kFloats);
  target.expect(kFloats);
  target.expect_shape(self.shape());
}

}  // namespace

ACLNN_OP(MseLoss, "aclnn_mse_loss.h", In self, In target, Int reduction, Out out) {
  const Tensor gap = gap_between(self, target);
  out = reduce_loss(gap * gap, reduction);
}

ACLNN_OP(MseLossBackward, "aclnn_mse_loss_backward.h", In gradOutput, In self, In target, Int reduction,
         Out out) {
  out = loss_gradient(gap_between(self, target) * 2, gradOutput, reduction);
}

ACLNN_OP(L1Loss, "aclnn_l1_loss.h", In self, In target, Int reduction, Out out) {
  out = reduce_loss(abs(gap_between(self, target)), reduction);
}

ACLNN_OP(L1LossBackward, "aclnn_l1_loss_backward.h", In gradOutput, In self, In target, Int reduction,
         Out gradInput) {
  gradInput = loss_gradient(map(Function::sign, gap_between(self, target)), gradOutput, reduction);
}

ACLNN_OP(SmoothL1Loss, "aclnn_smooth_l1_loss.h", In self, In target, Int reduction, Real32 beta, Out result) {
  const double threshold = threshold_of(beta);
  const Tensor distance = abs(gap_between(self, target));
  const Tensor near = distance * distance / (2 * threshold);
  result = reduce_loss(where(less(distance, threshold), near, distance - threshold / 2), reduction);
}

ACLNN_OP(SmoothL1LossBackward, "aclnn_smooth_l1_loss_backward.h", In gradOut, In self, In target,
         Int reduction, Real32 beta, Out gradInput) {
  const double threshold = threshold_of(beta);
  const Tensor gap = gap_between(self, target);
  const Tensor grads = threshold == 0 ? map(Function::sign, gap) : minimum(maximum(gap / threshold, -1), 1);
  gradInput = loss_gradient(grads, gradOut, reduction);
}

ACLNN_OP(SoftMarginLoss, "aclnn_soft_margin_loss.h", In self, In target, Int reduction, Out out) {
  self.expect(kFloats);
  out = reduce_loss(softplus(-(self * target)), reduction);
}

ACLNN_OP(SoftMarginLossBackward, "aclnn_soft_margin_loss_backward.h", In gradOutput, In self, In target,
         Int reduction, Out out) {
  self.expect(kFloats);
  out = loss_gradient(-(sigmoid(-(self * target)) * target), gradOutput, reduction);
}

ACLNN_OP(BinaryCrossEntropy, "aclnn_binary_cross_entropy.h", In self, In target, Opt<In> weight,
         Int reduction, Out out) {
  expect_probabilities_for(self, target);
  const Tensor log_yes = maximum(log(self), kMinLog);
  const Tensor log_no = maximum(map(Function::log1p, -self), kMinLog);
  out = reduce_loss(weighted((target - 1) * log_no - target * log_yes, weight), reduction);
}

ACLNN_OP(BinaryCrossEntropyBackward, "aclnn_binary_cross_entropy_backward.h", In gradOutput, In self,
         In target, Opt<In> weightOptional, Int reduction, Out out) {
  expect_probabilities_for(self, target);
  const Tensor grads = (self - target) / maximum((1 - self) * self, kMinVariance);
  out = loss_gradient(weighted(grads, weightOptional), gradOutput, reduction);
}

ACLNN_OP(BinaryCrossEntropyWithLogits, "aclnn_binary_cross_entropy_with_logits.h", In self, In target,
         Opt<In> weightOptional, Opt<In> posWeightOptional, Int reduction, Out out) {
  expect_probabilities_for(self, target);
  Tensor surprise = softplus(-self);
  if (posWeightOptional.present()) surprise = surprise * positive_share(target, posWeightOptional);
  out = reduce_loss(weighted((1 - target) * self + surprise, weightOptional), reduction);
}

ACLNN_OP(BinaryCrossEntropyWithLogitsBackward, "aclnn_binary_cross_entropy_with_logits_backward.h",
         In gradOutput, In self, In target, Opt<In> weightOptional, Opt<In> posWeightOptional, Int reduction,
         Out out) {
  expect_probabilities_for(self, target);
  Tensor probability = sigmoid(self);
  if (posWeightOptional.present()) probability = probability * positive_share(target, posWeightOptional);
  const Tensor grads = probability - weighted(target, posWeightOptional);
  out = loss_gradient(weighted(grads, weightOptional), gradOutput, reduction);
}

ACLNN_OP(KlDiv, "aclnn_kl_div.h", In self, In target, Int reduction, Flag logTarget, Out out) {
  self.expect(kFloats);
  target.expect(kFloats);
  const Tensor losses = logTarget ? exp(target) * (target - self)
                                  : where(equal(target, 0), 0, target * log(target)) - target * self;
  out = reduce_loss(losses, reduction);
}

ACLNN_OP(KlDivBackward, "aclnn_kl_div_backward.h", In gradOutput, In self, In target, Int reduction,
         Flag logTarget, Out out) {
  self.expect(kFloats);
  target.expect(kFloats);
  const Tensor grads = logTarget ? -exp(target) : -target;
  const Dims shape = broadcast_shapes(self.shape(), target.shape());
  out = summed_to(loss_gradient(grads.broadcast(shape), gradOutput, reduction), self.shape());
}

ACLNN_OP(KlDivTargetBackward, "aclnn_kl_div_target_backward.h", In gradOutput, In self, In target,
         Int reduction, Flag logTarget, Out gradTarget) {
  self.expect(kFloats);
  target.expect(kFloats);
  const Tensor grads =
      logTarget ? exp(target) * (target - self + 1) : where(equal(target, 0), 0, log(target) - self + 1);
  gradTarget = summed_to(loss_gradient(grads, gradOutput, reduction), target.shape());
}

}  // namespace foothill::ops
