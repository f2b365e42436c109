"""Activation functions and their gradients."""

import torch

from harness.accuracy import EXACT, SUMS
from harness.dtypes import I32, REALS
from harness.entries import op, refused
from harness.samples import NONEMPTY_SHAPES, SHAPES, extended, unary, within

aten = torch.ops.aten


def gradients(make):
    """A gradient, and the input that it is for."""
    yield from ((make(shape), make(shape, low=-4, high=4)) for shape in SHAPES)
    yield make((7,)), make.of([0, 1, -1, 20, -20, 100, -100])


op("aclnnRelu", torch.relu, unary, REALS, accuracy=EXACT).in_place("aclnnInplaceRelu", torch.relu_)
op("aclnnThreshold", torch.threshold, extended(unary, 1, 7), REALS, accuracy=EXACT).in_place(
    "aclnnInplaceThreshold", torch.threshold_
)
op("aclnnThresholdBackward", aten.threshold_backward, extended(gradients, 0), accuracy=EXACT)

for name, function, extras in (
    ("LeakyRelu", "leaky_relu", (0.125,)),
    ("Elu", "elu", (1.5, 1.25, 0.75)),
    ("Celu", "celu", (0.5,)),
    ("Hardtanh", "hardtanh", (-0.5, 1.25)),
    ("Hardsigmoid", "hardsigmoid", ()),
    ("Hardswish", "hardswish", ()),
    ("Mish", "mish", ()),
):
    entry = op(f"aclnn{name}", getattr(aten, function), extended(unary, *extras))
    entry.in_place(f"aclnnInplace{name}", getattr(aten, f"{function}_"))

op("aclnnHardsigmoid", lambda x: (x >= 3).long(), unary, (I32,), client=aten.hardsigmoid)

for name, function, extras in (
    ("LeakyRelu", "leaky_relu", (0.125, False)),
    ("Hardtanh", "hardtanh", (-0.5, 1.25)),
    ("Hardshrink", "hardshrink", (1.0,)),
    ("Softshrink", "softshrink", (1.0,)),
    ("Mish", "mish", ()),
    ("Softplus", "softplus", (2.0, 5.0)),
    ("Sigmoid", "sigmoid", ()),
    ("Tanh", "tanh", ()),
):
    op(f"aclnn{name}Backward", getattr(aten, f"{function}_backward"), extended(gradients, *extras))


def elu_gradients(make):
    for is_result in (False, True):
        yield from ((gradient, 1.5, 1.25, 0.75, is_result, x) for gradient, x in gradients(make))


def with_buffers(make):
    yield from ((gradient, x, torch.zeros_like(x)) for gradient, x in gradients(make))


def with_corners(make):
    yield from gradients(make)
    yield make((2,)), make.of([-3, 3])


def older_hardswish_backward(gradient, x):
    return torch.where(x.abs() == 3, gradient * (x / 3 + 0.5), aten.hardswish_backward(gradient, x))


# PyTorch's own takes 1/6 as an fp32 constant, even in fp64.
op(
    "aclnnHardsigmoidBackward",
    lambda g, x: torch.where(x.abs() < 3, g / 6, 0),
    with_corners,
    client=aten.hardsigmoid_backward,
)
op(
    "aclnnHardswishBackward",
    older_hardswish_backward,
    with_corners,
    no_client="only checked for; V2 is called",
)
op("aclnnHardswishBackwardV2", aten.hardswish_backward, with_corners)
op("aclnnLogSigmoid", aten.log_sigmoid, unary, no_client="only checked for; LogSigmoidForward is called")
op("aclnnEluBackward", aten.elu_backward, elu_gradients)
op("aclnnSoftplus", aten.softplus, extended(unary, 2.0, 5.0))
op(
    "aclnnLogSigmoidForward",
    lambda x: (aten.log_sigmoid(x), x.new_zeros(0)),
    unary,
    client=aten.log_sigmoid,
)
op(
    "aclnnLogSigmoidBackward",
    lambda gradient, x, _buffer: gradient * torch.sigmoid(-x),
    with_buffers,
    client=aten.log_sigmoid_backward,
)
op("aclnnHardshrink", aten.hardshrink, extended(unary, 0.5), accuracy=EXACT)
op(
    "aclnnSoftshrink",
    aten.softshrink,
    extended(unary, 0.5),
    bad=lambda make: [refused("lambd", make((2,)), -0.5, make((2,)))],
)
op("aclnnAddRelu", lambda a, b, alpha: aten._add_relu(a, b, alpha=alpha), extended(gradients, 1.5)).in_place(
    "aclnnInplaceAddRelu", lambda a, b, alpha: aten._add_relu_(a, b, alpha=alpha)
)

NO_EPS = -1.0


def or_none(eps):
    return None if eps == NO_EPS else eps


for eps in (NO_EPS, 0.125):
    op("aclnnLogit", lambda x, eps: torch.logit(x, or_none(eps)), extended(within(0.01, 0.99), eps))
    op(
        "aclnnLogitGrad",
        lambda x, dy, eps: aten.logit_backward(dy, x, or_none(eps)),
        extended(lambda make: ((x, make(x.shape)) for x in within(-0.2, 1.2)(make)), eps),
    )


def sloped(make):
    for shape in NONEMPTY_SHAPES:
        yield make(shape), make((1,) * len(shape))
        if len(shape) > 1:
            yield make(shape), make((1, shape[1], *[1] * (len(shape) - 2)))


def prelu_backward(gradient, x, weight):
    slopes = weight.view(1, -1, *[1] * (x.dim() - 2)) if x.dim() > 1 else weight.view(())
    for_x, for_weight = aten._prelu_kernel_backward(gradient, x, slopes)
    return for_x, for_weight.sum_to_size(slopes.shape).flatten()


op(
    "aclnnPrelu",
    aten._prelu_kernel,
    sloped,
    bad=lambda make: [refused("weight", make((2, 3)), make((2,)), make((2, 3)))],
)
op(
    "aclnnPreluBackward",
    prelu_backward,
    lambda make: ((make(x.shape), x, weight.flatten()) for x, weight in sloped(make)),
    accuracy=SUMS,
)


op("aclnnSelu", torch.selu, unary, no_client="MindSpore calls it")
op(
    "aclnnSeluBackward",
    lambda gradient, result: aten.elu_backward(
        gradient, 1.6732632423543772, 1.0507009873554805, 1, True, result
    ),
    lambda make: ((make(shape), make(shape, low=-1.7, high=3)) for shape in SHAPES),
    no_client="MindSpore calls it",
)
