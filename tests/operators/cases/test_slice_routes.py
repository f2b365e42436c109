"""Slice's choice of route, on each side of each of its conditions."""

import re

import pytest
import torch

from harness.aclnn import call
from harness.by_name import call_by_name
from harness.client import watched
from harness.dtypes import BF16, BOOL, C64, E4M3FN, E8M0, F16, F32, F64, I32, U64
from harness.processes import run_fresh
from harness.tensors import allocate

V2, CORE, CPU = "1: SliceV2 on AI Core", "2: Slice on AI Core", "3: Slice on AI CPU"
ROWS = 131_073  # of 8 elements, just over 2**20 in all
SHORT_ROWS = (F32, (ROWS, 16), (0, 8), (ROWS, 8))
LONG_RUNS = (F32, (1, 49, 49_152), (0, 1, 0), (1, 48, 49_152))  # 9 MiB exactly

# For each chip: the route, then the dtype, shape, offsets and size.
CASES = {
    "910B": [
        (V2, *SHORT_ROWS),
        (CORE, F32, (ROWS - 1, 16), (0, 8), (ROWS - 1, 8)),
        (CORE, F32, (ROWS + 1, 16), (0, 8), (ROWS, 8)),
        (CORE, F32, (ROWS, 16), (0, 4), (ROWS, 12)),
        (CORE, F32, (ROWS, 20), (0, 8), (ROWS, 8)),
        (CORE, F32, (ROWS, 16), (0, 0), (ROWS, 8)),
        (CORE, F32, (ROWS, 24), (0, 16), (ROWS, 8)),
        (V2, F32, (ROWS, 16), (0, -8), (ROWS, -1)),
        (V2, F32, (6000, 192), (0, 1), (6000, 184)),
        (CORE, F32, (6000, 200), (0, 1), (6000, 184)),
        (CORE, F16, *SHORT_ROWS[1:]),
        (V2, F16, (65_537, 32), (0, 16), (65_537, 16)),
        (V2, BF16, (65_537, 32), (0, 16), (65_537, 16)),
        (CORE, I32, *SHORT_ROWS[1:]),
        (V2, *LONG_RUNS),
        (V2, *LONG_RUNS[:3], (1, -1, -1)),
        (CORE, F32, (1, 49, 49_144), (0, 1, 0), (1, 48, 49_144)),
        (CORE, F32, (1, 49, 49_156), (0, 1, 0), (1, 48, 49_156)),
        (CORE, F32, (1, 49, 51_200), (0, 1, 0), (1, 47, 51_200)),
        (CORE, F32, (1, 49, 3, 24_576), (0, 1, 0, 0), (1, 48, 2, 24_576)),
        (CORE, F32, (1, 48, 49_152), (0, 0, 0), (1, 48, 49_152)),
        (V2, F32, (12, 49, 49_152), (0, 1, 0), (12, 48, 49_152)),
        (CORE, F32, (13, 49, 49_152), (0, 1, 0), (13, 48, 49_152)),
        (V2, F32, (1,) * 8 + (49, 49_152), (0,) * 8 + (1, 0), (1,) * 8 + (48, 49_152)),
        (CORE, F16, *LONG_RUNS[1:]),
        (V2, F16, (1, 97, 49_152), (0, 1, 0), (1, 96, 49_152)),
        (CORE, F32, (), (), ()),
        *((CORE, dtype, (4,), (1,), (2,)) for dtype in (BOOL, U64, BF16)),
        *((CPU, dtype, (4,), (1,), (2,)) for dtype in (F64, C64)),
    ],
    "910_93": [(V2, *SHORT_ROWS), (V2, *LONG_RUNS)],
    "950": [(CORE, *SHORT_ROWS), *((CORE, dtype, (4,), (1,), (2,)) for dtype in (BF16, E4M3FN, E8M0))],
    "910": [(CORE, *SHORT_ROWS), (CPU, F64, (4,), (1,), (2,))],
}


def logged_routes(dtype, shape, offsets, size):
    """By name, and through aclnnSlice too if the window cuts one axis."""
    wanted = torch.empty(shape, device="meta")[tuple(slice(offset, None) for offset in offsets)].shape
    wanted = [whole if length == -1 else length for length, whole in zip(size, wanted, strict=True)]
    x, y = allocate(shape, dtype), allocate(wanted, dtype)
    cut = [axis for axis, length in enumerate(shape) if wanted[axis] != length]
    with watched() as texts:
        call_by_name("Slice", [x, offsets, size], [y])
        if len(cut) == 1:
            start = offsets[cut[0]]
            call("aclnnSlice", x, cut[0], start, start % shape[cut[0]] + wanted[cut[0]], 1, y)
    routes = re.findall(r"Slice takes route (.*)", texts[0])
    assert len(routes) == (2 if len(cut) == 1 else 1)
    return set(routes)


def check_routes(chip):
    wrong = [(found, case) for route, *case in CASES[chip] if (found := logged_routes(*case)) != {route}]
    assert not wrong, wrong


@pytest.mark.c_interface
@pytest.mark.parametrize("chip", CASES)
def test_routes(chip):
    run_fresh(check_routes, chip, FOOTHILL_CHIP=chip, ASCEND_GLOBAL_LOG_LEVEL=0)
