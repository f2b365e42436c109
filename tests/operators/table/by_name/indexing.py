"""By-name operators behind torch_npu's older npu_ functions."""

import numpy as np
import torch
from torch.nn import functional

from harness.accuracy import EXACT, SUMS
from harness.dtypes import F16, F32, FLOATS, I32, REALS, U8
from harness.entries import faults, op, refused
from harness.samples import unary

aten, npu = torch.ops.aten, torch.ops.npu


def filled(*arguments, **_):
    return all(each.numel() > 0 for each in arguments if isinstance(each, torch.Tensor))


def moving(name, reference, samples, dtypes=REALS, **fields):
    op(name, reference, samples, dtypes, accuracy=EXACT, **fields)


def pairs(make):
    yield from ((make(x.shape), x) for x in unary(make))


op("Swish", functional.silu, unary, FLOATS, client="npu_silu", client_when=filled)
op(
    "SwishGrad",
    lambda dy, x, _: aten.silu_backward(dy, x),
    lambda make: ((dy, x, functional.silu(x)) for dy, x in pairs(make)),
    FLOATS,
    client="npu_silu_backward",
    client_when=filled,
)
op("Mish", functional.mish, unary, FLOATS, client="npu_mish", client_when=filled)
op("MishGrad", aten.mish_backward, pairs, FLOATS, client="npu_mish_backward", client_when=filled)
op(
    "SoftmaxCrossEntropyWithLogits",
    lambda x, labels: (functional.cross_entropy(x, labels, reduction="none"), x.softmax(1) - labels),
    lambda make: [(make((3, 7)), make((3, 7)).softmax(1))],
    FLOATS,
    accuracy=SUMS,
    client="npu_softmax_cross_entropy_with_logits",
)


def confusions(make):
    yield make((2, 3, 4)), {"perm": [2, 0, 1], "shape": [8, 3], "transpose_first": True}
    yield make((6, 4)), {"perm": [2, 0, 1], "shape": [2, 3, 4], "transpose_first": False}


def confused(x, perm, shape, transpose_first):
    return x.permute(perm).reshape(shape) if transpose_first else x.reshape(shape).permute(perm)


moving("ConfusionTransposeD", confused, confusions, client="npu_confusion_transpose")
moving(
    "aclnnConfusionTranspose",
    confused,
    lambda make: ((x, *form.values()) for x, form in confusions(make)),
    chips=("950", "910B"),
    client="npu_confusion_transpose",
)
moving(
    "ReverseV2",
    torch.flip,
    lambda make: [(make((3, 4, 5)), axes) for axes in ([0], [-1, 1])],
    client_mode="jit",
)
moving(
    "Pad",
    lambda x, amounts: functional.pad(x, amounts[2:] + amounts[:2]),
    lambda make: [(make((3, 4)), [1, 0, 2, 3])],
    client="npu_pad",
)
moving(
    "OneHotD",
    lambda x, on, off, depth, **_: torch.where(x[..., None] == torch.arange(depth), on, off),
    lambda make: [(make.index((2, 3), 6).int(), make((1,)), make((1,)), {"depth": 5, "axis": -1})],
    (F32,),
    client=lambda x, on, off, depth, axis: npu.npu_one_hot(x, axis, depth, on.item(), off.item()),
)


def extreme(name, function, on_npu):
    moving(
        name,
        lambda x, dimension, keep_dims: tuple(function(x, dimension, keep_dims))[::-1],
        lambda make: [(make((3, 4, 5)), {"dimension": axis, "keep_dims": axis == 1}) for axis in (0, 1, -1)],
        out=(I32, None),
        client=lambda x, dimension, keep_dims: getattr(npu, on_npu)(x, dimension, keep_dims)[::-1],
    )


extreme("ArgMaxWithValue", torch.max, "npu_max")
extreme("ArgMinWithValue", torch.min, "npu_min")
moving(
    "ArgMaxGrad",
    lambda x, index, new, dimension: x.scatter(
        dimension, index.unsqueeze(dimension), new.unsqueeze(dimension)
    ),
    lambda make: [
        (make((4, 4, 3)), make.index((4, 3), 4).int(), make((4, 3)), {"dimension": axis}) for axis in (0, -2)
    ],
    client=lambda *tensors, dimension: npu.npu_scatter(*tensors, dimension),
    bad=lambda make: [
        faults(
            "indices",
            make((2, 3)),
            make.of([0, 3], I32),
            make((2,)),
            {"dimension": 1},
            outputs=[make((2, 3))],
        )
    ],
)
moving(
    "SortV2",
    lambda x, axis, descending: x.sort(axis, descending).values,
    lambda make: [(make((5, 9)), {"axis": axis, "descending": axis == 0}) for axis in (0, -1)],
    client=lambda x, axis, descending: npu.npu_sort_v2(x, dim=axis, descending=descending),
)


def ranges(make):
    for starts, ends, axis in (([[0, 2], [1, 5]], [[3, 2], [2, 9]], 2), ([[1], [2]], [[3], [4]], 1)):
        yield make((2, 5, 7)), make.of(starts, I32), make.of(ends, I32), make((2,)), {"axis": axis}


def filled_ranges(x, starts, ends, values, axis):
    x = x.clone()
    for row, value in enumerate(values):
        for item, start, end in zip(x, starts[row].expand(len(x)), ends[row].expand(len(x)), strict=True):
            item.movedim(axis - 1, 0)[start:end] = value
    return x


moving("MaskedFillRange", filled_ranges, ranges, client="npu_masked_fill_range")
op(
    "StrideAdd",
    lambda x1, x2, **_: functional.pad(x1[:, 16:], [0, 0, 0, 0, 0, 0, 0, 12]) + x2[:, :32],
    lambda make: [
        (make((2, 36, 2, 3, 1)), make((2, 48, 2, 3, 1)), {"x1_c1_offset": 1, "x2_c1_offset": 0, "c1_len": 2})
    ],
    FLOATS,
    client=lambda *tensors, **blocks: npu.npu_stride_add(*tensors, *blocks.values()),
)
moving(
    "SignBitsPack",
    lambda x, size: torch.from_numpy(np.packbits(x.numpy() >= 0, bitorder="little")).view(size, -1),
    lambda make: [(make((17,)), {"size": 1}), (make((32,)).round(), {"size": 2})],
    (F32, F16),
    out=U8,
    client="npu_sign_bits_pack",
    bad=lambda make: [refused("size", make((24,)), {"size": 2}, outputs=[make((2, 1), U8)])],
)
moving(
    "SignBitsUnpack",
    lambda x, size, **_: torch.from_numpy(np.unpackbits(x.byte().numpy(), bitorder="little") * 2.0 - 1).view(
        size, -1
    ),
    lambda make: [(make.index((6,), 256).byte(), {"size": 4, "dtype": make.dtype})],
    (F32, F16),
    client="npu_sign_bits_unpack",
)
moving(
    "NPUAllocFloatStatus",
    lambda: torch.zeros(8),
    lambda _: [()],
    (F32,),
    client=lambda: npu.npu_alloc_float_status(torch.zeros(1).npu()),
)


def calibrations(make):
    for with_offset in (True, False):
        data = make((20, 30)) + 0.5
        bounds = data.min().view(1), data.max().view(1)
        search = {"search_range": [0.5, 1.5], "search_step": 0.125, "with_offset": with_offset}
        shares = {"min_percentile": 127 / 128, "max_percentile": 127 / 128}
        yield data, *bounds, data.histc(32).cumsum(0).int(), {**shares, **search}


def calibrated(
    data, least, most, counts, min_percentile, max_percentile, search_range, search_step, with_offset
):
    low, high = (
        least + (most - least) * (counts < share * data.numel()).sum() / len(counts)
        for share in (1 - min_percentile, max_percentile)
    )

    def trial(factor):
        scale = (high * factor - low) / 255 if with_offset else high.maximum(-low) * factor / 127
        offset = -128 - (low / scale).round() if with_offset else scale * 0
        restored = (((data / scale).round() + offset).clamp(-128, 127) - offset) * scale
        return (restored - data).norm(), scale, offset

    return min(map(trial, np.arange(*search_range, search_step).tolist()))[1:]


op(
    "IFMR",
    calibrated,
    calibrations,
    (F32,),
    expand=False,
    client=lambda *tensors, search_range, **rest: npu.npu_ifmr(
        *tensors, search_start=search_range[0], search_end=search_range[1], **rest
    ),
)
