import torch

from harness.accuracy import SUMS
from harness.dtypes import I64
from harness.entries import faults, op, refused

aten = torch.ops.aten
REDUCTIONS = NONE, MEAN, SUM = range(3)
SHAPES = [(3, 5), (67,), (), (2, 0)]


def class_scores(*shapes):
    def samples(make):
        for shape in shapes:
            classes = shape[min(1, len(shape) - 1)]
            target = make.index(shape[:1] + shape[2:] if len(shape) > 1 else (), classes)
            for reduction in REDUCTIONS:
                yield make(shape), target, make.positive((classes,)), reduction, 1
            target = torch.where(make.mask(target.shape), target, -100)
            yield make(shape), target, None, MEAN, -100

    return samples


def class_gradients(forward):
    def samples(make):
        for x, target, weight, reduction, ignored in forward(make):
            grad = make(target.shape if reduction == NONE else ())
            yield grad, x, target, weight, reduction, ignored, make.positive(())

    return samples


def bad_classes(make):
    x, target, outputs = make((2, 3)), make.of([0, 3], I64), (make(()), make(()))
    yield refused("target", x, make.index((3,), 3), None, MEAN, -100, *outputs)
    yield refused("weight", x, target, make((2,)), MEAN, -100, *outputs)
    yield refused("reduction", x, target, None, 3, -100, *outputs)
    yield faults("Index 3 in target is out of range [0, 3)", x, target, None, MEAN, -100, *outputs)


def bad_class_gradients(make):
    target = make.of([0, -1], I64)
    yield faults(
        "Index -1 in target", make(()), make((2, 3)), target, None, SUM, -100, make(()), make((2, 3))
    )


rows, images = class_scores((9, 5), (4,), (0, 3)), class_scores((2, 4, 3, 5))
op("aclnnNLLLoss", aten.nll_loss_forward, rows, accuracy=SUMS, bad=bad_classes)
op("aclnnNLLLossBackward", aten.nll_loss_backward, class_gradients(rows), bad=bad_class_gradients)
op("aclnnNLLLoss2d", aten.nll_loss2d_forward, images, accuracy=SUMS)
op("aclnnNLLLoss2dBackward", aten.nll_loss2d_backward, class_gradients(images))


def gradient_of(forward, place=0):
    """A backward operator's reference, by autograd. On the npu it reaches the client's own backward."""

    def backward(grad, *arguments):
        arguments = list(arguments)
        arguments[place] = arguments[place].detach().requires_grad_()
        return torch.autograd.grad(forward(*arguments), arguments[place], grad)[0]

    return backward


def with_gradient(forward_samples, reduction_at):
    def samples(make):
        for sample in forward_samples(make):
            shape = torch.broadcast_shapes(sample[0].shape, sample[1].shape)
            yield make(shape if sample[reduction_at] == NONE else ()), *sample

    return samples


def loss(name, forward, samples, reduction_at=2):
    op(name, forward, samples, accuracy=SUMS)
    return op(f"{name}Backward", gradient_of(forward), with_gradient(samples, reduction_at), accuracy=SUMS)


def pairs(make):
    for shape in SHAPES:
        for reduction in REDUCTIONS:
            yield make(shape), make(shape), reduction


def thresholds(make):
    yield from ((*pair, 0.5) for pair in pairs(make))
    yield make((9,)), make((9,)), MEAN, 0.0


loss("aclnnMseLoss", aten.mse_loss, pairs)
loss("aclnnL1Loss", aten.l1_loss, pairs)
loss("aclnnSmoothL1Loss", aten.smooth_l1_loss, thresholds)
loss("aclnnSoftMarginLoss", aten.soft_margin_loss, pairs)


def chances(make, shape):
    return make(shape, low=0.05, high=0.95)


def probabilities(make):
    for x, _, reduction in pairs(make):
        weight = None if reduction == SUM else make.positive(x.shape)
        yield chances(make, x.shape), chances(make, x.shape), weight, reduction
    yield make.of([0, 1]), make.of([0, 1]), None, NONE


def logits(make):
    for x, _, reduction in pairs(make):
        weight = None if reduction == SUM else make.positive(x.shape)
        positive = None if reduction == MEAN else make.positive(x.shape[-1:])
        yield x, chances(make, x.shape), weight, positive, reduction
    yield make.of([-200, 200, -200, 200]), make.of([0, 0, 1, 1]), None, None, NONE


loss("aclnnBinaryCrossEntropy", aten.binary_cross_entropy, probabilities, reduction_at=3)
loss("aclnnBinaryCrossEntropyWithLogits", aten.binary_cross_entropy_with_logits, logits, reduction_at=4)


def distributions(make):
    for x, target, reduction in pairs(make):
        yield x, chances(make, x.shape), reduction, False
        yield x, target, reduction, True


def kl_div(x, target, reduction, log_target):
    return aten.kl_div(x, target, reduction, log_target=log_target)


loss("aclnnKlDiv", kl_div, distributions).twin("aclnnKlDivTargetBackward", reference=gradient_of(kl_div, 1))
op("aclnnKlDiv", kl_div, lambda make: [(make((3,)), make.of([0, 0.5, 1]), NONE, False)])
