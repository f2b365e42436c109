"""PyTorch's CPU back end has none of these, so each is checked against the formula that defines it."""

import torch

from harness.accuracy import SUMS
from harness.dtypes import F32, F64, I32
from harness.entries import op, refused

EPS = 2**-10
SHAPES = [(5, 3), (2, 3, 4), (3, 3, 5, 7), (9, 3, 23, 29)]


def wide(dtype):
    return F64 if dtype == F64 else F32


def statistics(make, count):
    """Of three channels. The second is positive."""
    dtype = wide(make.dtype)
    return [make((3,), dtype, low=0.5, high=2) if index == 1 else make((3,), dtype) for index in range(count)]


def in_wide_dtype(x, *_):
    return wide(x.dtype)


def by_channel(x):
    return x.transpose(0, 1).flatten(1)


def spread(statistic, x):
    return statistic.reshape(-1, *[1] * (x.dim() - 2))


op(
    "aclnnBatchNormStats",
    lambda x, eps: torch.native_batch_norm(x, None, None, None, None, True, 0, eps)[1:],
    lambda make: ((make(shape), EPS) for shape in SHAPES),
    out=in_wide_dtype,
    accuracy=SUMS,
    client=torch.batch_norm_stats,
)
op(
    "aclnnBatchNormReduce",
    lambda x: (by_channel(x).sum(1), by_channel(x).square().sum(1)),
    lambda make: (make(shape) for shape in SHAPES),
    out=in_wide_dtype,
    accuracy=SUMS,
    client=lambda x: torch.ops.npu.batch_norm_reduce(x, EPS),
)


def normalizations(make):
    for index, shape in enumerate(SHAPES):
        mean, invstd, weight, bias = statistics(make, 4)
        yield make(shape), None if index == 1 else weight, None if index == 2 else bias, mean, invstd, EPS


def bad_normalizations(make):
    yield refused("invstd", make((2, 3)), None, None, make((3,)), make((2,)), EPS, make((2, 3)))


op(
    "aclnnBatchNormElemt",
    lambda x, weight, bias, mean, invstd, _: torch.native_batch_norm(
        x, weight, bias, mean, invstd**-2, False, 0, 0
    )[0],
    normalizations,
    bad=bad_normalizations,
    client=torch.batch_norm_elemt,
)


def reductions(make):
    for index, shape in enumerate(SHAPES):
        yield make(shape), make(shape), *statistics(make, 3), index != 0, index != 1, index != 1


def reduced_gradients(dy, x, mean, invstd, _weight, *wanted):
    total, centered = by_channel(dy).sum(1), by_channel(dy * (x - spread(mean, x))).sum(1)
    results = zip((total, centered, centered * invstd, total), (wanted[0], *wanted), strict=True)
    return tuple(result if is_wanted else None for result, is_wanted in results)


def input_gradient(dy, x, mean, invstd, weight, total, centered, counts):
    tilt = (x - spread(mean, x)) * spread(centered * invstd**2, x)
    return (dy - (spread(total, x) + tilt) / counts.sum()) * spread(invstd * weight, x)


op(
    "aclnnBatchNormReduceBackward",
    reduced_gradients,
    reductions,
    out=in_wide_dtype,
    accuracy=SUMS,
    client=torch.batch_norm_backward_reduce,
)
op(
    "aclnnBatchNormElemtBackward",
    input_gradient,
    lambda make: (
        (make(shape), make(shape), *statistics(make, 5), make.of([7, 30], I32)) for shape in SHAPES
    ),
    client=torch.batch_norm_backward_elemt,
)


def shards(make):
    for counts, running in (([4, 5, 2], statistics(make, 2)), ([3, 0, 9], [None, None])):
        own = make((3, 3), wide(make.dtype)), make((3, 3), wide(make.dtype), low=0.5, high=2)
        yield make((2, 3)), *own, *running, 0.25, EPS, make.of(counts, wide(make.dtype))


def blend(running, current, momentum):
    return None if running is None else running.lerp(current, momentum)


def gathered(_x, means, invstds, running_mean, running_var, momentum, eps, counts):
    total = counts.sum()
    mean = counts @ means / total
    variance = counts @ (invstds**-2 - eps + means**2) / total - mean**2
    running = (
        blend(running_mean, mean, momentum),
        blend(running_var, variance * total / (total - 1), momentum),
    )
    return *running, mean, (variance + eps).rsqrt()


op(
    "aclnnBatchNormGatherStatsWithCounts",
    gathered,
    shards,
    out=in_wide_dtype,
    accuracy=SUMS,
    client=torch.batch_norm_gather_stats_with_counts,
)


def shard_sums(make):
    yield make((2, 3)), make((2, 3), low=9, high=20), make.of([4, 6], I32), make((3,)), make((3,)), 0.25, EPS


def gathered_sums(sums, squares, counts, running_mean, running_var, momentum, eps):
    mean = sums.sum(0) / counts.sum()
    variance = squares.sum(0) / counts.sum() - mean**2
    return (
        blend(running_mean, mean, momentum),
        blend(running_var, variance, momentum),
        mean,
        (variance + eps).rsqrt(),
    )


op(
    "aclnnSyncBatchNormGatherStats",
    gathered_sums,
    shard_sums,
    accuracy=SUMS,
    client=lambda sums, squares, counts, *rest: torch.ops.npu.batch_norm_gather_stats_update(
        sums, sums, squares, *rest, counts
    ),
)
