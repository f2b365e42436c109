"""By-name pointwise operators, reductions and joins, which torch_npu takes under JIT."""

import torch

from harness.accuracy import EXACT, SUMS
from harness.dtypes import BOOL, F16, F32, FLOATS, I32, I64, REALS
from harness.entries import op, refused
from harness.formats import NCHW, NHWC
from harness.samples import BROADCASTS, SHAPES, binary, unary, within
from harness.tensors import labelled


def several(*arguments, **_):
    """The client works out empty results, and some of one element, by other routes."""
    return all(each.numel() > 1 for each in arguments if isinstance(each, torch.Tensor))


def named(name, reference, samples, dtypes=FLOATS, **fields):
    op(name, reference, samples, dtypes, **{"client_mode": "jit", "client_when": several, **fields})


def divisions(make):
    yield from ((make(left), make.nonzero(right)) for left, right in [*BROADCASTS, ((3, 5), (3, 5))])


def scaled_sums(make):
    yield from ((make(shape), make(shape), make.of(3)) for shape in SHAPES)


named("Sub", torch.sub, binary, REALS)
named("Mul", torch.mul, binary, REALS)
named("RealDiv", torch.div, divisions)
named(
    "AxpyV2",
    lambda a, b, alpha: a.add(b, alpha=alpha.item()),
    scaled_sums,
    client_when=lambda a, *_: several(a),
)
named("Abs", torch.abs, unary, REALS)
named("Neg", torch.neg, unary, REALS)
named("Ceil", torch.ceil, unary)
named("Sqrt", torch.sqrt, within(0, 9))
named("Rsqrt", torch.rsqrt, within(0.1, 9))
named("Sin", torch.sin, unary)
named("Cos", torch.cos, unary)
named("Square", torch.square, unary)
named("Equal", torch.eq, binary, REALS)
named("NotEqual", torch.ne, binary, REALS)
named("Less", torch.lt, binary, REALS)
named("Greater", torch.gt, binary, REALS)
named("LessEqual", torch.le, binary, REALS)
named("GreaterEqual", torch.ge, binary, REALS)
named("IsFinite", torch.isfinite, unary)
named("LogicalAnd", torch.logical_and, binary, (BOOL,))
named(
    "Select",
    torch.where,
    lambda make: ((make.mask(shape), make(shape), make(shape)) for shape in SHAPES),
    REALS,
)
named("ClipByValueV2", torch.clamp, lambda make: [(make((3, 5)), make((3, 5)), make.positive((3, 5)))], REALS)
named("Relu", torch.relu, unary, REALS)
named(
    "ReluGrad",
    lambda grad, x: torch.ops.aten.threshold_backward(grad, x, 0),
    lambda make: ((make(shape), make(shape)) for shape in SHAPES),
)


def reductions(make):
    for axes in ([0], [-1], [0, 2], [0, 1, 2]):
        yield make((3, 4, 5)), axes, {"keep_dims": len(axes) == 2}


def reduction(name, function, dtypes, **fields):
    named(
        name,
        lambda x, axes, keep_dims: function(x, dim=axes, keepdim=keep_dims),
        reductions,
        dtypes,
        **fields,
    )


reduction("ReduceSum", torch.sum, FLOATS, accuracy=SUMS)
reduction("ReduceMean", torch.mean, FLOATS, accuracy=SUMS)
reduction("ReduceMax", torch.amax, REALS, accuracy=EXACT)
reduction("ReduceMin", torch.amin, REALS, accuracy=EXACT)


def truths(make):
    for axis in (0, 2):
        yield make.mask((3, 4, 2)), [axis], {"keep_dims": axis == 0}


named("ReduceAll", lambda x, axes, keep_dims: x.all(*axes, keep_dims), truths, (BOOL,))
named("ReduceAny", lambda x, axes, keep_dims: x.any(*axes, keep_dims), truths, (BOOL,))
named(
    "NonZero",
    lambda x, transpose: x.nonzero().T if transpose else x.nonzero(),
    lambda make: ((make((3, 4)) * make.mask((3, 4)), {"transpose": each}) for each in (False, True)),
    (F32, I32),
    out=I64,
    largest=lambda x, transpose: [(x.dim(), x.numel()) if transpose else (x.numel(), x.dim())],
)


def concatenations(make):
    yield make((2, 3)), make((4, 3)), {"concat_dim": 0, "N": 2}
    yield make((2, 3)), make((2, 1)), make((2, 5)), {"concat_dim": -1, "N": 3}


def stacks(make):
    yield from ((make((2, 3)), make((2, 3)), {"axis": axis, "N": 2}) for axis in (0, 1, -1))


def bad_concatenations(make):
    yield refused("entries", make((2,)), make((2,)), {"concat_dim": 0, "N": 3}, outputs=[make((4,))])


def expansions(make):
    yield make((3, 1)), [2, 3, 4]
    yield make((5,)), [2, 5]


def selections(make):
    yield from ((make(shape), make.mask(shape)) for shape in SHAPES)


def moving(name, reference, samples, **fields):
    named(name, reference, samples, REALS, accuracy=EXACT, **fields)


moving(
    "ConcatD", lambda *x, concat_dim, **_: torch.cat(x, concat_dim), concatenations, bad=bad_concatenations
)
moving("Pack", lambda *x, axis, **_: torch.stack(x, axis), stacks)
moving("BroadcastTo", torch.broadcast_to, expansions, client="npu_broadcast")
moving("MaskedSelect", torch.masked_select, selections, largest=lambda x, _: [(x.numel(),)])


def bad_conversions(make):
    formats = {"src_format": "ND", "dst_format": "FRACTAL_NZ"}
    yield refused("dst_format", make((2, 3)), formats, outputs=[make((2, 3))])


# tests/chips/test_formats.py has the private formats.
moving(
    "TransData",
    lambda x, **_: labelled(x.permute(0, 2, 3, 1), NHWC),
    lambda make: [(labelled(make((2, 3, 4, 5)), NCHW), {"src_format": "NCHW", "dst_format": "NHWC"})],
    bad=bad_conversions,
    no_client="torch_npu converts formats with Identity",
)


def terms(make):
    yield make((3, 4)), make((3, 4)), make((3, 4)), {"N": 3}
    yield make(()), make(()), {"N": 2}
    yield make((0, 2)), {}


op("AddN", lambda *x, **_: sum(x), terms, (F32, F16, I32), no_client="MindSpore calls it")
op(
    "Assign",
    lambda ref, value: value,
    lambda make: ((make(shape), make(shape)) for shape in ((), (3, 4), (0, 2))),
    (F32, F16, I32),
    accuracy=EXACT,
    updates=(0,),
    no_client="MindSpore calls it",
)
