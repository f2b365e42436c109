"""MindSpore's wheel, in an environment of its own, against its CPU back end. It is a download of 800 MB."""

import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.journal import checked, records

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
REQUIREMENTS = ["mindspore==2.10.0", "numpy<2"]


@pytest.fixture(scope="session")
def python(pytestconfig):
    folder = pytestconfig.cache.mkdir("mindspore")
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *REQUIREMENTS], check=True)
            (folder / "installed").touch()
    return folder / "bin/python"


def run(python, folder, script, *arguments, **variables):
    command = [python, HERE / script, *arguments]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)


def output_of(result):
    assert result.returncode == 0, result.stderr[-3000:]
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("mode", ["eager", "jit"])
@pytest.mark.parametrize("network", ["transformer", "convolutional"])
def test_a_network_trains_to_the_cpus_losses(python, tmp_path, network, mode):
    expected = output_of(run(python, tmp_path, "training.py", "CPU", network, "eager"))
    losses = output_of(run(python, tmp_path, "training.py", "Ascend", network, mode, **checked(tmp_path)))
    assert expected[-1] < expected[0]
    assert losses == pytest.approx(expected, rel=1e-5)
    assert records(tmp_path, "finding") == []


def test_the_operators_that_only_mindspore_calls(python, tmp_path):
    assert output_of(run(python, tmp_path, "operators.py")) == "right"
