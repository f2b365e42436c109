"""torch_npu's fused operators, beside the same steps in PyTorch on the CPU."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import torch_npu
from rich.console import Console
from torch import Tensor

from bench._enlarged import tensors_in
from bench._ratios import Ratios, is_near

ROUNDS = 5
ROWS = (8, 2048)
WIDTH, EXPERTS, WORDS = 1024, 8, 151936
LARGEST_ERROR = 2e-2

Function = Callable[..., Any]


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.addcmul(x * cos, torch.cat([-second, first], -1), sin)


def _quantized(x: Tensor) -> Tensor:
    return (x.float() * (127 / x.abs().amax(-1, keepdim=True).float())).round_().char()


def _filtered(x: Tensor, p: Tensor, k: Tensor) -> Tensor:
    best, places = x.topk(int(k.max()))
    shares = best.softmax(-1)
    best.masked_fill_(shares.cumsum(-1) - shares >= p[:, None], -torch.inf)
    return torch.full_like(x, -torch.inf).scatter_(1, places, best)


def _by_expert(x: Tensor, weights: Tensor, ends: Tensor) -> Any:
    return torch_npu.npu_grouped_matmul([x], [weights], group_list=ends, split_item=2, group_type=0)


def _cases(rows: int) -> Iterator[tuple[str, Function, Function, list[Tensor]]]:
    """Each has a function for the device, one for the CPU, and their arguments."""
    x, y = torch.randn(2, rows, WIDTH).bfloat16()
    gain, bias = torch.randn(2, WIDTH).bfloat16()
    weights = torch.randn(EXPERTS, WIDTH, WIDTH).bfloat16()
    codes = torch.randint(-128, 128, (rows + WIDTH, WIDTH), dtype=torch.int8)
    scales = torch.rand(WIDTH).bfloat16() + 0.5
    experts = torch.randint(EXPERTS, (rows, 2), dtype=torch.int32)
    angles = torch.randn(1, rows, 1, 64).bfloat16()
    samples = min(rows, 64)
    yield "rms_norm", torch_npu.npu_rms_norm, lambda x, g: F.rms_norm(x, g.shape, g, 1e-6), [x, gain]
    yield (
        "add_rms_norm",
        torch_npu.npu_add_rms_norm,
        lambda x, y, g: F.rms_norm(x + y, g.shape, g, 1e-6),
        [x, y, gain],
    )
    yield (
        "add_layer_norm",
        torch_npu.npu_add_layer_norm,
        lambda x, y, g, b: F.layer_norm(x + y, g.shape, g, b),
        [x, y, gain, bias],
    )
    yield "swiglu", torch_npu.npu_swiglu, lambda x: F.silu(x[:, : WIDTH // 2]).mul_(x[:, WIDTH // 2 :]), [x]
    yield (
        "rotary_mul",
        torch_npu.npu_rotary_mul,
        _rotated,
        [x.view(1, rows, -1, 64), angles.cos(), angles.sin()],
    )
    yield "dynamic_quant", torch_npu.npu_dynamic_quant, _quantized, [x]
    yield (
        "quant_matmul",
        partial(torch_npu.npu_quant_matmul, output_dtype=torch.bfloat16),
        lambda a, b, s: torch._int_mm(a, b).bfloat16().mul_(s),
        [codes[:rows], codes[rows:], scales],
    )
    yield (
        "weight_quant_batchmatmul",
        torch_npu.npu_weight_quant_batchmatmul,
        lambda x, b, s: (x @ b.bfloat16()).mul_(s),
        [x, codes[rows:], scales],
    )
    yield (
        "grouped_matmul",
        _by_expert,
        lambda x, w, _: (x.view(EXPERTS, -1, WIDTH) @ w).view_as(x),
        [x, weights, torch.arange(1, EXPERTS + 1) * rows // EXPERTS],
    )
    yield (
        "moe_gating_top_k_softmax",
        partial(torch_npu.npu_moe_gating_top_k_softmax, k=8),
        lambda x: x.softmax(-1).topk(8),
        [x[:, :128].float()],
    )
    yield (
        "moe_token_permute",
        torch_npu.npu_moe_token_permute,
        lambda x, e: x.index_select(0, e.flatten().argsort(stable=True) // 2),
        [x, experts],
    )
    yield (
        "cross_entropy_loss",
        torch_npu.npu_cross_entropy_loss,
        lambda x, t: F.cross_entropy(x, t)[None],
        [x.float(), experts[:, 0].long()],
    )
    yield (
        "top_k_top_p",
        torch_npu.npu_top_k_top_p,
        _filtered,
        [torch.randn(samples, WORDS), torch.full((samples,), 0.9), torch.full((samples,), 50).int()],
    )


def run(console: Console, only: str) -> bool:
    torch.manual_seed(0)
    ratios = Ratios(console, ROUNDS)
    for rows in ROWS:
        for name, fused, recipe, arguments in _cases(rows):
            if only in name:
                calls = [partial(fused, *(x.npu() for x in arguments)), partial(recipe, *arguments)]
                got, want = (tensors_in(call())[0] for call in calls)
                ratios.add(
                    f"{name}, {'few' if rows == ROWS[0] else 'many'} rows",
                    calls,
                    is_near(got, want, LARGEST_ERROR),
                )
    return ratios.finish()
