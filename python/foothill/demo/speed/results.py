"""Checks and times a case, and lays out the results."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from rich import box
from rich.table import Table

from foothill.demo.speed.operators import Case
from foothill.demo.speed.timing import Function, median_seconds


@dataclass(frozen=True)
class Result:
    case: Case
    dtype: torch.dtype
    is_right: bool
    seconds: float
    pytorch_seconds: float
    copy_seconds: float

    @property
    def speedup(self) -> float:
        return self.pytorch_seconds / self.seconds

    @property
    def share_of_ceiling(self) -> float:
        return self.copy_seconds / self.seconds


def _plain_copies(traffic: int) -> list[Function]:
    """The ceiling is the faster of these: PyTorch stores through the cache, and Foothill may go past it."""
    source, target = torch.ones(traffic // 8), torch.ones(traffic // 8)
    npu_source, npu_target = source.npu(), target.npu()
    return [lambda: target.copy_(source), lambda: npu_target.copy_(npu_source)]


def measure(case: Case, dtype: torch.dtype, rounds: int) -> Result:
    torch.manual_seed(0)
    trial = case.build(dtype)
    is_right = trial.is_right([result.cpu() for result in trial.on_npu()])
    copies = _plain_copies(trial.traffic)
    ours, *others = median_seconds([trial.on_npu, *copies, *trial.on_cpu], rounds)
    return Result(case, dtype, is_right, ours, min(others[len(copies) :]), min(others[: len(copies)]))


def _figures(result: Result) -> list[str]:
    return [
        f"{result.pytorch_seconds * 1e3:.2f}",
        f"{result.seconds * 1e3:.2f}",
        f"[bold]{result.speedup:.1f}x",
        f"{result.share_of_ceiling:.0%}",
    ]


def table_of(results: Iterable[Result], with_times: bool = True) -> Table:
    table = Table("operator", "case", "dtype", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("PyTorch\nms", "Foothill\nms", "speed", "of a\ncopy") if with_times else ("result",):
        table.add_column(heading, justify="right")
    for result in results:
        cells = ["[bold red]WRONG"] if not result.is_right else _figures(result) if with_times else ["right"]
        dtype = {torch.float32: "fp32", torch.bfloat16: "bf16"}[result.dtype]
        table.add_row(result.case.operator, result.case.label, dtype, *cells)
    return table
