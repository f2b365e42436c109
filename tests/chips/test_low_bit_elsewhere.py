"""Any operator that is given an 8- or 4-bit tensor computes as it does on the same values, or refuses."""

import dataclasses
import math

import pytest
import torch

from harness.cases import allocated_outputs, samples_of
from harness.catalog import operators
from harness.dtypes import BF16, E2M1, E4M3FN, F16, F32, I4, I8, is_raw
from harness.entries import table
from harness.library import BAD_PARAMETER, DEVICE_FAULT, NOT_BUILT, AclError
from harness.low_bit import decoded, encoded
from harness.processes import run_fresh
from harness.reference import map_tensors
from harness.stage import Stage
from harness.tensors import tagged

# No run in another dtype can stand for these.
INCOMPARABLE = {
    "aclnnTransMatmulWeight",  # gives a layout, whose blocks and padding depend on the dtype
    "DropOutGenMaskV3",  # draws anew for each call
    "aclnnGroupedMatmulSwigluQuantV2",  # scales its result to the range of the output's dtype
    "aclnnGroupedMatmulSwigluQuantWeightNzV2",  # likewise
    "aclnnVllmAscendGroupedMatmulSwigluQuantWeightNzV2",  # likewise
}


def run(sample, wide, change, seed=None):
    """Runs the sample with each of its `wide` tensors changed. Returns the results, and their dtypes."""
    values = dict(zip(sample.given, sample.arguments, strict=True)) | allocated_outputs(sample)
    changed = [
        (p, map_tensors(lambda x: change(x) if x.dtype == wide and not x.on_host else x, values[p]))
        for p in operators()[sample.entry.name].parameters or values
    ]
    stage = Stage(sample.entry.name, seed).arrange(changed, sample.keywords)
    return zip(
        stage.run(), [operand.view.dtype for operand in stage.operands if operand.written], strict=True
    )


def same(got, dtype, want, wide):
    if is_raw(wide):
        want = decoded(want, wide)
    if is_raw(dtype):
        got, want = decoded(got, dtype), decoded(encoded(want, dtype).tensor, dtype)
    return torch.allclose(got, want, atol=1e-5, equal_nan=True)


def agrees(sample, wide, narrow):
    """None if the operator refuses."""

    def narrowed(x):
        return dataclasses.replace(x, tensor=encoded(x.tensor, narrow).tensor, dtype=narrow)

    def rounded(x):
        return tagged(x, tensor=decoded(narrowed(x).tensor, narrow).to(wide))

    try:
        results = list(run(sample, wide, narrowed, seed=str(sample)))
    except AclError as error:
        assert error.status in (BAD_PARAMETER, NOT_BUILT, DEVICE_FAULT), f"{sample}: {error}"
        return None
    pairs = zip(results, run(sample, wide, rounded), strict=True)
    # Beside a 16-bit tensor the narrow one is promoted to that dtype, which rounds the result first.
    halves = {tensor.dtype for tensor in sample.tensors} & {F16, BF16}
    return all(
        same(*got, want, dtype) or any(same(*got, want.to(half).to(want.dtype), dtype) for half in halves)
        for got, (want, dtype) in pairs
    )


def with_exact_numbers(sample, narrow):
    """Comparisons round their number to the tensor's dtype, as PyTorch's do."""

    def exact(number):
        rounded = decoded(encoded(torch.tensor(number).clamp(-6, 6), narrow).tensor, narrow).item()
        # A step or a divisor must not vanish.
        return type(number)(math.copysign(1, number) if number and not rounded else rounded)

    pairs = zip(sample.given, sample.arguments, strict=True)
    arguments = [
        exact(value) if p.kind == "Number" and type(value) in (int, float) else value for p, value in pairs
    ]
    return dataclasses.replace(sample, arguments=tuple(arguments))


def sweep(wide, narrow):
    verdicts = {}
    for entries in table().values():
        entry = entries[0]
        if wide in entry.dtypes and entry.largest is None and entry.name not in INCOMPARABLE:
            for _, sample in samples_of(entry, wide, large=False):
                verdicts[str(sample)] = agrees(with_exact_numbers(sample, narrow), wide, narrow)
    return verdicts


@pytest.mark.parametrize(("wide", "narrow"), [(F32, E4M3FN), (F32, E2M1), (I8, I4)])
def test_every_operator_computes_or_refuses(wide, narrow):
    verdicts = run_fresh(sweep, wide, narrow, FOOTHILL_CHIP="950")
    assert [sample for sample, verdict in verdicts.items() if verdict is False] == []
    assert {True, None} == set(verdicts.values())
