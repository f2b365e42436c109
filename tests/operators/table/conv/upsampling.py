import torch

from harness.accuracy import EXACT, SUMS
from harness.dtypes import FLOATS, U8
from harness.entries import op, refused

aten = torch.ops.aten

# Input shape, output size and scales, of which an operator takes the last axes. A scale of 0 is none.
CASES = [
    ((2, 3, 2, 3, 4), (4, 6, 8), (2.0, 2.0, 2.0)),
    ((1, 2, 3, 7, 5), (2, 3, 12), (0.0, 0.0, 0.0)),
    ((1, 2, 3, 5, 7), (4, 8, 4), (1.5, 1.75, 0.625)),
    ((2, 1, 1, 4, 1), (2, 1, 3), (0.0, 0.0, 0.0)),
    ((0, 2, 2, 2, 2), (3, 3, 3), (0.0, 0.0, 0.0)),
]
# Scales that the sizes do not show, on which PyTorch's nearest and antialiasing kernels disagree.
ROUNDED_AWAY = ((1, 1, 3, 3, 4), (3, 6, 4), (1.25, 2.25, 1.125))


def cases(axes, smooth, rounded=False):
    for shape, size, scales in [*CASES, ROUNDED_AWAY] if rounded else CASES:
        for corners in ((False,), (True,)) if smooth else ((),):
            yield [*shape[:2], *shape[-axes:]], list(size[-axes:]), (*corners, *scales[-axes:])


def with_optional_scales(function):
    return lambda *arguments: function(*(None if type(a) is float and a == 0 else a for a in arguments))


def interpolation(name, backward_name, function, axes):
    smooth = "nearest" not in function
    rounded = smooth and not function.endswith("_aa")

    def forward(make):
        for shape, size, rest in cases(axes, smooth, rounded):
            yield make(shape), size, *rest

    def backward(make):
        for shape, size, rest in cases(axes, smooth, rounded):
            yield make((*shape[:2], *size)), size, shape, *rest

    def bad(make):
        shape, size, rest = next(cases(axes, smooth))
        out = make((*shape[:2], *size))
        yield refused("out", make(shape), size, *rest, make(shape))
        yield refused("outputSize", make(shape), [0] * axes, *rest, out)
        yield refused("nothing", make((*shape[:-1], 0)), size, *rest, out)
        yield refused("scale", make(shape), size, *rest[:-1], float("nan"), out)

    accuracy = SUMS if smooth else EXACT
    op(name, with_optional_scales(getattr(aten, function)), forward, accuracy=accuracy, bad=bad)
    return op(
        backward_name, with_optional_scales(getattr(aten, f"{function}_backward")), backward, accuracy=SUMS
    )


interpolation("aclnnUpsampleNearest1dV2", "aclnnUpsampleNearest1dBackward", "upsample_nearest1d", 1)
interpolation("aclnnUpsampleNearest2dV2", "aclnnUpsampleNearest2dBackward", "upsample_nearest2d", 2)
interpolation("aclnnUpsampleNearest3d", "aclnnUpsampleNearest3dBackward", "upsample_nearest3d", 3)
interpolation("aclnnUpsampleLinear1d", "aclnnUpsampleLinear1dBackward", "upsample_linear1d", 1)
interpolation("aclnnUpsampleBilinear2d", "aclnnUpsampleBilinear2dBackwardV2", "upsample_bilinear2d", 2).twin(
    "aclnnUpsampleBilinear2dBackward", no_client="torch_npu prefers V2"
)
interpolation("aclnnUpsampleTrilinear3d", "aclnnUpsampleTrilinear3dBackward", "upsample_trilinear3d", 3)
interpolation("aclnnUpsampleBicubic2d", "aclnnUpsampleBicubic2dBackward", "upsample_bicubic2d", 2)
interpolation("aclnnUpsampleBilinear2dAA", "aclnnUpsampleBilinear2dAABackward", "_upsample_bilinear2d_aa", 2)
interpolation("aclnnUpsampleBicubic2dAA", "aclnnUpsampleBicubic2dAAGrad", "_upsample_bicubic2d_aa", 2)
for count in (1, 2, 3):
    exact = f"aclnnUpsampleNearestExact{count}d"
    interpolation(exact, f"{exact}Backward", f"_upsample_nearest_exact{count}d", count)

op(
    "aclnnUpsampleNearest1d",
    aten.upsample_nearest1d,
    lambda make: ((make(shape), size) for shape, size, _ in cases(1, smooth=False)),
    accuracy=EXACT,
    no_client="torch_npu prefers V2",
)
op(
    "aclnnUpsampleNearest2d",
    aten.upsample_nearest2d,
    lambda make: ((make(shape), size) for shape, size, _ in cases(2, smooth=False)),
    (*FLOATS, U8),
    accuracy=EXACT,
    widen=False,
    no_client="ggml calls it; torch_npu prefers V2",
)
