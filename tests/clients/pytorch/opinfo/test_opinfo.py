"""PyTorch's OpInfo entries on npu, against the CPU and against known.toml."""

import re
import zlib
from pathlib import Path

import pytest

from clients.pytorch.opinfo.outcomes import VARIABLES, known, known_failures, known_names, score, surprises
from harness.chips import DEFAULT_CHIP
from harness.processes import Worker

RUNNER = "clients.pytorch.opinfo.runner"
SHARES = 24
PAGE = Path(__file__).parents[4] / "docs/results.md"


@pytest.fixture(scope="module")
def worker():
    process = Worker(FOOTHILL_CHIP=DEFAULT_CHIP, **VARIABLES)
    yield process
    process.close()


def check_share(worker, share):
    names = [name for name in worker.call(f"{RUNNER}:names") if zlib.crc32(name.encode()) % SHARES == share]
    assert names
    found = [text for name in names for text in surprises(name, worker.call(f"{RUNNER}:run", name))]
    if found:
        pytest.fail("\n".join(found), pytrace=False)


def check_seeded_faults(worker):
    for name, fault, symptom in (
        ("to", "crash", "crashed"),
        ("matmul", "wrong_gradient", "backward/float32.* of result 0 differ"),
        ("nn.functional.adaptive_max_pool3d", "wrong_indices", "forward/float32.* of result 1 differ"),
        ("native_layer_norm", "wrong_first_result", "forward/float16.* of result 0 differ"),
    ):
        assert known_failures(name)
        found = "\n".join(surprises(name, worker.call("clients.pytorch.opinfo.seeded:run", name, fault)))
        assert re.search(symptom, found), (name, found)


def test_the_sample_and_the_stated_score(worker):
    """One test, so that only one process pays for loading the entries."""
    names = worker.call(f"{RUNNER}:names")
    assert known_names() <= set(names)
    assert all(fault["cause"] in ("ours", "client", "chip") and fault["why"] for fault in known()["failures"])
    for line in (
        "{passed} of {counted}",
        "{cpu_fallback} of those",
        "{shape_only} of those",
        "{partly_refused} of those",
    ):
        assert line.format(**score(names)) in PAGE.read_text()
    check_share(worker, 0)
    check_seeded_faults(worker)


@pytest.mark.slow
@pytest.mark.parametrize("share", range(1, SHARES))
def test_the_rest(worker, share):
    check_share(worker, share)
