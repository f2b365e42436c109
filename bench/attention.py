"""Attention, dropout and random numbers, through the same PyTorch calls on both devices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from rich import box
from rich.console import Console
from rich.table import Table

from foothill.demo.speed.timing import median_seconds

ROUNDS = 5
HEAD_SIZE = 64
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}

Step = Callable[[], Sequence[torch.Tensor]]
Builder = Callable[[str, torch.dtype], Step]


@dataclass(frozen=True)
class Attention:
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    causal: bool = False
    dropout: float = 0
    backward: bool = False

    def __call__(self, device: str, dtype: torch.dtype) -> Step:
        torch.manual_seed(0)

        def noise(heads: int, length: int) -> torch.Tensor:
            return torch.randn(self.batch, heads, length, HEAD_SIZE).to(device, dtype)

        inputs = [noise(self.heads, self.queries), *(noise(self.key_heads, self.keys) for _ in range(2))]
        grad_out = noise(self.heads, self.queries)
        for tensor in inputs:
            tensor.requires_grad_(self.backward)
        attend = partial(
            F.scaled_dot_product_attention, *inputs, None, self.dropout, self.causal, enable_gqa=True
        )
        return lambda: torch.autograd.grad(attend(), inputs, grad_out) if self.backward else [attend()]


def _on_activations(function: Callable[[torch.Tensor], torch.Tensor]) -> Builder:
    def build(device: str, dtype: torch.dtype) -> Step:
        x = torch.ones(2048, 768, dtype=dtype, device=device)
        return lambda: [function(x)]

    return build


CASES: dict[str, Builder] = {
    "train gpt-2, 4 x 128, dropout": Attention(4, 12, 12, 128, 128, causal=True, dropout=0.1, backward=True),
    "train smollm2, 4 x 128": Attention(4, 9, 3, 128, 128, causal=True, backward=True),
    "train smollm2, 1 x 1024": Attention(1, 9, 3, 1024, 1024, causal=True, backward=True),
    "train vit, 2 x 197": Attention(2, 12, 12, 197, 197, backward=True),
    "encode whisper, 1500": Attention(1, 6, 6, 1500, 1500),
    "decode gpt-2, 16 keys": Attention(1, 12, 12, 1, 16),
    "decode gpt-2, 128 keys": Attention(1, 12, 12, 1, 128),
    "decode gpt-2, 1000 keys": Attention(1, 12, 12, 1, 1000),
    "decode smollm2, 128 keys": Attention(1, 9, 3, 1, 128),
    "decode smollm2, 1000 keys": Attention(1, 9, 3, 1, 1000),
    "dropout, 2048 x 768": _on_activations(partial(F.dropout, p=0.1)),
    "randn, 2048 x 768": _on_activations(torch.randn_like),
}


def _agrees(build: Builder, dtype: torch.dtype) -> bool:
    """Random results cannot be compared, and are left to the tests."""
    if not isinstance(build, Attention) or build.dropout:
        return True
    tolerance = max(8 * torch.finfo(dtype).eps, 1e-5)
    pairs = zip(build("npu", dtype)(), build("cpu", torch.float32)(), strict=True)
    return all((got.cpu() - want).abs().max() <= tolerance * want.abs().max() for got, want in pairs)


def run(console: Console, only: str) -> bool:
    table = Table("case", "dtype", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("PyTorch ms", "Foothill ms", "speed"):
        table.add_column(heading, justify="right")
    all_right = True
    for label, build in CASES.items():
        for name, dtype in DTYPES.items():
            if only not in f"{label} {name}":
                continue
            right = _agrees(build, dtype)
            all_right &= right
            theirs, ours = median_seconds([build("cpu", dtype), build("npu", dtype)], ROUNDS)
            speed = f"[bold]{theirs / ours:.1f}x" if right else "[bold red]WRONG"
            table.add_row(label, name, f"{theirs * 1e3:.3f}", f"{ours * 1e3:.3f}", speed)
    console.print(table)
    return all_right
