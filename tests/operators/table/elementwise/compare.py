"""Comparisons and tests of values."""

import torch

from harness.dtypes import BOOL, C64, EVERY, F16, F32, FLOATS, I8, REALS
from harness.entries import op, refused
from harness.samples import SHAPES, binary, extended, unary, with_number


def pairs(make):
    yield from binary(make)
    yield make((40,), low=0, high=2).to(I8).to(make.dtype), make((40,), I8, 0, 2)
    yield make.of([0.1, 0.3]).to(F16), make.of(0.1, F32)


def with_numbers(make):
    yield from with_number(make)
    yield make.of([0.1, 1, 0]), 0.1
    yield make.of([255, 44, 0], torch.uint8), -1


def complex_pairs(make):
    yield refused("order", make((3,), C64), make((3,), C64), make.mask((3,)))


for name in ("Eq", "Ne", "Lt", "Le", "Gt", "Ge"):
    is_ordered = name not in ("Eq", "Ne")
    dtypes = (*REALS, BOOL) if is_ordered else EVERY
    for form, samples in (("Tensor", pairs), ("Scalar", with_numbers)):
        bad = complex_pairs if is_ordered and form == "Tensor" else None
        method = name.lower()
        entry = op(f"aclnn{name}{form}", getattr(torch, method), samples, dtypes, widen=False, bad=bad)
        entry.in_place(f"aclnnInplace{name}{form}", getattr(torch.Tensor, f"{method}_"))

op("aclnnIsFinite", torch.isfinite, unary, EVERY)
op("aclnnIsInf", torch.isinf, unary, REALS, no_client="MindSpore calls it")
op("aclnnIsPosInf", torch.isposinf, unary, REALS)
op("aclnnIsNegInf", torch.isneginf, unary, REALS)


def tolerances(make):
    yield from extended(binary, 0.0, 0.53125, False)(make)
    yield make.special()[:, None], make.special(), 0.125, 0.0, True


op("aclnnIsClose", torch.isclose, tolerances, FLOATS)


def likenesses(make):
    for shape in SHAPES:
        tensor = make(shape)
        yield tensor, tensor.clone()
        yield tensor, make(shape)
    yield make((2, 3)), make((3,))
    yield make.special(), make.special()


def equal(a, b):
    return torch.tensor([torch.equal(a, b)], device=a.device)


op("aclnnEqual", equal, likenesses, EVERY)

op("aclnnSignbit", torch.signbit, lambda make: [*unary(make), -make.special()], REALS)
op(
    "aclnnLessScalar",
    torch.le,
    with_number,
    REALS,
    client=lambda x, number: torch.ge(torch.tensor(number), x),
)
