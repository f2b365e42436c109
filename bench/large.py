"""The models at ten times the batch or the tokens. Both sides would not fit, so they run one by one."""

from rich.console import Console

from bench import _sides
from bench._workloads import Workload, workloads


def _measure(console: Console, workload: Workload) -> bool:
    with _sides.started(workload, "npu") as npu:
        ours = npu.step()
    with _sides.started(workload, "cpu") as cpu:
        theirs = cpu.step()
    is_right = _sides.agree(workload, npu, cpu)
    console.print(f" {workload!s:<22}{_sides.columns(ours, theirs)}{'' if is_right else '  [bold red]WRONG'}")
    return is_right


def run(console: Console, only: str) -> bool:
    console.print(f" {'':<22}{_sides.HEADINGS}")
    chosen = [workload for workload in workloads(("fp32",), scale=10) if only in str(workload).lower()]
    results = [_measure(console, workload) for workload in chosen]
    return all(results)
