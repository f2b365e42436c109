"""The best rates that this machine shows just now, whether under PyTorch or under Foothill."""

from functools import partial

import torch

from foothill.demo.speed.timing import median_seconds

DEVICES = ("cpu", "npu")


def flops(precision: str) -> float:
    """Of a large square product."""
    side, dtype = 1536, torch.bfloat16 if precision == "bf16" else torch.float32
    squares = [torch.rand(side, side).to(device, dtype) for device in DEVICES]
    return 2 * side**3 / min(median_seconds([partial(torch.mm, x, x) for x in squares], rounds=5))


def bandwidth() -> float:
    """Bytes read in a second, by a sum or a matrix-vector product over more than any cache holds."""
    matrices = [torch.ones(1 << 16, 1 << 11, device=device) for device in DEVICES]
    readers = [read for x in matrices for read in (x.sum, partial(torch.mm, x[:1], x.T))]
    return float(matrices[0].nbytes / min(median_seconds(readers, rounds=5)))
