"""Where, masked fill and clamp."""

import torch

from harness.accuracy import EXACT
from harness.dtypes import EVERY, F16, F32, REALS
from harness.entries import op, refused
from harness.samples import SHAPES, binary, unary, with_number


def choices(make):
    yield from ((make.mask(shape), make(shape), make(shape)) for shape in SHAPES)
    yield make.mask((4, 1)), make((5,)), make(())


def float_conditions(make):
    yield refused("condition", make((3,), F32), make((3,)), make((3,)), make((3,)))


op("aclnnSWhere", torch.where, choices, EVERY, accuracy=EXACT, bad=float_conditions)


def masks(value):
    def samples(make):
        yield from ((make(shape), make.mask(shape), value(make)) for shape in SHAPES)
        yield make((2, 3, 4)), make.mask((3, 1)), value(make)

    return samples


def bad_fills(make):
    yield refused("overflow", make((3,), F16), make.mask((3,)), 1e9)
    yield refused("broadcast", make((3,)), make.mask((2, 3)), 1)


FILL = torch.Tensor.masked_fill_
op(
    "aclnnInplaceMaskedFillScalar",
    FILL,
    masks(lambda make: make.number()),
    EVERY,
    accuracy=EXACT,
    bad=bad_fills,
)
op("aclnnInplaceMaskedFillTensor", FILL, masks(lambda make: make(())), EVERY, accuracy=EXACT)


def number_bounds(make):
    for least, most in ((0, 1), (None, 1), (1, None), (2, 1)):
        yield from ((tensor, least, most) for tensor in unary(make))


def tensor_bounds(make):
    yield from ((make(shape), make(shape), make(shape)) for shape in SHAPES)
    yield make((4, 5)), None, make((5,))
    yield make((4, 5)), make((4, 1)), None


def no_bounds(make):
    yield refused("both null", make((3,)), None, None, make((3,)))


op("aclnnClamp", torch.clamp, number_bounds, REALS, accuracy=EXACT, bad=no_bounds)
op("aclnnClampTensor", torch.clamp, tensor_bounds, REALS, accuracy=EXACT, bad=no_bounds)
op("aclnnClampMin", torch.clamp_min, with_number, REALS, accuracy=EXACT)
for name, method, samples in (
    ("Max", "clamp_max", with_number),
    ("MinTensor", "clamp_min", binary),
    ("MaxTensor", "clamp_max", binary),
):
    entry = op(f"aclnnClamp{name}", getattr(torch, method), samples, REALS, accuracy=EXACT)
    entry.in_place(f"aclnnInplaceClamp{name}", getattr(torch.Tensor, f"{method}_"))
