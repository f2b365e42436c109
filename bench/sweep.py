"""A hundred common operators at two sizes, in two dtypes and two layouts."""

import itertools
from dataclasses import dataclass, replace
from functools import partial
from statistics import geometric_mean

import torch
from rich import box
from rich.console import Console
from rich.table import Table

from bench._common_operators import OPERATORS, RANDOM, Inputs
from foothill.demo.speed.timing import median_seconds

SIDES = {"middling": 512, "large": 2048}
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
LAYOUTS = ("dense", "transposed")
MEAN_TARGET, LEAST_TARGET = 1.2, 0.5
ROUNDS, TURN = 3, 0.005
# Of the largest element. Convolution's factors are rounded to HF32, as on the chip.
TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 2e-2}
MOMENT_TOLERANCE = 0.02


@dataclass(frozen=True)
class Rivals:
    npu: Inputs
    cpu: Inputs
    reference: Inputs  # the same values in fp32


def _rivals(side: int, dtype: torch.dtype, layout: str) -> Rivals:
    torch.manual_seed(0)
    x, y, target = torch.randn(3, side, side).to(dtype)
    tensors = {
        "x": x,
        "y": y,
        "target": target,
        "positive": (torch.rand(side, side) + 0.5).to(dtype),
        "mask": torch.rand(side, side) < 0.5,
        "rows": torch.randperm(side),
        "places": torch.rand(side, side).argsort(0 if layout == "transposed" else 1),
    }

    def on(device: str, floats: torch.dtype) -> Inputs:
        moved = {
            name: tensor.to(device, floats if tensor.is_floating_point() else tensor.dtype, copy=True)
            for name, tensor in tensors.items()
        }
        return Inputs(**{name: each.t() if layout == "transposed" else each for name, each in moved.items()})

    return Rivals(on("npu", dtype), on("cpu", dtype), on("cpu", torch.float32))


def _is_right(name: str, rivals: Rivals) -> bool:
    got, want = (
        OPERATORS[name](replace(inputs, target=inputs.y.clone())).cpu().double()
        for inputs in (rivals.npu, rivals.reference)
    )
    if name in RANDOM:
        return all(abs(a - b) < MOMENT_TOLERANCE for a, b in zip(torch.std_mean(got), torch.std_mean(want)))
    allowed = TOLERANCES[rivals.cpu.x.dtype] * want.abs().max()
    return got.shape == want.shape and bool((got - want).abs().max() <= allowed)


def _speedup(name: str, rivals: Rivals) -> float:
    calls = [partial(OPERATORS[name], inputs) for inputs in (rivals.npu, rivals.cpu)]
    ours, theirs = median_seconds(calls, ROUNDS, TURN)
    return theirs / ours


def _cell(speedup: float | None) -> str:
    if speedup is None:
        return "[bold red]WRONG"
    return f"{'[bold red]' if speedup < LEAST_TARGET else ''}{speedup:.2f}"


def run(console: Console, only: str) -> bool:
    table = Table("operator", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    cells: dict[str, list[str]] = {name: [] for name in OPERATORS}
    speedups: dict[str, float | None] = {}
    for size, dtype, layout in itertools.product(SIDES, DTYPES, LAYOUTS):
        labels = {name: f"{name} {size} {dtype} {layout}" for name in OPERATORS}
        if not any(only in label for label in labels.values()):
            continue
        table.add_column(f"{size}\n{dtype}\n{layout}", justify="right")
        rivals = _rivals(SIDES[size], DTYPES[dtype], layout)
        for name, label in labels.items():
            if only in label:
                speedups[label] = _speedup(name, rivals) if _is_right(name, rivals) else None
            cells[name].append(_cell(speedups[label]) if label in speedups else "")
    for name, row in cells.items():
        if any(row):
            table.add_row(name, *row)
    measured = {label: speedup for label, speedup in speedups.items() if speedup is not None}
    if measured:
        console.print(table)
        slowest = min(measured, key=measured.__getitem__)
        below = sum(speedup < LEAST_TARGET for speedup in measured.values())
        console.print(f" geometric mean {geometric_mean(measured.values()):.2f}x, target {MEAN_TARGET}x")
        console.print(
            f" least {measured[slowest]:.2f}x ({slowest}); {below} of {len(measured)} below {LEAST_TARGET}x"
        )
    return len(measured) == len(speedups)
