"""Kernels written in Triton beside Foothill's own operators."""

from collections.abc import Callable, Iterator

import torch
import torch_npu
from rich.console import Console

from bench._verdict import verdict
from foothill.demo.speed.timing import median_seconds

MOST_RATIO = 1.5
Rival = Callable[[], torch.Tensor]


def _cases(dtype: torch.dtype) -> Iterator[tuple[str, Rival, Rival]]:
    from bench import _triton_kernels as kernels

    def launched(kernel: object, grid: tuple[int, ...], inputs: list[torch.Tensor], *more: float) -> Rival:
        def launch() -> torch.Tensor:
            out = torch.empty_like(inputs[0])
            kernel[grid](*inputs, out, *more)  # type: ignore[index]
            return out

        return launch

    x, y = torch.randn(2, 2048, 2000).to(dtype).npu()
    row, few = y[0], y[0, :16]
    yield "add, 4M", launched(kernels.add, (1000,), [x, y], x.numel(), 4096), lambda: x + y
    yield "softmax, 2048 x 2000", launched(kernels.softmax, (2048,), [x], 2000, 2048), lambda: x.softmax(1)
    yield (
        "rms norm, 2048 x 2000",
        launched(kernels.rms_norm, (2048,), [x, row], 2000, 2048),
        lambda: torch_npu.npu_rms_norm(x, row)[0],
    )
    a, b = (torch.randn(2, 1024, 1024) / 8).to(dtype).npu()
    yield "matmul, 1024", launched(kernels.matmul, (8, 8), [a, b], 1024, 128), lambda: a @ b
    q, k, v = torch.randn(3, 1, 8, 1024, 64).to(dtype).npu()
    yield (
        "attention, 8 x 1024 x 64",
        launched(kernels.attention, (16, 8), [q, k, v], 1024, 0.125, 64, 64),
        lambda: torch_npu.npu_fusion_attention(q, k, v, 8, "BNSD", scale=0.125)[0],
    )
    yield "add, 16", launched(kernels.add, (1,), [few, few], 16, 16), lambda: few + few


def run(console: Console, only: str) -> bool:
    console.print(f" {'':<34}{'Triton, ms':>12}{'built in, ms':>14}{'ratio':>8}  target {MOST_RATIO}x")
    all_right = True
    for dtype in (torch.float32, torch.bfloat16):
        for name, kernel, operator in _cases(dtype):
            label = f"{name}, {str(dtype).removeprefix('torch.')}"
            if only not in label:
                continue
            error = max(4 * torch.finfo(dtype).eps, 1e-4)
            is_right = torch.allclose(kernel().cpu(), operator().cpu(), rtol=error, atol=error)
            theirs, ours = median_seconds([kernel, operator])
            console.print(
                f" {label:<34}{theirs * 1e3:>12.3f}{ours * 1e3:>14.3f}{theirs / ours:>7.2f}x"
                f"  {verdict(theirs / ours <= MOST_RATIO, is_right)}"
            )
            all_right &= is_right
    return all_right
