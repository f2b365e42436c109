"""Whole models: one script on npu and on cpu, each in a process of its own, taking steps in turns."""

from pathlib import Path

from rich.console import Console

from bench import _ceilings, _chart, _sides
from bench._verdict import verdict
from bench._workloads import Workload, workloads

# In fp32 the aim is a share of the ceiling, which holds on any processor, and in bf16 a speed.
SHARES = {
    ("GPT-2", "train"): 0.78,
    ("SmolLM2", "train"): 0.78,
    ("ResNet-50", "train"): 0.62,
    ("GPT-2", "decode"): 0.85,
    ("SmolLM2", "decode"): 0.7,
}
SPEEDUPS = {"train": 1.8, "decode": 2.0}
MOST_MEMORY = 1.3
CHART = Path("build/models.svg")


def _ceiling(workload: Workload) -> float:
    return _ceilings.flops(workload.precision) if workload.task == "train" else _ceilings.bandwidth()


def _measure(console: Console, workload: Workload) -> tuple[_chart.Bar, bool]:
    ceiling = _ceiling(workload)  # a virtual machine's drifts, so it is taken before and after
    with _sides.started(workload, "npu") as npu, _sides.started(workload, "cpu") as cpu:
        ours, theirs = _sides.medians(npu, cpu)
    ceiling = max(ceiling, _ceiling(workload))
    bar = _chart.Bar(str(workload), theirs.seconds / ours.seconds)
    share = cpu.work / ours.seconds / ceiling
    if workload.precision == "fp32":
        target, is_fast = f"{(aim := SHARES[workload.model, workload.task]):.0%}", share >= aim
    else:
        target, is_fast = f"{(aim := SPEEDUPS[workload.task]):g}x", bar.speed >= aim
    is_right = _sides.agree(workload, npu, cpu)
    met = is_fast and ours.peak <= MOST_MEMORY * theirs.peak
    console.print(
        f" {workload!s:<22}{_sides.columns(ours, theirs)}{share:>8.0%} of "
        f"{ceiling / 1e9:>4.0f} {'GFLOP/s' if workload.task == 'train' else 'GB/s':<8}{target:>6}"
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
