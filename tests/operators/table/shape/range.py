"""Ranges, and matrices that depend on the diagonal."""

import math
import warnings

import torch

from harness.accuracy import EXACT, SUMS
from harness.dtypes import COMPLEX, EVERY, F32, FLOATS, I32, I64, category, widest
from harness.entries import op, refused
from harness.samples import LARGE


def made_by(function):
    """The reference and the client's route for a function that makes a tensor from numbers."""

    def call(*numbers, **options):
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch.range is deprecated
            return function(*numbers, **options)

    return {
        "reference": lambda *numbers, dtype: call(*numbers, dtype=widest(dtype)),
        "client": lambda *numbers, dtype: call(*numbers, dtype=dtype, device="npu"),
    }


def ranges(make):
    typed = {"dtype": make.dtype}
    yield from (
        (*bounds, typed) for bounds in [(0, 7, 1), (3, 20, 4), (5, -6, -3), (2, 2, 1), (0, 30_000, 1)]
    )
    if category(make.dtype) == 2:
        yield from ((*bounds, typed) for bounds in [(0.5, 4, 0.25), (1.0, -2.0, -0.375)])
    if make.dtype == I64:
        yield 2**40 + 1, 2**40 + 9, 2, typed


def bad_ranges(make):
    yield refused("step", 0, 3, 0, make((3,)))
    yield refused("step", 0, 3, -1, make((3,)))
    yield refused("end", 0, math.inf, 1, make((3,)))
    yield refused("out", 0, 3, 1, make((9,)))


for name, function in [("aclnnArange", torch.arange), ("aclnnRange", torch.range)]:
    op(name, samples=ranges, dtypes=(*FLOATS, I64, I32), accuracy=EXACT, bad=bad_ranges, **made_by(function))


def spaces(make):
    yield from ((-2, 10, steps, {"dtype": make.dtype}) for steps in (0, 1, 2, 4, 13))
    if category(make.dtype) >= 2:
        yield 0.1, -7.3, 50, {"dtype": make.dtype}
    if make.dtype.is_complex:
        yield 1j, 2 - 3j, 5, {"dtype": make.dtype}


op("aclnnLinspace", samples=spaces, dtypes=(*FLOATS, I32, *COMPLEX), **made_by(torch.linspace))


def eyes(make):
    yield from ((*shape, {"dtype": make.dtype}) for shape in [(3, 3), (2, 5), (19, 4), (1, 1), (0, 2), LARGE])


op("aclnnEye", samples=eyes, dtypes=EVERY, accuracy=EXACT, **made_by(torch.eye))


def triangles(make):
    yield from ((make((4, 6)), diagonal) for diagonal in (0, 1, -2, 9, -(2**62)))
    yield from ((make(shape), 1) for shape in [(2, 3, 19, 5), (1, 1), (2, 0, 3), (0, 2, 2), LARGE])
    if make.dtype == F32:
        yield make.special().expand(3, -1).clone(), 1


def bad_triangles(make):
    yield refused("self", make((3,)), 0, make((3,)))


for name in ("Tril", "Triu"):
    entry = op(
        f"aclnn{name}", getattr(torch, name.lower()), triangles, EVERY, accuracy=EXACT, bad=bad_triangles
    )
    entry.in_place(f"aclnnInplace{name}", getattr(torch.Tensor, f"{name.lower()}_"))


def exponents(make):
    for steps in (0, 1, 4, 13):
        yield from ((0, 3, steps, base, {"dtype": make.dtype}) for base in (10.0, 1.5))


op("aclnnLogSpace", samples=exponents, dtypes=(*FLOATS, I64), **made_by(torch.logspace))

MATRICES = [(3, 3), (2, 5), (4, 3), (19, 4), (1, 1), (0, 2), (3, 0), LARGE]
op(
    "aclnnDiag",
    torch.diag,
    lambda make: ((make(shape), k) for shape in [(4,), (0,), (2, 5), (4, 3), (3, 0)] for k in (0, 2, -1, -7)),
    (*FLOATS, I64),
    accuracy=EXACT,
    no_client="MindSpore calls it",
)
op("aclnnTrace", torch.trace, lambda make: map(make, MATRICES), (*FLOATS, I64), accuracy=SUMS)


def diagonals(make):
    for shape in [*MATRICES, (3, 3, 3)]:
        yield from (
            (make(shape), make.number(), wrap) for wrap in (False, True) if 0 not in shape or not wrap
        )


op(
    "aclnnInplaceFillDiagonal",
    torch.Tensor.fill_diagonal_,
    diagonals,
    EVERY,
    accuracy=EXACT,
    bad=lambda make: [refused("selfRef", make((2, 2, 3)), 1, False)],
)
