"""How close a result must be. The rules are stated in docs/dev/adding-operators.md."""

import enum
import math

import torch

from harness.dtypes import BF16, BOOL, C128, F16, F32, F64, I32, U8, category, widest

ULPS = 8
CANCELLATION_ULPS = 16
NARROW_ULPS = 4
LARGEST_HALF = 65504


class Accuracy(enum.Enum):
    EXACT = enum.auto()
    RELATIVE = enum.auto()
    ELEMENTWISE = enum.auto()
    SUMS = enum.auto()
    NARROW_SUMS = enum.auto()


EXACT, RELATIVE, ELEMENTWISE, SUMS, NARROW_SUMS = Accuracy


def rounded(values, dtype):
    """Rounds once. PyTorch takes fp64 to the 16-bit floats through fp32, which rounds twice."""
    if values.dtype != F64 or dtype not in (F16, BF16):
        return values.to(dtype)
    near = values.to(F32)
    towards_zero = near.view(I32) - (near.abs() > values.abs()).to(I32)
    odd = torch.where((near != values) & near.isfinite(), towards_zero | 1, near.view(I32))
    return odd.view(F32).to(dtype)


def typical(tensor):
    """The median magnitude, which a few edge values do not move."""
    flat = tensor.reshape(-1)
    sizes = flat[:: len(flat) // 500 + 1].to(widest(tensor.dtype)).abs()
    sizes = sizes[sizes.isfinite() & (sizes != 0)]
    return sizes.median().item() if len(sizes) else 0.0


def term_count(want, inputs):
    """An estimate of how many terms are summed into one element."""
    lengths = [max(*x.shape, x.numel() // max(want.numel(), 1), 1) for x in inputs]
    return max(lengths, default=1)


def allowance(want, dtype, accuracy, inputs):
    inexact = [x for x in inputs if category(x.dtype) >= 2]
    stored = torch.finfo(dtype)
    wide = all(each in (F64, C128) for each in (dtype, *(x.dtype for x in inexact)))
    computed = torch.finfo(F64 if wide else F32)
    relative = stored.eps + ULPS * computed.eps
    floor = max(stored.tiny * stored.eps, computed.tiny)
    if accuracy is not RELATIVE:
        scale = max(typical(x) for x in (want, *inexact))
        terms = 1 if accuracy is ELEMENTWISE else term_count(want, inputs)
        floor += CANCELLATION_ULPS * computed.eps * scale * math.sqrt(terms)
        if accuracy is NARROW_SUMS:
            narrow = NARROW_ULPS * max(torch.finfo(each).eps for each in (F16, *(x.dtype for x in inexact)))
            relative, floor = relative + narrow, floor + narrow * scale
    return want.abs() * relative + floor


def identical(got, want):
    if got.is_complex():
        return identical(torch.view_as_real(got), torch.view_as_real(want.resolve_conj())).all(-1)
    return (got == want) | (got.isnan() & want.isnan())


def wrong_elements(got, want, accuracy, inputs, saturates):
    if got.dtype == BOOL:
        return got.view(U8) != want.to(BOOL).view(U8)  # a true that is not 1 is wrong too
    if category(got.dtype) == 1:
        return got != want.to(got.dtype)
    if saturates and got.dtype == F16:
        may_move_infinity = accuracy is EXACT and any(x.dtype == F16 and x.isinf().any() for x in inputs)
        moved = got.isinf() & want.isinf() & may_move_infinity
        want = torch.where(moved, want, want.double().clamp(-LARGEST_HALF, LARGEST_HALF))
    wrong = ~identical(got, rounded(want, got.dtype))
    if accuracy is EXACT or not wrong.any():
        return wrong
    exact = want.to(widest(got.dtype))
    close = (got.to(exact.dtype) - exact).abs() <= allowance(exact, got.dtype, accuracy, inputs)
    return wrong & ~(close & exact.isfinite())


def assert_close(got, want, accuracy=ELEMENTWISE, inputs=(), saturates=False, name="the result"):
    """Compares a result, in its own dtype, with a reference in a wider one."""
    assert got.shape == want.shape, f"{name} has shape {list(got.shape)}, not {list(want.shape)}"
    if not saturates and got.dtype != BOOL and got.dtype == want.dtype and torch.equal(got, want):
        return
    wrong = wrong_elements(got, want, accuracy, inputs, saturates)
    if not wrong.any():
        return
    places = [tuple(place) for place in wrong.nonzero()[:4].tolist()]
    lines = [
        f"  at {list(place)}: got {got[place].item()!r}, want {want[place].item()!r}" for place in places
    ]
    heading = f"{name} ({got.dtype}) is wrong in {int(wrong.sum())} of {wrong.numel()} elements"
    raise AssertionError("\n".join([f"{heading}, by the rule {accuracy.name}:", *lines]))
