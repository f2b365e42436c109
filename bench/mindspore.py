"""A training step of the tests' mint networks, on Ascend and on MindSpore's own CPU back end."""

import json
import math
import statistics
import subprocess
import tempfile

from rich.console import Console

from bench import _environments
from bench._verdict import verdict

SCRIPT = _environments.ROOT / "tests/clients/mindspore/training.py"
SCALES, ROUNDS = (1, 16), 2


def _train(target: str, network: str, scale: int) -> tuple[float, float]:
    """The first loss, and the seconds of a step."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["python", str(SCRIPT), target, network, "eager", str(scale)]
        done = subprocess.run(
            command, env=_environments.mindspore(), cwd=folder, capture_output=True, check=True
        )
    result = json.loads(done.stdout.splitlines()[-1])
    return result["losses"][0], statistics.median(result["seconds"][1:])


def run(console: Console, only: str) -> bool:
    console.print(f" {'a step, in ms':<24}{'Ascend':>10}{'CPU':>10}{'speed':>9}")
    is_right = True
    for network in (name for name in ("transformer", "convolutional") if only in name):
        for scale in SCALES:
            rounds = [[_train(target, network, scale) for target in ("Ascend", "CPU")] for _ in range(ROUNDS)]
            agree = all(math.isclose(ours[0], theirs[0], rel_tol=1e-3) for ours, theirs in rounds)
            ours, theirs = (1000 * min(seconds for _, seconds in side) for side in zip(*rounds))
            console.print(
                f" {f'{network}, x{scale}':<24}{ours:>10.1f}{theirs:>10.1f}{theirs / ours:>8.2f}x"
                f"  {verdict(ours <= theirs, agree)}"
            )
            is_right &= agree
    return is_right
