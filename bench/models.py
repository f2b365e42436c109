"""Whole models: one script on npu and on cpu, each in a process of its own, taking steps in turns."""

import statistics
import time
from pathlib import Path

from rich.console import Console

from bench import _ceilings, _chart, _sides
from bench._verdict import verdict
from bench._workloads import Step, Workload, workloads

SPEEDUPS = {("train", "fp32"): 1.3, ("train", "bf16"): 1.8, ("decode", "fp32"): 1.1, ("decode", "bf16"): 2.0}
# There PyTorch's products are already at the processor's peak.
if "GenuineIntel" in Path("/proc/cpuinfo").read_text():
    SPEEDUPS["train", "fp32"] = 1.15
MOST_MEMORY = 1.3
WARM_UP_STEPS, ROUNDS = 2, 5
# Without bf16 instructions PyTorch takes minutes for a step, which then needs no repeating.
SECONDS_PER_WORKLOAD = 60
CHART = Path("build/models.svg")


def _in_turns(npu: _sides.Side, cpu: _sides.Side) -> list[tuple[Step, Step]]:
    for _ in range(WARM_UP_STEPS):
        npu.step()
    first = cpu.step()
    if first.seconds > SECONDS_PER_WORKLOAD / WARM_UP_STEPS:
        return [(npu.step(), first)]
    deadline = time.monotonic() + SECONDS_PER_WORKLOAD
    cpu.step()
    rounds = [(npu.step(), cpu.step())]
    while len(rounds) < ROUNDS and time.monotonic() < deadline:
        rounds.append((npu.step(), cpu.step()))
    return rounds


def _measure(console: Console, workload: Workload) -> tuple[_chart.Bar, bool]:
    with _sides.started(workload, "npu") as npu, _sides.started(workload, "cpu") as cpu:
        ours, theirs = (
            Step(statistics.median(step.seconds for step in steps), steps[-1].peak)
            for steps in zip(*_in_turns(npu, cpu))
        )
    ceiling = _ceilings.flops(workload.precision) if workload.task == "train" else _ceilings.bandwidth()
    bar = _chart.Bar(str(workload), theirs.seconds / ours.seconds)
    target = SPEEDUPS[workload.task, workload.precision]
    is_right = _sides.agree(workload, npu, cpu)
    met = bar.speed >= target and ours.peak <= MOST_MEMORY * theirs.peak
    console.print(
        f" {workload!s:<22}{_sides.columns(ours, theirs)}{cpu.work / ours.seconds / ceiling:>8.0%} of "
        f"{ceiling / 1e9:>4.0f} {'GFLOP/s' if workload.task == 'train' else 'GB/s':<8}{target:>5g}x"
        f"  {verdict(met, is_right)}"
    )
    return bar, is_right


def run(console: Console, only: str) -> bool:
    console.print(f" {'':<22}{_sides.HEADINGS}{'share of the ceiling':>24}{'target':>7}")
    chosen = [workload for workload in workloads(("fp32", "bf16")) if only in str(workload).lower()]
    results = [_measure(console, workload) for workload in chosen]
    if not only:
        CHART.write_text(_chart.svg([bar for bar, _ in results]))
        console.print(f" The chart is in {CHART}.")
    return all(is_right for _, is_right in results)
