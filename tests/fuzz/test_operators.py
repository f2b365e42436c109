"""A slice of the operator campaign. docs/results.md has the command for a million calls."""

import subprocess
import sys
from pathlib import Path

import pytest

from fuzz.attempt import Attempt, Ending
from fuzz.calls import Argument, Call, Tensor, blank_call
from harness.processes import run_fresh

pytestmark = pytest.mark.c_interface

SCRIPT = Path(__file__).parents[1] / "fuzz_operators.py"
SETTINGS = ["FOOTHILL_PORT=1", "FOOTHILL_FUSED=0", "FOOTHILL_ELIDE=0", "FOOTHILL_ONEDNN=1"]


def survives(*options, setting="FOOTHILL_THREADS=2"):
    done = subprocess.run(["env", setting, sys.executable, SCRIPT, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_few_mutated_calls_of_some_operators():
    survives("--cases=12", "--one-in=4")


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "setting"), list(enumerate(SETTINGS, start=1)))
def test_many_mutated_calls_of_every_operator(seed, setting):
    survives(f"--seed={seed}", "--cases=100", setting=setting)


def ending_of(name, *values, workspace=None):
    call = blank_call(name)
    call.workspace = workspace
    for argument, value in zip(call.arguments, values, strict=True):
        argument.value = value
    return Attempt(call).run()


def earlier_findings():
    """Only a sanitizer sees these."""
    empty = Tensor("bool", (0,), b"", offset=-(2**55))
    yield ending_of("aclnnNonzeroV2", empty, Tensor("int64", (1, 0), b"", written=True))
    for length in (15, 27, 81):
        shifted = Tensor("float32", (length,), b"", written=True, over=(0, 8))
        source = Tensor("float32", (length,), b"")
        yield ending_of("aclnnNeg", source, shifted, workspace="an overlapping")


def all_ran():
    return set(earlier_findings()) == {Ending.RAN}


def test_earlier_findings():
    assert run_fresh(all_ran)


def list_outside_device_memory(place):
    arguments = [
        Argument("dims", "In", Tensor("int64", (1,), (3).to_bytes(8, "little"), place=place)),
        Argument("value", "In", Tensor("float32", (), b"")),
        Argument("y", "Out", Tensor("float32", (3,), b"", written=True)),
    ]
    return Attempt(Call("Fill", arguments)).run()


@pytest.mark.parametrize("place", [None, "null", "pageable", "pinned", "freed", "wild"])
def test_a_list_is_read_only_from_device_memory(place):
    assert (run_fresh(list_outside_device_memory, place) == Ending.RAN) == (place is None)
