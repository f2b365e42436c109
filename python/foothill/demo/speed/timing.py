"""Times rival functions in turns, since a machine's speed drifts too much to time them one after another."""

import ctypes
import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

Function = Callable[[], object]

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
# Both sides' threads spin for a while after their work, and would take cores from the next turn.
SETTLING_SECONDS = 0.01


def level_the_field() -> str:
    """Gives PyTorch warm memory and Foothill's thread count. Returns a description of the machine."""
    # Left alone, malloc returns large blocks to the system, and PyTorch would pay page faults on each call.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    threads = int(os.environ.get("FOOTHILL_THREADS", "").strip() or len(os.sched_getaffinity(0)))
    torch.set_num_threads(threads)
    return describe_machine()


def describe_machine() -> str:
    threads = torch.get_num_threads()
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cpu = f"{model[1] if model else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"
    return f"{cpu}, {threads} thread{'s' * (threads > 1)}, torch {torch.__version__}"


def _seconds_per_call(function: Function, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        function()
    torch.npu.synchronize()
    return (time.perf_counter() - start) / calls


def median_seconds(functions: Sequence[Function], rounds: int = 7, turn: float = 0.015) -> list[float]:
    """Each function's time per call. In each round it gets an untimed call, then about `turn` seconds."""
    for function in functions:
        _seconds_per_call(function, 1)
    calls = [max(round(turn / _seconds_per_call(function, 1)), 1) for function in functions]
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds):
        for function, count, found in zip(functions, calls, times):
            time.sleep(SETTLING_SECONDS)
            _seconds_per_call(function, 1)
            found.append(_seconds_per_call(function, count))
    return [statistics.median(found) for found in times]
