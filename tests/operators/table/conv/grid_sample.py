import itertools
import math

import torch

from harness.accuracy import SUMS
from harness.entries import op, refused

aten = torch.ops.aten
LINEAR, NEAREST, CUBIC = range(3)


def sampler(axes):
    def case(make, planes, size, points, *settings):
        return (
            make((*planes, *size[-axes:])),
            make((planes[0], *points[-axes:], axes), low=-2.3, high=2.3),
            *settings,
        )

    def forward(make):
        filters = (LINEAR, NEAREST, CUBIC) if axes == 2 else (LINEAR, NEAREST)
        for settings in itertools.product(filters, range(3), (False, True)):
            yield case(make, (2, 3), (3, 4, 6), (2, 3, 4), *settings)
        yield case(make, (1, 11), (2, 1, 3), (1, 2, 2), LINEAR, 2, True)
        yield make((1, 2, *[4] * axes)), make((1, *[3] * axes, axes), low=-0.7, high=0.7), LINEAR, 0, False
        yield case(make, (0, 2), (2, 2, 2), (1, 2, 2), LINEAR, 0, False)
        yield case(make, (1, 2), (2, 2, 2), (1, 0, 2), LINEAR, 0, False)
        yield case(make, (3, 9), (4, 9, 12), (1, 30, 41), LINEAR, 1, False)

    def backward(make):
        for index, (x, grid, *settings) in enumerate(forward(make)):
            mask = {0: [False, True], 1: [True, False]}.get(index, [True, True])
            yield make((*x.shape[:2], *grid.shape[1:-1])), x, grid, *settings, mask

    def gradients(*arguments):
        results = getattr(aten, f"grid_sampler_{axes}d_backward")(*arguments)
        return tuple(
            result if wanted else None for result, wanted in zip(results, arguments[-1], strict=True)
        )

    def bad(make):
        x, grid, *_ = next(forward(make))
        out = make((*x.shape[:2], *grid.shape[1:-1]))
        yield refused("grid", x, grid[..., :1], LINEAR, 0, False, out)
        yield refused("interpolationMode", x, grid, 5 - axes, 0, False, out)
        yield refused("paddingMode", x, grid, LINEAR, 3, False, out)
        yield refused("nothing", x[..., :0], grid, LINEAR, 0, False, out)

    name = f"aclnnGridSampler{axes}D"
    entry = op(name, getattr(aten, f"grid_sampler_{axes}d"), forward, accuracy=SUMS, bad=bad)
    op(f"{name}Backward", gradients, backward, accuracy=SUMS)
    return entry


def far_points(make):
    grid = make.of([[[[math.nan, 0.3], [6e4, 0], [0.5, -6e4], [math.nan, math.nan]]]])
    for settings in itertools.product((LINEAR, NEAREST, CUBIC), range(2)):
        yield make((1, 2, 3, 4)), grid, *settings, True


sampler(2).twin(
    "aclnnGridSampler2D",
    reference=lambda x, grid, *settings: aten.grid_sampler_2d(x, grid.nan_to_num(-1), *settings),
    samples=far_points,
    client=aten.grid_sampler_2d,
)
sampler(3)


def transforms(make):
    for size, corners in itertools.product(([2, 3, 4, 5], [1, 1, 1, 3], [2, 1, 2, 3, 4]), (False, True)):
        yield make((size[0], len(size) - 2, len(size) - 1)), size, corners


def bad_transforms(make):
    yield refused("size", make((1, 2, 3)), [1, 2, 2], False, make((1, 2, 2, 2)))
    yield refused("theta", make((1, 3, 4)), [1, 1, 2, 2], False, make((1, 2, 2, 2)))


op("aclnnAffineGrid", aten.affine_grid_generator, transforms, bad=bad_transforms)
