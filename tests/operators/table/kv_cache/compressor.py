"""A cache that keeps one row for several tokens."""

import torch

from harness.accuracy import EXACT
from harness.dtypes import BF16, F32, I32
from harness.quantized import Result, keyed


def steps(make):
    call = {
        "ropeCos": make((22, 6)),
        "ropeSin": make((22, 6)),
        "cuSeqlens": make.of([0, 7, 8, 12, 21, 30], I32),
        "startPos": make.of([0, 4, -1, 17, 0], I32),
        "blockTable": make.of([[4, 0, 1, 2], [3, 3, 3, 3], [5, 5, 5, 5], [1, 2, 6, 7], [8, 8, 8, 8]], I32),
        "blockSize": 2,
        "requests": 4,
    }
    for form, ratio, rows in (1, 2, 9), (2, 3, 7), (2, 3, 3):
        yield call | {"slotFormat": form, "ratio": ratio, "rows": rows}


def metadata(v, call):
    completed = [
        (table, end // v.ratio - 1)
        for table, start, length in zip(
            v.blockTable[: v.requests], v.startPos, v.cuSeqlens.diff(), strict=False
        )
        for end in range(start + 1, start + length + 1)
        if start >= 0 and end % v.ratio == 0
    ]
    cos, sin, slots = torch.ones(v.rows, 1, 1, 6), torch.zeros(v.rows, 1, 1, 6), torch.full((v.rows,), -1)
    for row, (table, position) in enumerate(completed[: v.rows]):
        column, offset = divmod(position, v.blockSize)
        if column < len(table) and table[column] > 0 and position * v.ratio < len(v.ropeCos):
            cos[row], sin[row] = v.ropeCos[position * v.ratio], v.ropeSin[position * v.ratio]
            slots[row] = table[column] * v.blockSize + offset
    if v.slotFormat == 2:
        slots = torch.stack([slots // v.blockSize, slots % v.blockSize], 1)
    return Result(cos, call.dtype_of("ropeCos")), Result(sin, call.dtype_of("ropeCos")), Result(slots, I32)


keyed(
    "aclnnCompressorMetadata",
    metadata,
    steps,
    (BF16, F32),
    accuracy=EXACT,
    no_client="vllm-ascend's extension calls it",
)
