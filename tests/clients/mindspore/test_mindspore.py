"""MindSpore's wheel, in an environment of its own, against its CPU back end."""

import json
import subprocess
from pathlib import Path

import pytest

from bench import _environments
from harness.journal import checked, records

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent


def run(folder, script, *arguments, **variables):
    command, variables = ["python", HERE / script, *arguments], _environments.mindspore() | variables
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def output_of(result):
    assert result.returncode == 0, result.stderr[-3000:]
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("mode", ["eager", "jit"])
@pytest.mark.parametrize("network", ["transformer", "convolutional"])
def test_a_network_trains_to_the_cpus_losses(tmp_path, network, mode):
    expected = output_of(run(tmp_path, "training.py", "CPU", network, "eager"))["losses"]
    losses = output_of(run(tmp_path, "training.py", "Ascend", network, mode, **checked(tmp_path)))["losses"]
    assert expected[-1] < expected[0]
    assert losses == pytest.approx(expected, rel=1e-5)
    assert records(tmp_path, "finding") == []


def test_the_operators_that_only_mindspore_calls(tmp_path):
    assert output_of(run(tmp_path, "operators.py")) == "right"
