"""Logical and bitwise operators."""

import operator

import torch

from harness.dtypes import BOOL, EVERY, F32, INTEGERS
from harness.entries import op, refused
from harness.samples import SHAPES, binary, unary, with_number

TRUTHS = (BOOL, *EVERY[:-1])
WHOLE = (*INTEGERS, BOOL)

op("aclnnLogicalNot", torch.logical_not, unary, TRUTHS).in_place(
    "aclnnInplaceLogicalNot", torch.Tensor.logical_not_
)
op("aclnnLogicalAnd", torch.logical_and, binary, TRUTHS).in_place(
    "aclnnInplaceLogicalAnd", torch.Tensor.logical_and_
)
op("aclnnLogicalOr", torch.logical_or, binary, TRUTHS).in_place(
    "aclnnInplaceLogicalOr", torch.Tensor.logical_or_
)
op("aclnnLogicalXor", torch.logical_xor, binary, TRUTHS)


def floats(make):
    yield refused("DT_FLOAT", make((3,), F32), make((3,), F32))


op("aclnnBitwiseNot", torch.bitwise_not, unary, WHOLE, bad=floats)
for name in ("And", "Or", "Xor"):
    for form, samples in (("Tensor", binary), ("Scalar", with_number)):
        method = f"bitwise_{name.lower()}"
        entry = op(f"aclnnBitwise{name}{form}", getattr(torch, method), samples, WHOLE)
        entry.in_place(
            f"aclnnInplaceBitwise{name}{form}",
            getattr(torch.Tensor, f"{method}_"),
            no_client="only older releases call it" if name == "Or" else None,
        )


def shifts(make):
    yield from ((make(shape), make(shape, low=0, high=9)) for shape in SHAPES)
    yield make.special()[:, None].repeat(1, 7), make.of([0, 7, 8, 31, 63, 64, 100])
    if make.dtype.is_signed:
        yield make.special(), make.of(-1)


def float_pairs(make):
    yield refused("DT_FLOAT", make((3,), F32), make((3,)), make((3,)))


op("aclnnLeftShift", operator.lshift, shifts, INTEGERS, bad=float_pairs)
op("aclnnLeftShifts", operator.lshift, with_number, INTEGERS)
op("aclnnRightShift", operator.rshift, shifts, INTEGERS)
for name, shift in ("LeftShift", operator.lshift), ("RightShift", operator.rshift):
    op(name, shift, shifts, INTEGERS, client_mode="jit")
op(
    "aclnnGcd",
    torch.gcd,
    lambda make: ((make(shape), make(shape)) for shape in SHAPES),
    INTEGERS,
    bad=float_pairs,
)
