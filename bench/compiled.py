"""Eager training on Foothill, beside torch.compile and fused AdamW on the CPU. Compiling takes minutes."""

from dataclasses import replace

from rich.console import Console

from bench import _sides
from bench._workloads import Workload, workloads


def _measure(console: Console, workload: Workload) -> bool:
    with (
        _sides.started(workload, "npu") as npu,
        _sides.started(replace(workload, compiled=True), "cpu") as cpu,
    ):
        cpu.step()
        ours, theirs = _sides.medians(npu, cpu)
    is_right = _sides.agree(workload, npu, cpu)
    console.print(f" {workload!s:<22}{_sides.columns(ours, theirs)}{'' if is_right else '  [bold red]WRONG'}")
    return is_right


def run(console: Console, only: str) -> bool:
    console.print(f" {'':<22}{_sides.HEADINGS}")
    chosen = [each for each in workloads(("fp32",)) if each.task == "train" and only in str(each).lower()]
    results = [_measure(console, workload) for workload in chosen]
    return all(results)
