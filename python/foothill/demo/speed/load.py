"""Whether the machine is idle enough for a fair comparison."""

import os
import time
from pathlib import Path

WATCHED_SECONDS = 0.5
# Of one core. PyTorch's threads wait for each other, so other work slows it far more than Foothill.
MOST_LOAD = 0.15


def _busy_seconds() -> float:
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    ticks = 0
    for name, *columns in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in ours:
            user, nice, system, _idle, _waiting, hard, soft, stolen = map(int, columns[:8])
            ticks += user + nice + system + hard + soft + stolen
    return ticks / os.sysconf("SC_CLK_TCK")


def load_complaint() -> str | None:
    """Says so if other processes are using our cores."""
    before = _busy_seconds() - time.process_time()
    time.sleep(WATCHED_SECONDS)
    load = (_busy_seconds() - time.process_time() - before) / WATCHED_SECONDS
    if load <= MOST_LOAD:
        return None
    return f"Other work is taking {load:.1f} of this machine's cores, which would flatter Foothill"
