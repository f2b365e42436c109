"""Ascend C kernels beside plain vectorized loops."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from rich.console import Console

from bench._verdict import verdict

MOST_RATIO = 1.5


def run(console: Console, only: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        program, start = Path(folder, "kernels"), time.perf_counter()
        subprocess.run(
            ["bisheng", "-march=native", Path(__file__).with_suffix(".asc"), "-o", program], check=True
        )
        console.print(f" compiled in {time.perf_counter() - start:.1f} s")
        settings = [{"FOOTHILL_THREADS": "1"}, {}, {"FOOTHILL_CHECK": "1"}]
        outputs = [subprocess.check_output([program], env=os.environ | each, text=True) for each in settings]
    console.print(
        f" {'ms':<24}{'plain loop':>11}{'one thread':>11}{'the pool':>11}{'checked':>11}"
        f"  target {MOST_RATIO}x"
    )
    all_right = True
    for lines in zip(*(output.splitlines() for output in outputs)):
        names, kernel, loop, outcomes = zip(*(line.split("|") for line in lines))
        if only not in names[0]:
            continue
        ratio, is_right = float(kernel[0]) / float(loop[0]), set(outcomes) == {"right"}
        times = "".join(f"{float(each):>11.3f}" for each in (loop[0], *kernel))
        console.print(f" {names[0]:<24}{times}  {ratio:.2f}x {verdict(ratio <= MOST_RATIO, is_right)}")
        all_right &= is_right
    return all_right
