"""A slice of the operator campaign. docs/robustness.md has the command for a million calls."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.c_interface

SCRIPT = Path(__file__).parents[1] / "abuse_operators.py"
SETTINGS = ["FOOTHILL_PORT=1", "FOOTHILL_FUSED=0", "FOOTHILL_ELIDE=0", "FOOTHILL_ONEDNN=1"]


def survives(*options, setting="FOOTHILL_THREADS=2"):
    done = subprocess.run(["env", setting, sys.executable, SCRIPT, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_few_spoilt_calls_of_some_operators():
    survives("--cases=12", "--one-in=4")


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "setting"), list(enumerate(SETTINGS, start=1)))
def test_many_spoilt_calls_of_every_operator(seed, setting):
    survives(f"--seed={seed}", "--cases=100", setting=setting)
