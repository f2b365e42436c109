"""Cores that wait for each other, and the Matmul object."""

import itertools
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from harness.journal import checked, records

SOURCE = Path(__file__).with_name("cores.asc")


@pytest.fixture(scope="module")
def program(compiled):
    return compiled(SOURCE)


def result(program, folder, name, count, data):
    """It is the same on any threads, and under the checker, which finds nothing."""
    runs = [
        program(name, count, data=data, **variables)
        for variables in ({}, {"FOOTHILL_THREADS": 5}, checked(folder))
    ]
    assert [(each.returncode, each.stderr, each.stdout) for each in runs] == [(0, b"", runs[0].stdout)] * 3
    assert records(folder, "finding") == []
    return runs[0].stdout


def test_vector_cores(program, tmp_path):
    rows = np.random.default_rng(0).normal(size=(41, 64)).astype(np.float32)
    got = np.frombuffer(result(program, tmp_path, "centered", 40, rows.tobytes()), np.float32).reshape(41, 64)
    np.testing.assert_allclose(got[1:], rows[1:] - rows.astype(float).sum(0), atol=1e-5)
    assert b"have no core to start on" in program("centered", 41, data=bytes(42 * 256)).stderr

    for name in "events", "polls":
        counts = np.frombuffer(result(program, tmp_path, name, 7, bytes(8 * 64)), np.float32)
        assert counts[::16].tolist() == [7, 6, 5, 4, 3, 2, 1, 0]

    lines = result(program, tmp_path, "printing", 2, np.float32([1, -2]).tobytes())[:-8].decode().splitlines()
    assert lines[3:] == [
        "core 1 of 2 has 1.5",
        "DumpTensor: desc=7, dump_size=2, data_type=DT_FLOAT, core 1",
        "[1.000000, -2.000000]",
    ]
    assert b"not built in Foothill" in program("printing", 1, data=bytes(8), FOOTHILL_CHIP="310P").stderr


def test_cube_and_vector_cores(program, tmp_path):
    got = np.frombuffer(result(program, tmp_path, "mixed", 3, bytes(3 * 192)), np.float32)
    assert got.reshape(3, 48)[:, [1, 17, 32]].tolist() == [[1] * 3, [5] * 3, [9] * 3]


def test_products(program, tmp_path):
    random = np.random.default_rng(0)
    types = [
        (np.float32, np.float32),
        (np.float16, np.float16),
        (ml_dtypes.bfloat16, np.float32),
        (np.int8, np.float16),
    ]
    for (given, out), mode in itertools.product(types, range(4)):
        a, b, bias, c = (random.integers(-3, 4, shape) for shape in [(70, 90), (90, 50), 50, (70, 50)])
        parts = [
            a.astype(given),
            (b.T if mode % 2 else b).astype(given),
            bias.astype(np.int32 if given == np.int8 else np.float32),
            c.astype(out),
        ]
        data = b"".join(part.tobytes().ljust(1 << 16, b"\0") for part in parts)
        got = np.frombuffer(result(program, tmp_path, np.dtype(given).name, mode, data), out, c.size, 3 << 16)
        np.testing.assert_array_equal(
            got.reshape(c.shape), c + (a @ b + bias) / (4 if given == np.int8 else 1)
        )
