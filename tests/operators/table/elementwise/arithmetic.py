"""Addition, subtraction, multiplication and division."""

import torch

from harness.accuracy import RELATIVE
from harness.dtypes import (
    BF16,
    BOOL,
    COMPLEX,
    EVERY,
    F16,
    F32,
    FLOATS,
    I8,
    I32,
    I64,
    NUMBERS,
    REALS,
    U8,
    category,
)
from harness.entries import op, refused
from harness.samples import BROADCASTS, SHAPES, Maker, binary, extended, with_number

ROUNDINGS = (None, "trunc", "floor")


def pairs(make):
    yield from binary(make)
    for other in (F16, BF16, I8, U8, BOOL):
        yield make((2, 9)), make((2, 9), other)
    yield make((5,)), make((), F32)


def with_numbers(make):
    yield from with_number(make)
    yield make((2, 9)), 0.3


def scaled(samples):
    def with_alphas(make):
        yield from extended(samples, 1)(make)
        if make.dtype != BOOL:
            yield from extended(samples, Maker.number)(make)

    return with_alphas


def promoted(a, b, *_):
    return torch.result_type(a, b)


def quotient_dtype(a, b, mode=0):
    return promoted(a, b) if mode or category(promoted(a, b)) >= 2 else F32


def four_forms(name, function, in_place, samples, dtypes, **fields):
    """With a tensor and with a number, each out of place and in place."""
    for suffix, operands in zip(("", "s"), samples):
        entry = op(f"aclnn{name}{suffix}", function, operands, dtypes, **fields)
        entry.in_place(f"aclnnInplace{name}{suffix}", in_place)
        fields.pop("bad", None)


def with_alpha(function):
    return lambda a, b, alpha: function(a, b, alpha=alpha)


def no_bools(a, b, _alpha):
    return BOOL not in (a.dtype, getattr(b, "dtype", None))


def bad_sums(make):
    yield refused("broadcast", make((2, 3)), make((4,)), 1, make((2, 3)))
    yield refused("out", make((2, 3)), make((3,)), 1, make((3, 2)))
    yield refused("out", make((3,)), make((3,)), 1, make((3,), I32))
    yield refused("alpha", make((3,), I32), make((3,), I32), 0.5, make((3,), I32))


def bad_differences(make):
    yield refused("DT_BOOL", make.mask((3,)), make.mask((3,)), 1, make.mask((3,)))


SCALED = (scaled(pairs), scaled(with_numbers))
SUBTRACTED = {"out": promoted, "when": no_bools}

four_forms(
    "Add", with_alpha(torch.add), with_alpha(torch.Tensor.add_), SCALED, EVERY, out=promoted, bad=bad_sums
)
four_forms(
    "Sub",
    with_alpha(torch.sub),
    with_alpha(torch.Tensor.sub_),
    SCALED,
    NUMBERS,
    bad=bad_differences,
    **SUBTRACTED,
)
op("aclnnRsub", with_alpha(torch.rsub), SCALED[0], NUMBERS, **SUBTRACTED)
op("aclnnRsubs", with_alpha(torch.rsub), SCALED[1], NUMBERS, **SUBTRACTED)
op("Add", torch.add, binary, REALS, client_mode="jit", client_when=lambda a, b: a.numel() * b.numel() > 1)
four_forms("Mul", torch.mul, torch.Tensor.mul_, (pairs, with_numbers), EVERY, out=promoted, accuracy=RELATIVE)


def divisions(make):
    yield from ((make(shape), make.nonzero(shape)) for shape in SHAPES)
    yield from ((make(left), make.nonzero(right)) for left, right in BROADCASTS)
    yield make((2, 9)), make.nonzero((2, 9), I64)
    if make.dtype in FLOATS:
        yield make.special()[:, None], make.special()


def in_each_mode(samples):
    return lambda make: (sample for mode in range(3) for sample in extended(samples, mode)(make))


def with_mode(function):
    return lambda a, b, mode: function(a, b, rounding_mode=ROUNDINGS[mode])


def bad_modes(make):
    yield refused("mode", make((3,)), make((3,)), 3, make((3,)))
    yield refused("rounded", make((3,), COMPLEX[0]), make((3,), COMPLEX[0]), 1, make((3,), COMPLEX[0]))


DIVIDED = {"out": quotient_dtype, "accuracy": RELATIVE}

four_forms("Div", torch.div, torch.Tensor.div_, (divisions, with_numbers), EVERY, **DIVIDED)
four_forms(
    "DivMod",
    with_mode(torch.div),
    with_mode(torch.Tensor.div_),
    (in_each_mode(divisions), in_each_mode(with_number)),
    REALS,
    bad=bad_modes,
    **DIVIDED,
)
