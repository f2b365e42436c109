"""Batch norm and group norm."""

import math

import torch

from harness.accuracy import SUMS
from harness.dtypes import F16, F32, F64, MODEL_FLOATS
from harness.entries import op, refused
from harness.library import NULL_PARAMETER

EPS = 1e-5
# Each has a number of channels that 2 divides.
IMAGES = [(5, 4), (3, 2, 5), (2, 6, 7, 7), (3, 4, 2, 2, 4), (9, 6, 23, 29), (2, 4, 4133)]
MASKS = [[True] * 3, [True, False, False], [False, True, True]]


def wide(dtype):
    return F64 if dtype == F64 else F32


def batches(make):
    dtype = wide(make.dtype)
    for training in (True, False):
        for shape in IMAGES:
            weight, bias, mean = (make(shape[1:2], dtype) for _ in range(3))
            yield make(shape), weight, bias, mean, make.positive(shape[1:2], dtype), training, 0.25, EPS
        yield make((3, 2, 9)), None, None, make((2,)), make.positive((2,)), training, 0.1, 0.5
    yield make((3, 2, 9)), make((2,)), None, None, None, True, 0.1, EPS


def batch_norm(x, weight, bias, mean, variance, training, momentum, eps):
    y, *saved = torch.native_batch_norm(x, weight, bias, mean, variance, training, momentum, eps)
    return mean, variance, y, *(saved if training else (mean.clone(), (variance + eps).rsqrt()))


def bad_batches(make):
    x, each, outputs = make((3, 2, 4)), make.positive((2,)), (make((3, 2, 4)), make((2,)), make((2,)))
    yield refused("weight", x, make((3,)), None, None, None, True, 0.1, EPS, *outputs)
    yield refused("runningVar", x, None, None, each, make((1,)), True, 0.1, EPS, *outputs)
    yield refused("rank", each, None, None, None, None, True, 0.1, EPS, make((2,)), None, None)
    yield refused("runningMean", x, None, None, None, each, False, 0.1, EPS, *outputs, status=NULL_PARAMETER)


op(
    "aclnnBatchNorm",
    batch_norm,
    batches,
    out=lambda x, *_: (None, wide(x.dtype), wide(x.dtype)),
    accuracy=SUMS,
    bad=bad_batches,
    client=torch.native_batch_norm,
)


def batch_gradients(make):
    for number, (x, weight, _, mean, variance, training, _, eps) in enumerate(batches(make)):
        saved = torch.native_batch_norm(x.double(), None, None, None, None, True, 0, eps)[1:]
        saved = [each.to(wide(x.dtype)) if training else None for each in saved]
        for mask in MASKS if number == 2 else MASKS[:1]:
            yield make(x.shape), x, weight, mean, variance, *saved, training, eps, mask


def bad_batch_gradients(make):
    x, each, outputs = make((3, 2, 4)), make((2,)), (make((3, 2, 4)), make((2,)), make((2,)))
    yield refused("gradOut", make((3, 2)), x, None, None, None, each, each, True, EPS, MASKS[0], *outputs)
    arguments = (x, x, None, each, each, None, each, True, EPS, MASKS[0], *outputs)
    yield refused("saveMean", *arguments, status=NULL_PARAMETER)


op(
    "aclnnBatchNormBackward",
    torch.ops.aten.native_batch_norm_backward,
    batch_gradients,
    out=lambda x, *_: (None, wide(x.dtype), wide(x.dtype)),
    accuracy=SUMS,
    bad=bad_batch_gradients,
)


def groupings(make):
    for shape, groups in [*((shape, 2) for shape in IMAGES), ((2, 3, 9), 1), ((2, 3, 9), 3), ((0, 4, 5), 2)]:
        yield make(shape), make(shape[1:2]), make(shape[1:2]), *shape[:2], math.prod(shape[2:]), groups, 0.01
    yield make((2, 4, 9)), None, None, 2, 4, 9, 2, EPS


def bad_groupings(make):
    x, outputs = make((2, 4, 3)), (make((2, 4, 3)), make((2, 2)), make((2, 2)))
    yield refused("group", x, None, None, 2, 4, 3, 3, EPS, *outputs)
    yield refused("group", x, None, None, 2, 4, 3, 0, EPS, *outputs)
    yield refused("HxW", x, None, None, 2, 4, 5, 2, EPS, *outputs)
    yield refused("gamma", x, make((2,)), None, 2, 4, 3, 2, EPS, *outputs)


op("aclnnGroupNorm", torch.native_group_norm, groupings, accuracy=SUMS, bad=bad_groupings)


def group_gradients(make):
    for number, (x, gamma, _, *sizes, eps) in enumerate(groupings(make)):
        mean, rstd = (
            each.to(x.dtype) for each in torch.native_group_norm(x.double(), None, None, *sizes, eps)[1:]
        )
        for mask in MASKS[1:2] if gamma is None else MASKS if number == 2 else MASKS[:1]:
            yield make(x.shape), x, mean, rstd, gamma, *sizes, mask


op("aclnnGroupNormBackward", torch.ops.aten.native_group_norm_backward, group_gradients, accuracy=SUMS)


def activated(x, gamma, beta, groups, eps, scale=1):
    y, mean, rstd = torch.native_group_norm(x, gamma, beta, *x.shape[:2], math.prod(x.shape[2:]), groups, eps)
    return y if scale is None else y * torch.sigmoid(scale * y), mean, rstd


def activations(make):
    for shape in IMAGES[:3]:
        yield make(shape), make(shape[1:2]), make(shape[1:2]), 2


def silus(make):
    yield from ((*sample, 0.125) for sample in activations(make))
    yield make((2, 3, 9)), None, None, 3, EPS


def bad_silus(make):
    x, outputs = make((2, 4, 3)), (make((2, 4, 3)), make((2, 2)), make((2, 2)))
    yield refused("group", x, None, None, 3, EPS, *outputs)
    yield refused("eps", x, None, None, 2, 0.0, *outputs)
    yield refused("gamma", x, make((4,), F16), None, 2, EPS, *outputs)


FUSED = {"dtypes": MODEL_FLOATS, "accuracy": SUMS}
op("aclnnGroupNormSilu", activated, silus, bad=bad_silus, client="npu_group_norm_silu", **FUSED)


def swishes(make):
    yield from ((*sample, "NCHW", 0.125, True, 1.5) for sample in activations(make))
    yield *next(activations(make)), None, EPS, False, 1.0


op(
    "aclnnGroupNormSwish",
    lambda x, gamma, beta, groups, _, eps, swish, scale: activated(
        x, gamma, beta, groups, eps, scale if swish else None
    ),
    swishes,
    client=lambda x, gamma, beta, groups, _, eps, __, scale: torch.ops.npu.npu_group_norm_swish(
        x, groups, gamma, beta, eps, scale
    ),
    client_when=lambda *arguments: arguments[6],
    **FUSED,
)


def swish_gradients(make):
    for (x, gamma, beta, groups), mask in zip(
        activations(make), ([False, True], [True, False], [True, True]), strict=True
    ):
        saved = (each.to(x.dtype) for each in activated(x.double(), None, None, groups, 0.125)[1:])
        yield make(x.shape), *saved, x, gamma, beta, groups, "NCHW", 1.5, *mask


def swish_backward(dy, mean, rstd, x, gamma, beta, groups, _, scale, *mask):
    units = (x.view(len(x), groups, -1) - mean[..., None]) * rstd[..., None]
    y = units.view(*x.shape[:2], -1) * gamma[:, None] + beta[:, None]
    flow = torch.ops.aten.silu_backward(dy, scale * y.view(x.shape))
    sizes = *x.shape[:2], y.shape[2], groups
    return torch.ops.aten.native_group_norm_backward(flow, x, mean, rstd, gamma, *sizes, [True, *mask])


def swish_backward_on_npu(dy, mean, rstd, x, gamma, beta, groups, _, scale, *mask):
    return torch.ops.npu.npu_group_norm_swish_grad(
        dy, x, groups, gamma, beta, mean, rstd, [True, *mask], scale
    )


def bad_swish_gradients(make):
    x, row, one = make((1, 4001)), make((4001,)), make((1, 1))
    yield refused(
        "at most 4000", x, one, one, x, row, row, 1, "NCHW", 1.0, False, False, make((1, 4001)), None, None
    )


op(
    "aclnnGroupNormSwishGrad",
    swish_backward,
    swish_gradients,
    bad=bad_swish_gradients,
    client=swish_backward_on_npu,
    **FUSED,
)
