import torch

from harness.accuracy import EXACT, SUMS
from harness.dtypes import BF16, BOOL, F16, F32, F64, FLOATS
from harness.entries import op, refused

aten = torch.ops.aten

# Image shape, then kernel size, dilation, padding and stride.
PATCHES = [
    ((2, 3, 5, 6), [2, 3], [1, 1], [0, 0], [1, 1]),
    ((2, 7, 9), [3, 2], [2, 3], [1, 2], [2, 3]),
    ((1, 2, 1, 11), [1, 3], [1, 1], [1, 0], [1, 2]),
    ((1, 2, 3, 3), [1, 1], [1, 1], [0, 0], [1, 1]),
    ((0, 2, 4, 4), [2, 2], [1, 1], [1, 1], [2, 2]),
    ((2, 5, 31, 33), [3, 3], [1, 1], [1, 1], [1, 1]),
]


def images(make):
    for shape, *settings in PATCHES:
        yield make(shape), *settings


def columns(make):
    for shape, *settings in PATCHES:
        yield make(aten.im2col(torch.zeros(shape), *settings).shape), list(shape[-2:]), *settings


def bad_images(make):
    x, out = make((1, 3, 3)), make((4, 4))
    yield refused("does not fit", x, [4, 4], [1, 1], [0, 0], [1, 1], out)
    yield refused("stride", x, [2, 2], [1, 1], [0, 0], [0, 1], out)
    yield refused("out", x, [2, 2], [1, 1], [1, 1], [1, 1], out)


def bad_columns(make):
    settings = [2, 2], [1, 1], [0, 0], [1, 1]
    yield refused("gradOutput", make((4, 5)), [3, 3], *settings, make((1, 3, 3)))
    yield refused("out", make((4, 4)), [3, 4], *settings, make((1, 3, 3)))


op("aclnnIm2col", aten.im2col, images, (*FLOATS, BOOL), accuracy=EXACT, bad=bad_images)
op("aclnnIm2colBackward", aten.col2im, columns, (F32, BF16, F64, BOOL), accuracy=SUMS, bad=bad_columns)
op("aclnnIm2colBackward", aten.col2im, columns, (F16,), accuracy=EXACT, widen=False)  # rounds after each tap
