"""Decides whether a result from npu agrees with the CPU's. docs/results.md states the rules."""

import math

import torch
from torch.testing._comparison import default_tolerances
from torch.testing._internal.common_device_type import precisionOverride, toleranceOverride
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, DecorateInfo, UnaryUfuncInfo
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# PyTorch's tests that do as the forms do. An entry's tolerances for any of them hold here.
KINDRED_TESTS = {
    None,
    "test_compare_cpu",
    "test_noncontiguous_samples",
    "test_out",
    "test_variant_consistency_eager",
}
CPU_ERRORS = 2


class MismatchError(Exception):
    def __init__(self, message, error=0):
        super().__init__(message)
        self.error = error


def overrides_of(op):
    for decorator in op.decorators:
        if not isinstance(decorator, DecorateInfo):
            yield decorator
        elif (
            decorator.cls_name in (None, "TestCommon")
            and decorator.test_name in KINDRED_TESTS
            and decorator.device_type in (None, "cpu", "cuda")
        ):
            yield from decorator.decorators


def tolerances(op, dtype, result):
    """The relative and the absolute one, for a result of a case in `dtype`."""
    relative, absolute = default_tolerances(result)
    for override in overrides_of(op):
        if isinstance(override, toleranceOverride) and dtype in override.d:
            relative, absolute = max(relative, override.d[dtype].rtol), max(absolute, override.d[dtype].atol)
        elif isinstance(override, precisionOverride) and dtype in override.d:
            absolute = max(absolute, override.d[dtype])
    return relative, absolute


def as_tensors(result):
    leaves = (leaf for leaf in tree_leaves(result) if leaf is not None)
    return [torch.as_tensor(leaf).to_dense().resolve_conj() for leaf in leaves]


def expect_alike(got, want):
    if len(got) != len(want):
        raise MismatchError(f"there are {len(got)} results, not {len(want)}")
    differences = [
        f"result {number} has {noun} {of(ours)}, not {of(theirs)}"
        for number, (ours, theirs) in enumerate(zip(got, want))
        for noun, of in (("dtype", lambda x: x.dtype), ("shape", lambda x: list(x.shape)))
        if of(ours) != of(theirs)
    ]
    if differences:
        raise MismatchError("; ".join(differences))


def is_inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def widened(tensor):
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def close_to_cpu(got, want, relative, absolute):
    if not is_inexact(want):
        return got == want
    return torch.isclose(widened(got), widened(want), relative, absolute, equal_nan=True)


def largest_finite(values):
    return values.abs().nan_to_num(0, 0).max()


def close_to_exact(is_elementwise, got, want, exact, relative, absolute):
    """For where the CPU's own rounding, or cancellation in a sum, makes its result a poor yardstick."""
    rounded = exact.to(want.dtype)
    if not is_inexact(want):
        return got == rounded
    if not is_elementwise:
        absolute += relative * largest_finite(exact) + CPU_ERRORS * largest_finite(widened(want) - exact)
    return torch.isclose(
        widened(got), widened(rounded), relative if is_elementwise else 0, float(absolute), equal_nan=True
    )


def is_comparable(got, want):
    """Another dtype or shape must not excuse wrong values."""
    return got.numel() == want.numel() and is_inexact(got) == is_inexact(want)


def expect_close(op, dtype, is_gradient, got, want, exact_results):
    """`exact_results` is called only if needed, and gives nothing where PyTorch has no fp64 form."""
    is_elementwise = isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo) and not is_gradient
    for number, (given, theirs) in enumerate(zip(got, want)):
        if not is_comparable(given, theirs):
            continue
        ours = given.reshape(theirs.shape)
        if theirs.dtype != torch.chalf and torch.equal(ours, theirs):
            continue
        bounds = [*map(max, tolerances(op, dtype, theirs), tolerances(op, dtype, ours))]
        agrees = close_to_cpu(ours, theirs, *bounds)
        if not agrees.all() and (exact := exact_results()) and exact[number].shape == theirs.shape:
            agrees |= close_to_exact(is_elementwise, ours, theirs, exact[number], *bounds)
        if not agrees.all():
            difference = (widened(ours) - widened(theirs))[~agrees].abs().nan_to_num(math.inf).max()
            error = float(difference / largest_finite(widened(theirs)))
            raise MismatchError(
                f"{(~agrees).sum()} of {agrees.numel()} elements of result {number} differ, by up to "
                f"{error:.1e} of the largest: "
                f"{ours[~agrees][:3].tolist()}, not {theirs[~agrees][:3].tolist()}",
                error,
            )


class Draws(TorchDispatchMode):
    """Notices whether work on the CPU uses random numbers, even where the entry restores the generator."""

    seen = False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        before = torch.get_rng_state()
        result = function(*args, **(kwargs or {}))
        self.seen |= not torch.equal(before, torch.get_rng_state())
        return result
