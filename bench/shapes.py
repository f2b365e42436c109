"""`linear` and causal attention in fp32, from one row or a few tokens to thousands."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from rich.console import Console

from bench._ratios import Ratios, is_near

ROUNDS = 5
ROWS = (1, 4, 16, 64, 128, 512, 2048)
WEIGHTS = ((3072, 768), (768, 3072), (1536, 576))
TOKENS = (16, 64, 128, 256, 1024, 4096)
HEADS, HEAD_SIZE = 8, 64

Case = tuple[str, Callable[..., torch.Tensor], list[tuple[int, ...]]]


def _cases() -> Iterator[Case]:
    for outputs, inputs in WEIGHTS:
        for rows in ROWS:
            yield (
                f"linear {rows} x {inputs} x {outputs}",
                F.linear,
                [(rows, inputs), (outputs, inputs)],
            )
    yield "linear 64 x 64 x 64", F.linear, [(64, 64)] * 2
    attend = partial(F.scaled_dot_product_attention, is_causal=True)
    for tokens in TOKENS:
        yield (
            f"attention {tokens}",
            attend,
            [(1, HEADS, tokens, HEAD_SIZE)] * 3,
        )


def run(console: Console, only: str) -> bool:
    ratios = Ratios(console, ROUNDS)
    for label, function, shapes in _cases():
        if only in label:
            inputs = [torch.randn(shape) for shape in shapes]
            ours, theirs = (partial(function, *(x.to(device) for x in inputs)) for device in ("npu", "cpu"))
            ratios.add(label, [ours, theirs], is_near(ours(), theirs(), 1e-5))
    return ratios.finish()
