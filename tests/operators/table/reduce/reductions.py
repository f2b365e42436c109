"""Reductions, and running sums and products."""

import math

import torch

from harness.accuracy import EXACT, SUMS
from harness.dtypes import BOOL, C64, EVERY, F16, F32, F64, FLOATS, I32, I64, REALS, category
from harness.entries import AS_TORCH, op, refused
from harness.samples import LARGE, NONEMPTY_SHAPES, SHAPES, extended

ORDERED = (*REALS, BOOL)
INEXACT = (*FLOATS, C64)
# Inner, outer, middle and split axes, in runs both longer and shorter than a vector.
AXES = [
    ((3, 5), [1]),
    ((5, 37), [-1]),
    ((19, 21), [0]),
    ((3, 4, 5), [1]),
    ((3, 4, 2, 19), [0, 2, 3]),
    ((4, 3, 2, 9), [2, 0]),
    ((2, 1, 3), [1]),
    ((2, 3, 4), []),
    ((), [0]),
    ((0, 3), [1]),
]
LARGE_AXES = [(LARGE, [0]), (LARGE, [1]), (LARGE, []), ((23, 3, 1031), [0, 2]), ((61, 1100), [0])]
EMPTY_AXES = [((2, 0, 3), [1]), ((0,), [])]


def over_axes(cases, **limits):
    def samples(make):
        for number, (shape, axes) in enumerate(cases):
            yield make(shape, **limits), axes, number % 2 == 1

    return samples


def along_one_axis(samples):
    return lambda make: ((x, axes[0], keep) for x, axes, keep in samples(make) if len(axes) == 1)


def selections(make):
    yield from over_axes(AXES + LARGE_AXES)(make)
    edges = make.special()
    yield torch.stack([edges, edges.flip(0), edges.roll(3)]), [1], False
    yield torch.stack([edges, edges.flip(0), edges.roll(3)]), [0], False


def sums(make):
    yield from selections(make)
    yield from over_axes(EMPTY_AXES)(make)


def total_dtype(make):
    return make.dtype if category(make.dtype) >= 2 else I64


def last_argument(*arguments):
    return arguments[-1]


def typed_sums(make):
    yield from extended(sums, total_dtype)(make)
    if category(make.dtype) < 3:
        yield from ((make((3, 20), low=0, high=9), [1], False, dtype) for dtype in (F32, F64, I32))


def with_dtype(function):
    """The reference stays wide unless the dtype is an integer one. The client gets the dtype itself."""

    def reference(x, *arguments):
        *rest, dtype = arguments
        wide = {2: F64, 3: torch.complex128}.get(category(dtype), dtype)
        return function(x, *rest, dtype=dtype if x.device.type == "npu" else wide)

    return reference


def bad_sums(make):
    yield refused("dims[0]", make((2, 3)), [2], False, make.dtype, make((2,)))
    yield refused("repeats", make((2, 3)), [1, -1], False, make.dtype, make((2,)))
    yield refused("out", make((2, 3)), [1], True, make.dtype, make((2,)))
    yield refused("dtype", make((2, 3)), [1], False, F16, make((2,)))


total = op(
    "aclnnReduceSum", with_dtype(torch.sum), typed_sums, EVERY, out=last_argument, accuracy=SUMS, bad=bad_sums
)
total.twin("aclnnReduceNansum", reference=with_dtype(torch.nansum), dtypes=ORDERED)
total.twin(
    "aclnnMean",
    reference=with_dtype(torch.mean),
    dtypes=INEXACT,
    when=lambda *arguments: category(arguments[-1]) >= 2,
)

factors = over_axes(AXES + EMPTY_AXES, low=0.5, high=2)
total.twin(
    "aclnnProdDim", reference=with_dtype(torch.prod), samples=extended(along_one_axis(factors), total_dtype)
)
total.twin(
    "aclnnProd",
    reference=with_dtype(torch.prod),
    samples=lambda make: ((make(s, low=0.5, high=1.5), total_dtype(make)) for s in SHAPES if s != LARGE),
)


def truths(make):
    """Mostly true, then mostly false, so that both answers occur."""
    for x, axes, keep in sums(make):
        rare = make(x.shape, F32, 0, 1) < 0.1
        yield from ((torch.where(mask, x, torch.zeros_like(x)), axes, keep) for mask in (rare, ~rare))


def logical(function):
    def reference(x, axes, keep):
        return function(x, axes[0], keep) if len(axes) == 1 else function(x, axes or None, keep)

    return reference


for name, function in [("aclnnAll", torch.all), ("aclnnAny", torch.any)]:
    op(name, logical(function), truths, (BOOL, *REALS, C64), out=AS_TORCH, accuracy=EXACT)


def wholes(make):
    yield from (make(shape) for shape in NONEMPTY_SHAPES)
    yield make.special()


def bad_extremes(make):
    yield refused("empty", make((2, 0)), [1], False, make((2,)))
    yield refused("self", make((2, 3), C64), [1], False, make((2,), C64))
    yield refused("out", make((2, 3)), [1], False, make((2,), I32))


def bad_searches(make):
    yield refused("empty", make((2, 0)), 1, False, make((2,), I64))
    yield refused("dim", make((2, 3)), -3, False, make((2,), I64))
    yield refused("out", make((2, 3)), 1, False, make((2,), F32))


def both(x, axes, keep):
    return x.amin(axes, keep), x.amax(axes, keep)


extreme = op("aclnnAmax", torch.amax, selections, ORDERED, accuracy=EXACT, bad=bad_extremes)
extreme.twin("aclnnAmin", reference=torch.amin)
extreme.twin("aclnnMax", reference=torch.max, samples=wholes)
extreme.twin("aclnnMin", reference=torch.min, samples=wholes)
extreme.twin("aclnnAminmaxAll", reference=lambda x: both(x, [], False), samples=wholes, client=torch._aminmax)
extreme.twin(
    "aclnnAminmax",
    reference=both,
    client=lambda x, axes, keep: torch.aminmax(x, dim=axes[0] if axes else None, keepdim=keep),
    client_when=lambda _, axes, __: len(axes) <= 1,
)
extreme.twin("aclnnAminmaxDim", reference=both, samples=along_one_axis(selections), client=torch._aminmax)

search = extreme.twin("aclnnMaxDim", reference=torch.max, samples=along_one_axis(selections), out=AS_TORCH)
search.twin("aclnnMinDim", reference=torch.min)
search.twin("aclnnArgMax", reference=torch.argmax, dtypes=REALS, bad=bad_searches)
search.twin("aclnnArgMin", reference=torch.argmin, dtypes=REALS, out=I32)


def spreads(make):
    for number, (x, axes, keep) in enumerate(over_axes(AXES + LARGE_AXES[:1] + EMPTY_AXES)(make)):
        yield x, axes, number % 3, keep
    yield make((3, 40)) + 100, [1], 1, False


def corrected(function):
    return lambda x, axes, correction, keep: function(x, axes or None, correction=correction, keepdim=keep)


spread = op(
    "aclnnVarCorrection",
    corrected(torch.var),
    spreads,
    INEXACT,
    accuracy=SUMS,
    client_when=lambda x, *_: not x.is_complex(),  # the client gives these a complex dtype
)
spread.twin("aclnnStd", reference=corrected(torch.std))
spread.twin("aclnnVarMean", reference=corrected(torch.var_mean))
spread.twin("aclnnStdMeanCorrection", reference=corrected(torch.std_mean))


def norms(make):
    yield from ((x, 2, axes, keep) for x, axes, keep in sums(make))
    for order in (0, 1, 3, 0.5, -1, math.inf, -math.inf):
        yield from ((make((9, 21)), order, [axis], False) for axis in (0, 1))


def bad_norms(make):
    yield refused("self", make((2, 3), I32), 2, [1], False, make((2,)))
    yield refused("empty", make((2, 0)), -1, [1], False, make((2,)))
    yield refused("pScalar", make((2, 3)), 2j, [1], False, make((2,)))


def vector_norm(x, order, axes, keep, *_):
    return torch.linalg.vector_norm(x, order, axes or None, keep)


spread.twin("aclnnNorm", reference=vector_norm, samples=norms, bad=bad_norms, client=torch.ops.aten.norm)
spread.twin("aclnnLinalgVectorNorm", reference=vector_norm, samples=extended(norms, lambda make: make.dtype))


def log_sum_exp(x, axes, keep):
    return torch.logsumexp(x, axes or list(range(x.dim())), keep)


def exponents(make):
    yield from sums(make)
    if make.dtype.is_floating_point:
        yield make.of([[-math.inf, -math.inf], [math.inf, 0], [1e4, 1e4]]), [1], False


op("aclnnLogSumExp", log_sum_exp, exponents, REALS, accuracy=SUMS)


def lines(samples):
    return lambda make: ((x, axis, total_dtype(make)) for x, axis, _ in along_one_axis(samples)(make))


total.twin("aclnnCumsum", reference=with_dtype(torch.cumsum), samples=lines(sums))
total.twin("aclnnCumprod", reference=with_dtype(torch.cumprod), samples=lines(factors))

for name in ("cummax", "cummin"):
    op(
        f"aclnn{name.title()}",
        getattr(torch, name),
        lambda make: ((x, axis) for x, axis, _ in along_one_axis(selections)(make)),
        ORDERED,
        out=(None, I64),
        accuracy=EXACT,
    )


def slices(make):
    for shape, dim in [((3, 5), 0), ((3, 4, 5), -2), ((2, 0), 1), (LARGE, 1)]:
        yield from (
            (make(shape), order, dim, 2.0)
            for order in (1.0, 2.0, 2.5, math.inf)
            if 0 not in shape or order < 3
        )


op(
    "aclnnRenorm",
    torch.renorm,
    slices,
    accuracy=SUMS,
    bad=lambda make: [refused("maxNorm", make((2, 2)), 2.0, 0, -1.0, make((2, 2)))],
).in_place("aclnnInplaceRenorm", torch.Tensor.renorm_)
op(
    "aclnnRenorm",
    lambda x, *_: (
        x * (2 / x.count_nonzero(1)[:, None].double().add(1e-7)).where(x.count_nonzero(1)[:, None] > 2, 1)
    ),
    lambda make: [(make((6, 4)).round(), 0, 0, 2.0)],
    client=torch.renorm,
)
