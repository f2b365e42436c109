"""Layer norm of a residual sum."""

import torch
from torch.nn import functional

from harness.accuracy import SUMS
from harness.dtypes import F16, F32, MODEL_FLOATS
from harness.entries import op, refused
from harness.library import NOT_BUILT
from operators.table.norm.layer_norm import statistics

npu = torch.ops.npu
EPS = 0.125
SHAPES = [(3, 5), (2, 3, 67), (0, 4)]
SHARED = {"dtypes": MODEL_FLOATS, "accuracy": SUMS}


def normalized(total, gamma, beta, eps):
    mean, _, rstd = statistics(total, gamma.dim(), eps)
    return functional.layer_norm(total, gamma.shape, gamma, beta, eps), mean, rstd


def operands(make):
    for shape in SHAPES:
        yield make(shape), make(shape), make(shape[-1:]), make(shape[-1:])


def sums(make):
    yield from ((*each, None, EPS, True) for each in operands(make))
    yield *next(operands(make)), None, EPS, False
    yield make((3, 5), F16), make((3, 5), F32), make((5,), F32), make((5,), F32), None, EPS, True


def bad_sums(make):
    x, row = make((2, 3)), make((3,))
    outputs = make((2, 3)), make((2, 1)), make((2, 1)), make((2, 3))
    yield refused("x2", x, row, row, row, None, EPS, True, *outputs)
    yield refused("beta", x, x, row, make((2,)), None, EPS, True, *outputs)
    yield refused("biasOptional", x, x, row, row, row, EPS, True, *outputs, status=NOT_BUILT)


op(
    "aclnnAddLayerNorm",
    lambda x1, x2, gamma, beta, _, eps, keep: (
        *normalized(x1 + x2, gamma, beta, eps),
        x1 + x2 if keep else None,
    ),
    sums,
    out=lambda _, x2, *__: (x2.dtype, F32, F32, x2.dtype),
    bad=bad_sums,
    client=lambda x1, x2, gamma, beta, _, *rest: npu.npu_add_layer_norm(x1, x2, gamma, beta, *rest),
    **SHARED,
)


def deep_norm(x, gx, beta, gamma, alpha, eps):
    y, mean, rstd = normalized(alpha * x + gx, gamma, beta, eps)
    return mean, rstd, y


op(
    "aclnnDeepNorm",
    deep_norm,
    lambda make: ((*each, 0.75, EPS) for each in operands(make)),
    out=(F32, F32, None),
    client="npu_deep_norm",
    **SHARED,
)


def saved(x, other, alpha):
    mean, _, rstd = statistics(alpha * x.double() + other.double(), 1, EPS)
    return mean.float(), rstd.float()


def gradients(dy, x, other, gamma, alpha):
    """Of x, the other term, beta and gamma."""

    def forward(x, other, beta, gamma):
        return normalized(alpha * x + other, gamma, beta, EPS)[0]

    return torch.func.vjp(forward, x, other, torch.zeros_like(gamma), gamma)[1](dy)


def sum_gradients(make):
    for number, (x1, x2, gamma, _) in enumerate(operands(make)):
        yield make(x1.shape), x1, x2, *saved(x1, x2, 1)[::-1], gamma, make(x1.shape) if number else None


def sum_backward(dy, x1, x2, _rstd, _mean, gamma, dsum):
    dx, _, dbeta, dgamma = gradients(dy, x1, x2, gamma, 1)
    return dx if dsum is None else dx + dsum, dgamma, dbeta


op(
    "aclnnAddLayerNormGrad",
    sum_backward,
    sum_gradients,
    out=(None, F32, F32),
    client=lambda *arguments: npu.npu_add_layer_norm_backward(*arguments)[1:],
    **SHARED,
)
op(
    "aclnnDeepNormGrad",
    lambda dy, x, gx, gamma, _mean, _rstd, alpha: gradients(dy, x, gx, gamma, alpha),
    lambda make: (
        (make(x.shape), x, gx, gamma, *saved(x, gx, 0.75), 0.75) for x, gx, gamma, _ in operands(make)
    ),
    out=(None, None, F32, F32),
    client="npu_deep_norm_backward",
    **SHARED,
)
