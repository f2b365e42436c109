"""Operators that sample images: pooling over regions, and deformable convolution."""

import itertools
import math

import torch
from torch.nn import functional

from harness.accuracy import SUMS
from harness.dtypes import F16, F32, F64
from harness.entries import faults, op, refused
from harness.library import NOT_BUILT
from harness.reference import default_dtype, pulled_back

npu = torch.ops.npu
TAKEN = (F32, F16, F64)
IMAGES = (2, 3, 6, 7)


def interpolated(image, ys, xs, padding):
    """Of an image [C, H, W], at places counted in pixels."""
    grid = torch.stack([xs / (image.shape[2] - 1), ys / (image.shape[1] - 1)], -1) * 2 - 1
    return functional.grid_sample(image[None], grid[None], padding_mode=padding, align_corners=True)[0]


def alignments(make):
    rois = make.of([[0, 1, 2, 9, 10.5], [1, -7, -5, 30, 25], [1, 4, 4, 4.5, 4.25], [0, 40, 40, 50, 50]])
    for mode, samples in ((0, 2), (1, 1), (3, 0), (0, 0)):
        sizes = {"spatial_scale": 0.5, "pooled_height": 2, "pooled_width": 3}
        yield make(IMAGES), rois, {**sizes, "sample_num": samples, "roi_end_mode": mode}


def aligned(images, rois, spatial_scale, pooled_height, pooled_width, sample_num, roi_end_mode):
    def places(start, end, bins):
        length = (end - start + (roi_end_mode == 1)) * spatial_scale
        length = length if roi_end_mode == 3 else max(length, 1)
        count = bins * (sample_num or math.ceil(length / bins))
        steps = torch.arange(count, dtype=F64) + 0.5
        return start * spatial_scale - (roi_end_mode == 3) / 2 + steps * length / count

    def pooled(number, left, top, right, bottom):
        ys, xs = torch.meshgrid(
            places(top, bottom, pooled_height), places(left, right, pooled_width), indexing="ij"
        )
        near = (ys >= -1) & (ys <= images.shape[2]) & (xs >= -1) & (xs <= images.shape[3])
        values = interpolated(images[int(number)], ys, xs, "border") * near
        return functional.adaptive_avg_pool2d(values, (pooled_height, pooled_width))

    return torch.stack([pooled(*roi) for roi in rois.tolist()])


def bad_alignments(make):
    images, rois, form = next(alignments(make))
    yield faults("rois", images, rois + 2, form, outputs=[make((4, 3, 2, 3))])


op(
    "ROIAlign",
    aligned,
    alignments,
    TAKEN,
    accuracy=SUMS,
    client="npu_roi_align",
    client_mode="jit",
    bad=bad_alignments,
)
op(
    "ROIAlignGrad",
    lambda dy, rois, xdiff_shape, **form: pulled_back(
        lambda x: aligned(x, rois, **form), dy, dy.new_zeros(xdiff_shape)
    ),
    lambda make: [
        (make((4, 3, 2, 3)), rois, {**form, "xdiff_shape": list(IMAGES)})
        for _, rois, form in alignments(make)
    ],
    TAKEN,
    accuracy=SUMS,
    client="npu_roi_alignbk",
    client_mode="jit",
)
op(
    "aclnnROIAlign",
    aligned,
    lambda make: (
        (images, rois, 0.5, 2, 3, form["sample_num"], form["roi_end_mode"])
        for images, rois, form in alignments(make)
    ),
    TAKEN,
    accuracy=SUMS,
    client="npu_roi_align",
)
op(
    "aclnnROIAlignBackward",
    lambda dy, rois, shape, width, height, scale, *form: pulled_back(
        lambda x: aligned(x, rois, scale, height, width, *form), dy, dy.new_zeros(shape)
    ),
    lambda make: (
        (make((4, 3, 2, 3)), rois, list(IMAGES), 3, 2, 0.5, form["sample_num"], form["roi_end_mode"])
        for _, rois, form in alignments(make)
    ),
    TAKEN,
    accuracy=SUMS,
    client="npu_roi_alignbk",
)

GROUPS = {"spatial_scale": 0.5, "group_size": 2, "output_dim": 3}


def grouped_rois(make):
    return make.of(
        [[[0, 1, 2, 9, 7.25], [0, 3, 3, 3, 3]], [[1, 0, 4, 30, 9], [6, 40, 0, 50, 5]]]
    ).mT.contiguous()


def by_position(images, rois, spatial_scale, group_size, output_dim):
    def cells(start, end, bin_):
        start, end = round(start) * spatial_scale, round(end + 1) * spatial_scale
        step = max(end - start, 0.1) / group_size
        return slice(math.floor(start + bin_ * step), math.ceil(start + (bin_ + 1) * step))

    planes = images.unflatten(1, (output_dim, group_size, group_size))
    means = []
    for number, left, top, right, bottom in rois.mT.flatten(0, 1).tolist():
        for i, j in itertools.product(range(group_size), repeat=2):
            part = planes[
                int(number) % len(images), :, i, j, cells(top, bottom, i), cells(left, right, j)
            ].flatten(1)
            means.append(part.sum(1) / max(part.shape[1], 1))
    return torch.stack(means).view(-1, group_size, group_size, output_dim).permute(0, 3, 1, 2)


op(
    "PSROIPoolingV2",
    by_position,
    lambda make: [(make((2, 12, 6, 7)), grouped_rois(make), GROUPS)],
    TAKEN,
    accuracy=SUMS,
    client="npu_ps_roi_pooling",
)
op(
    "PSROIPoolingGradV2D",
    lambda dy, rois, input_size, **form: pulled_back(
        lambda x: by_position(x, rois, **form), dy, dy.new_zeros(2, 12, *input_size)
    ),
    lambda make: [(make((4, 3, 2, 2)), grouped_rois(make), {**GROUPS, "input_size": [6, 7]})],
    TAKEN,
    accuracy=SUMS,
    client="npu_ps_roi_pooling_backward",
)


def deformations(make):
    for groups, strides, dilations, places in ((1, [1, 1], [1, 1], (6, 5)), (2, [2, 1], [1, 2], (3, 3))):
        form = {
            "ksize": [2, 3],
            "strides": [1, *strides, 1],
            "pads": [1, 1, 0, 0],
            "dilations": [1, *dilations, 1],
        }
        # Odd sixteenths, since the slope jumps at whole numbers.
        offsets = ((make((2, *places, 18 * groups)) * 8).round() + 0.5) / 8
        yield make((2, 5, 7, 4)), offsets, {**form, "deformable_groups": groups}


def deformed(x, offsets, ksize, strides, pads, dilations, deformable_groups):
    def regular(axis):
        starts = torch.arange(offsets.shape[1 + axis]) * strides[1 + axis] - pads[2 * axis]
        return (starts[:, None] + torch.arange(ksize[axis]) * dilations[1 + axis]).flatten()

    parts = offsets.unflatten(3, (3, deformable_groups, *ksize)).permute(0, 4, 3, 1, 5, 2, 6)
    parts = parts.flatten(5).flatten(3, 4).flatten(0, 1)
    groups = x.permute(0, 3, 1, 2).unflatten(1, (deformable_groups, -1)).flatten(0, 1)
    sampled = [
        interpolated(image, down + regular(0)[:, None], across + regular(1), "zeros") * modulation
        for image, (across, down, modulation) in zip(groups, parts, strict=True)
    ]
    return torch.cat(sampled).unflatten(0, (len(x), -1)).permute(0, 2, 3, 1)


def convolution_arguments(x, offsets, ksize, strides, pads, dilations, deformable_groups):
    """Each channel's every tap goes to a channel of its own, so the convolution only moves values."""
    taps = 4 * math.prod(ksize)
    weight = torch.eye(taps).view(taps, 4, *ksize).npu()
    lists = ksize, [1, 1, *strides[1:3]], pads, [1, 1, *dilations[1:3]]
    x, offsets = x.permute(0, 3, 1, 2), offsets.permute(0, 3, 1, 2)
    return weight, x, offsets, lists, deformable_groups


def sampled_on_npu(x, offsets, **form):
    weight, x, offsets, lists, groups = convolution_arguments(x, offsets, **form)
    return npu.npu_deformable_conv2d(x, weight, offsets, None, *lists, 1, groups)[1].permute(0, 2, 3, 1)


def pulled_back_on_npu(dy, x, offsets, **form):
    weight, x, offsets, lists, groups = convolution_arguments(x, offsets, **form)
    dy = dy.permute(0, 3, 1, 2)
    taps = functional.unfold(dy.cpu(), form["ksize"], stride=form["ksize"]).unflatten(2, offsets.shape[2:])
    dx, _, doffsets, _ = npu.npu_deformable_conv2dbk(x, taps.npu(), dy, weight, offsets, *lists, 1, groups)
    return dx.permute(0, 2, 3, 1), doffsets.permute(0, 2, 3, 1)


op("DeformableOffsets", deformed, deformations, (F32, F64), accuracy=SUMS, client=sampled_on_npu)
op(
    "DeformableOffsetsGrad",
    lambda dy, x, offsets, **form: pulled_back(lambda *inputs: deformed(*inputs, **form), dy, x, offsets),
    lambda make: [
        (make((2, offsets.shape[1] * 2, offsets.shape[2] * 3, 4)), x, offsets, form)
        for x, offsets, form in deformations(make)
    ],
    (F32, F64),
    accuracy=SUMS,
    client=pulled_back_on_npu,
)


def convolutions(make):
    for groups, (x, offsets, form) in enumerate(deformations(make), 1):
        tensors = x.permute(0, 3, 1, 2), make((6, 4 // groups, 2, 3)), offsets.permute(0, 3, 1, 2)
        lists = form["ksize"], [1, 1, *form["strides"][1:3]], form["pads"], [1, 1, *form["dilations"][1:3]]
        yield (
            *(each.contiguous() for each in tensors),
            make((6,)) if groups == 1 else None,
            *lists,
            groups,
            groups,
            True,
        )


def convolved(x, weight, offsets, bias, ksize, strides, pads, dilations, groups, deformable_groups, _):
    x, offsets = x.permute(0, 2, 3, 1), offsets.permute(0, 2, 3, 1)
    points = deformed(x, offsets, ksize, strides[1:], pads, dilations[1:], deformable_groups).permute(
        0, 3, 1, 2
    )
    return functional.conv2d(points, weight, bias, ksize, groups=groups), points


def convolution_gradients(make):
    for x, weight, offsets, _, *form in convolutions(make):
        with default_dtype(F64):
            y, points = convolved(x.double(), weight.double(), offsets.double(), None, *form)
        yield x, make(y.shape), points.to(x.dtype).contiguous(), weight, offsets, *form


def bad_convolutions(make):
    x, weight, offsets, bias, *lists, _, _, _ = next(convolutions(make))
    outputs = make((2, 6, 6, 5)), None
    yield refused("groups", x, weight, offsets, bias, *lists, 3, 1, True, *outputs)
    yield refused("offset", x, weight, offsets, bias, *lists, 1, 2, True, *outputs)
    yield refused("modulation", x, weight, offsets, bias, *lists, 1, 1, False, *outputs, status=NOT_BUILT)


ON_950 = {"dtypes": (F32,), "accuracy": SUMS, "chips": ("950", "910B")}
op(
    "aclnnDeformableConv2d",
    convolved,
    convolutions,
    bad=bad_convolutions,
    client="npu_deformable_conv2d",
    **ON_950,
)
op(
    "aclnnDeformableConv2dBackward",
    lambda x, dy, _, weight, offsets, *form: pulled_back(
        lambda *inputs: convolved(*inputs, *form)[0], dy, x, weight, offsets, dy.new_zeros(len(weight))
    ),
    convolution_gradients,
    client="npu_deformable_conv2dbk",
    **ON_950,
)
