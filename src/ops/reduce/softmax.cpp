#include "prim/reduce/softmax.h"

#include "ops/core/op.h"
#include "prim/reduce/reduce.h"

namespace foothill::ops {
namespace {

int checked_axis(const In& input, const Int& dim, const Out& out) {
  input.expect(kFloats);
  out.expect(kFloats);
  return dim.axis_of(input);
}

int checked_axis(const In& gradient, const In& output, const Int& dim, const Out& out) {
  gradient.expect(kFloats);
  gradient.expect_shape(output.shape());
  return checked_axis(output, dim, out);
}

int only_axis(const In& x, const Ints& axes) {
  x.expect(kFloats);
  if (axes.size() > 1) not_built("A softmax over the several axes {}", axes);
  return Int(axes.name(), axes.empty() ? -1 : axes[0]).axis_of(x);
}

// backprop is the gradient of each row's loss, for labels that sum to 1.
void cross_entropy_into(const Out& loss, const Out& backprop, const In& features, const In& labels) {
  features.expect(kFloats);
  features.expect_rank(2);
  labels.expect_like(features);
  const Tensor logs = prim::log_softmax(features, 1, compute_type(features.dtype()));
  loss = -prim::sum(labels * logs, {1});
  backprop = exp(logs) - labels;
}

}  // namespace

ACLNN_OP(Softmax, "aclnn_softmax.h", In self, Int dim, Out out) {
  out = prim::softmax(self, checked_axis(self, dim, out), out.dtype());
}

ACLNN_OP(LogSoftmax, "aclnn_logsoftmax.h", In self, Int dim, Out out) {
  out = prim::log_softmax(self, checked_axis(self, dim, out), out.dtype());
}

ACLNN_OP(SoftmaxBackward, "aclnn_softmax_backward.h", In gradOutput, In output, Int dim, Out out) {
  out = prim::softmax_grad(gradOutput, output, checked_axis(gradOutput, output, dim, out), out.dtype());
}

ACLNN_OP(LogSoftmaxBackward, "aclnn_logsoftmax_backward.h", In gradOutput, In output, Int dim, Out out) {
  out = prim::log_softmax_grad(gradOutput, output, checked_axis(gradOutput, output, dim, out), out.dtype());
}

NAMED_OP(SoftmaxV2, In x, Out y, Opt<Attr<Ints>> axes) {
  y.expect_dtype_of(x);
  y = prim::softmax(x, only_axis(x, axes), x.dtype());
}

NAMED_OP(LogSoftmaxV2, In logits, Out logsoftmax, Opt<Attr<Ints>> axes) {
  logsoftmax.expect_dtype_of(logits);
  logsoftmax = prim::log_softmax(logits, only_axis(logits, axes), logits.dtype());
}

NAMED_OP(SoftmaxGrad, In softmax, In grad_softmax, Out grad_x, Opt<Attr<Ints>> axes) {
  grad_softmax.expect_like(softmax);
  grad_x = prim::softmax_grad(grad_softmax, softmax, only_axis(softmax, axes), softmax.dtype());
}

NAMED_OP(LogSoftmaxGrad, In grad, In x, Out y, Opt<Attr<Ints>> axis) {
  grad.expect_like(x);
  y = prim::log_softmax_grad(grad, x, only_axis(x, axis), x.dtype());
}

ACLNN_OP(SoftmaxCrossEntropyWithLogits, "aclnn_softmax_cross_entropy_with_logits.h", In features, In labels,
         Out loss, Out backprop) {
  cross_entropy_into(loss, backprop, features, labels);
}

NAMED_OP(SoftmaxCrossEntropyWithLogits, In features, In labels, Out loss, Out backprop) {
  cross_entropy_into(loss, backprop, features, labels);
}

}  // namespace foothill::ops
