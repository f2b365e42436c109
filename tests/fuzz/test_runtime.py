"""Runs the program in tests/fuzz/runtime. In a sanitizer build, it is built with that sanitizer too."""

import os
import subprocess

import pytest

from harness.catalog import toolkit

pytestmark = pytest.mark.c_interface

both_depths = pytest.mark.parametrize("rounds", [5, pytest.param(250, marks=pytest.mark.slow)])


def survives(rounds, threads, starves_one_in=0, **variables):
    program = toolkit().parent / "tests" / "unit" / "fuzz_runtime"
    command = [program, *map(str, (0, rounds, threads, starves_one_in))]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-8000:]


@both_depths
@pytest.mark.parametrize("threads", [1, 8])
def test_calls_in_any_order(rounds, threads):
    survives(rounds, threads)


@both_depths
@pytest.mark.parametrize("threads", [1, 8])
def test_calls_while_allocations_fail(rounds, threads):
    survives(rounds, threads, starves_one_in=100)


@pytest.mark.parametrize("rounds", [2, pytest.param(25, marks=pytest.mark.slow)])
@pytest.mark.parametrize("starves_one_in", [0, 100, 20_000])
def test_calls_under_the_checker_and_the_tracer(tmp_path, rounds, starves_one_in):
    # host-access would move device memory from where the program tells TSan that it lies.
    checks = "bounds,freed,uninitialized,race,wrong-device,leak,fault,nan"
    (tmp_path / "tally").touch()
    variables = {"FOOTHILL_JOURNAL": tmp_path, "FOOTHILL_TRACE": tmp_path / "trace.json"}
    survives(rounds, 8, starves_one_in, FOOTHILL_CHECK=checks, **variables)
    assert (tmp_path / "tally").exists() == (starves_one_in == 0), "a starved checker must say so"
    (tmp_path / "trace.json").unlink()
