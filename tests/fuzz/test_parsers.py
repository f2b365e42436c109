import subprocess
import sys
from pathlib import Path

import pytest

from fuzz.parsers import suppression_file

pytestmark = pytest.mark.c_interface

SCRIPT = Path(__file__).parents[1] / "fuzz_parsers.py"


@pytest.mark.parametrize("cases", [100, pytest.param(5000, marks=pytest.mark.slow)])
def test_parsers_survive_mutated_input(cases):
    done = subprocess.run([sys.executable, SCRIPT, f"--cases={cases}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "where",
    ["[" * 5000, f'"{"*a" * 30}b"', f'"a.py:{"1" * 5000}"'],
    ids=["nested", "stars", "long line number"],
)
def test_extreme_suppressions(where, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    suppression_file(f'format = 1\n[[suppress]]\ncheck = "race"\nwhere = {where}\n'.encode())
