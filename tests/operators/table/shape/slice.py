"""Slices. test_slice_routes.py has the choice of route."""

import numpy as np
import torch

from harness.accuracy import EXACT
from harness.dtypes import EVERY, I32, I64, REALS, WIDE_UNSIGNED
from harness.entries import op, refused
from harness.samples import LARGE


def slices(make):
    for bounds in [(-1, 2, 7, 1), (0, 1, 99, 1), (1, -3, -1, 1), (2, -99, 8, 3), (2, 5, 2, 1), (0, 9, 11, 1)]:
        yield make((3, 4, 9)), *bounds
    yield make((5,)), 0, -(2**63), 2**63 - 1, 2**40
    yield make((0, 3)), 1, 0, 2, 1
    yield make(LARGE), -1, 4, 12, 1


def bad_slices(make):
    yield refused("self", make(()), 0, 0, 1, 1, make(()))
    yield refused("dim", make((4,)), 1, 0, 2, 1, make((2,)))
    yield refused("step", make((4,)), 0, 0, 2, 0, make((2,)))
    yield refused("out", make((4,)), 0, 0, 2, 1, make((3,)))


op(
    "aclnnSlice",
    torch.ops.aten.slice,
    slices,
    EVERY + WIDE_UNSIGNED,
    accuracy=EXACT,
    bad=bad_slices,
    no_client="only ggml calls it",
)


def window(x, offsets, size, **_dtypes):
    for axis, (offset, length) in enumerate(zip(offsets, size, strict=True)):
        x = x[(slice(None),) * axis + (slice(offset, None),)]
        x = x if length == -1 else x.narrow(axis, 0, length)
    return x


def windows(make):
    yield make((3, 4, 9)), [1, 0, 2], [2, 4, 5]
    yield make((4, 6)), [-3, -6], [2, 3]
    yield make((4, 6)), [1, -2], [-1, -1]
    yield make((4, 6)), [4, 0], [0, 6]
    yield make((2,) * 10), [0] * 8 + [1, 0], [2] * 8 + [1, 2]
    yield make(()), [], []
    yield make(LARGE), [0, 3], [LARGE[0], 500]


def typed_windows(make):
    yield from windows(make)
    yield make((5,)), [1], [2], {"T": make.dtype, "Index": I64}


def bad_windows(make):
    x, y = make((4, 6)), [make((2, 2))]
    for offsets, size in [([3, 0], [2, 2]), ([-5, 0], [2, 2]), ([0, 0], [2, -2]), ([2**63 - 1, 0], [2, 2])]:
        yield refused("leaves axis", x, offsets, size, outputs=y)
    yield refused("offsets", x, [0], [2, 2], outputs=y)
    yield refused("size", x, [0, 0], [2, 2, 1], outputs=y)
    yield refused("y", x, [0, 0], [2, 3], outputs=y)


def bad_typed_windows(make):
    yield from bad_windows(make)
    yield refused("T is", make((5,)), [1], [2], {"T": I32}, outputs=[make((2,))])


op(
    "Slice",
    window,
    typed_windows,
    EVERY + WIDE_UNSIGNED,
    accuracy=EXACT,
    bad=bad_typed_windows,
    client=lambda x, offsets, size, **_: torch.ops.npu.npu_slice(x, offsets, size),
    # npu_slice allocates its result from the sizes as given.
    client_when=lambda x, offsets, size, **_: min(size, default=0) > 0,
)
op("SliceV2", window, windows, accuracy=EXACT, bad=bad_windows, no_client="only Slice's first route uses it")


def encoded(index):
    """A NumPy index as StridedSlice's three lists and five masks."""

    def mask(holds):
        return sum(1 << bit for bit, item in enumerate(index) if holds(item))

    spans = [
        item if isinstance(item, slice) else slice(item if isinstance(item, int) else 0, 0) for item in index
    ]
    masks = {
        "begin_mask": mask(lambda item: isinstance(item, slice) and item.start is None),
        "end_mask": mask(lambda item: isinstance(item, slice) and item.stop is None),
        "ellipsis_mask": mask(lambda item: item is ...),
        "new_axis_mask": mask(lambda item: item is None),
        "shrink_axis_mask": mask(lambda item: isinstance(item, int)),
    }
    return [s.start or 0 for s in spans], [s.stop or 0 for s in spans], [s.step or 1 for s in spans], masks


INDICES = [
    np.s_[0:3, 1:4, 2:9:3],
    np.s_[1:, :-1, -99:99],
    np.s_[::-1, 3:0:-2, 99:-99:-4],
    np.s_[..., 1::2],
    np.s_[-1, None, ..., 4],
    np.s_[None, 2:1],
    np.s_[1, 2, ..., 3],
]


def strided_slice(x, *lists, **masks):
    (index,) = (index for index in INDICES if encoded(index) == (*lists, masks))
    positions = torch.from_numpy(np.array(np.arange(x.numel()).reshape(x.shape)[index]))  # for negative steps
    return x.take(positions)


def bad_strided_slices(make):
    x, y = make((4,)), [make((2,))]
    yield refused("strides", x, [0], [2], [0], outputs=y)
    yield refused("end", x, [0], [2, 2], [1], outputs=y)
    yield refused("more axes", x, [0, 0], [2, 2], [1, 1], outputs=y)
    yield refused("ellipsis_mask", x, [0, 0], [2, 2], [1, 1], {"ellipsis_mask": 3}, outputs=y)
    yield refused("begin", x, [4], [5], [1], {"shrink_axis_mask": 1}, outputs=[make(())])


op(
    "StridedSlice",
    strided_slice,
    lambda make: ((make((3, 4, 9)), *encoded(index)) for index in INDICES),
    REALS,
    accuracy=EXACT,
    bad=bad_strided_slices,
    client=lambda x, *lists, **_: torch.ops.npu.npu_indexing(x, *lists),
    # npu_indexing works out its result's shape without looking at the masks.
    client_when=lambda *_, **masks: not any(masks.values()),
)


def positional_slices(make):
    for index in INDICES:
        *lists, masks = encoded(index)
        yield make((3, 4, 9)), *lists, *masks.values()


op(
    "aclnnStridedSlice",
    lambda x, *rest: strided_slice(x, *rest[:3], **dict(zip(encoded(())[3], rest[3:], strict=True))),
    positional_slices,
    REALS,
    accuracy=EXACT,
    chips=("950", "910B"),
    client="npu_indexing",
)
