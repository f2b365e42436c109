"""Quantizing and dequantizing a tensor."""

import itertools

import torch

from harness.accuracy import ELEMENTWISE
from harness.dtypes import BF16, E1M2, E2M1, E4M3FN, E5M2, F16, F32, HALVES, HIF8, I8, I32, U8
from harness.library import NOT_BUILT
from harness.quantized import (
    LARGEST,
    Result,
    codes,
    destination,
    groups_of_rows,
    keyed,
    on_float4_grid,
    scales,
    unpacked,
)
from harness.samples import LARGE

A2 = {"chips": ("910B", "950"), "accuracy": ELEMENTWISE}
A5 = {"chips": ("950",), "accuracy": ELEMENTWISE}


def along(factor, x, axis):
    return 0 if factor is None else factor.reshape(-1, *[1] * (x.dim() - 1 - axis % x.dim()))


def divisions(make):
    for dtype, shape, axis in (
        (I8, (3, 5, 2), 1),
        (U8, (7,), 0),
        (I32, (2, 3), -2),
        (I8, (0, 3), 1),
        (I8, LARGE, 1),
    ):
        factors = {"scales": scales(make, (shape[axis],)), "zeroPoints": make((shape[axis],), I32)}
        yield {"x": make(shape), "dtype": dtype, "axis": axis} | factors
    yield {
        "x": make.of([0.5, 1.5, 2.5, -0.5, 6e4, -6e4]),
        "scales": make.of([1], F32),
        "dtype": I8,
        "axis": 0,
    }
    yield {"x": make.of([6e4, -6e4]), "scales": make.of([2**-20], F32), "dtype": I32, "axis": 0}


def divided(v, call):
    # A chip divides in fp32, and int32 keeps every bit of that.
    y = (v.x / along(v.scales, v.x, v.axis)).float() + along(v.zeroPoints, v.x, v.axis)
    limits = torch.iinfo(call.dtype)
    return Result(y.double().round().clamp(limits.min, limits.max).long(), call.dtype)


def divided_on_npu(torch_npu, t, _):
    dtype = {I8: torch.qint8, U8: torch.quint8, I32: torch.qint32}[t.dtype]
    return torch_npu.npu_quantize(t.x, t.scales, t.zeroPoints, dtype, t.axis)


def bad_divisions(make):
    good = next(divisions(make)) | {"out": make((3, 5, 2), I8)}
    yield "scales", good | {"scales": make((4,), F32)}
    yield "axis", good | {"axis": 3}
    yield "out", good | {"dtype": U8}


keyed("aclnnQuantize", divided, divisions, (F32, *HALVES), divided_on_npu, bad_divisions)


def multiplications(*dtypes):
    def calls(make):
        for dtype in dtypes:
            for shape, axis in ((16,), -1), ((3, 1), -2):
                factors = {"scale": make(shape, low=1, high=60), "offset": make(shape)}
                yield {"x": make((3, 16)), "roundMode": "round", "dstType": dtype, "axis": axis} | factors
        yield {"x": make((9,)), "scale": make((1,)), "roundMode": "floor", "dstType": I8, "axis": -1}

    return calls


def multiplied(v, _):
    y = v.x * v.scale + (0 if v.offset is None else v.offset)
    return Result(y.floor() if v.roundMode == "floor" else y, v.dstType)


def multiplied_on_npu(torch_npu, t, _):
    return torch_npu.npu_quantize(t.x, t.scale, t.offset, destination(t.dstType), t.axis, False)


def bad_multiplications(make):
    good = next(multiplications(I8)(make)) | {"y": make((3, 16), I8)}
    yield "scale", good | {"scale": make((16,), F32), "offset": None}
    yield "roundMode", good | {"roundMode": "up"}
    yield "sqrtMode", good | {"sqrtMode": True}, {"status": NOT_BUILT}
    words = {"x": make((3, 12)), "scale": make((1,)), "offset": None, "dstType": I32, "y": make((3, 1), I32)}
    yield "multiple of 8", good | words


for dtypes, bad, fields in ((I8, I32), bad_multiplications, A2), ((E4M3FN, E5M2, HIF8), None, A5):
    keyed(
        "aclnnAscendQuantV3",
        multiplied,
        multiplications(*dtypes),
        HALVES,
        multiplied_on_npu,
        bad,
        client_when=lambda call: call.roundMode == "round",
        **fields,
    )

keyed(
    "aclnnAscendQuant",
    multiplied,
    lambda make: [call for call in multiplications(I8)(make) if call["axis"] == -1],
    (F16,),
    no_client="torch_npu prefers V3",
    **A2,
)


def float4_roundings(make):
    x = make.of([0.2, 0.25, -0.25, 0.75, 1.25, -1.3, 1.75, 2.5, -2.5, 3.5, 5, -5, 4.1, 7, -9, 0])
    for dtype, mode in itertools.product((E2M1, E1M2), ("round", "floor", "ceil", "trunc")):
        yield {"x": x, "scale": make.of([1]), "roundMode": mode, "dstType": dtype, "axis": -1}


keyed(
    "aclnnAscendQuantV3",
    lambda v, _: Result(on_float4_grid(v.x, v.dstType, v.roundMode), v.dstType),
    float4_roundings,
    (F32,),
    no_client="torch_npu has no choice of rounding",
    **A5,
)


def restorations(make):
    for dtype in I8, I32:
        factors = {"scale": make((16,), F32), "offset": make((16,), F32)}
        yield {"x": codes(make, (2, 3, 16), dtype), "dstType": make.dtype} | factors
    yield {"x": codes(make, (5,), I8), "scale": make((1,), BF16), "dstType": make.dtype}


def restored(v, call):
    x = unpacked(v.x) if call.dtype_of("x") == I32 else v.x
    return Result((x + (0 if v.offset is None else v.offset)) * v.scale, v.dstType)


keyed(
    "aclnnAscendAntiQuant",
    restored,
    restorations,
    HALVES,
    lambda torch_npu, t, _: torch_npu.npu_anti_quant(t.x, t.scale, offset=t.offset, dst_dtype=t.dstType),
    **A2,
)


def group_calls(make):
    for dtype, offset in (I8, make((1,))), (I32, None):
        factors = {
            "scale": make((3, 8), low=1, high=9),
            "offset": offset,
            "groupIndex": make.of([1, 1, 5], I32),
        }
        yield {"x": make((5, 8)), "dstType": dtype} | factors


keyed(
    "aclnnGroupQuant",
    lambda v, _: Result(
        v.x * v.scale[groups_of_rows(v.groupIndex, 0, 5)] + (0 if v.offset is None else v.offset), v.dstType
    ),
    group_calls,
    (F32, F16),
    lambda torch_npu, t, _: torch_npu.npu_group_quant(
        t.x, t.scale, t.groupIndex, offset=t.offset, dst_dtype=destination(t.dstType)
    ),
    **A2,
)


def dynamic_calls(dtypes, modes=("pertoken",)):
    def calls(make):
        for dtype, mode, symmetric in ((d, m, s) for d in dtypes for m in modes for s in (True, False)):
            call = {"x": make((2, 3, 16)), "dstType": dtype, "isSymmetrical": symmetric, "quantMode": mode}
            yield call | ({"smoothScales": make((3 if mode == "perchannel" else 16,))} if symmetric else {})
        symmetric = call | {"isSymmetrical": True}
        yield symmetric | {"smoothScales": make((3, 16)), "groupIndex": make.of([1, 4, 6], I32)}
        yield symmetric | {"x": torch.zeros((2, 8), dtype=make.dtype)}
        yield symmetric | {"x": make((131, 520))}

    return calls


def dynamic(v, _):
    x, top = v.x, v.dstTypeMax or LARGEST[v.dstType]
    if v.groupIndex is not None:
        x = x * v.smoothScales[groups_of_rows(v.groupIndex, 0, 6)].view(x.shape)
    elif v.smoothScales is not None:
        x = x * (v.smoothScales[:, None] if v.quantMode == "perchannel" else v.smoothScales)
    axes = {"pertoken": -1, "perchannel": -2, "pertensor": tuple(range(x.dim()))}[v.quantMode]

    def statistic(values):
        return Result(values.reshape(1) if v.quantMode == "pertensor" else values.squeeze(axes), F32)

    if v.isSymmetrical:
        scale = x.abs().amax(axes, keepdim=True) / top
        return Result((x / scale).nan_to_num(0), v.dstType), statistic(scale)
    scale = (x.amax(axes, keepdim=True) - x.amin(axes, keepdim=True)) / (2 * top + (v.dstType in (I8, I32)))
    offset = top - x.amax(axes, keepdim=True) / scale
    return Result(x / scale + offset, v.dstType), statistic(scale), statistic(offset)


def dynamic_on_npu(torch_npu, t, _):
    function = torch_npu.npu_dynamic_quant if t.isSymmetrical else torch_npu.npu_dynamic_quant_asymmetric
    options = {"smooth_scales": t.smoothScales, "group_index": t.groupIndex, "quant_mode": t.quantMode}
    return function(t.x, dst_type=destination(t.dstType), dst_type_max=t.dstTypeMax or 0.0, **options)


def bad_dynamic_calls(make):
    good = {"x": make((3, 8)), "dstType": I8, "yOut": make((3, 8), I8), "scaleOut": make((3,), F32)}
    yield "DT_FLOAT,", good | {"x": make((3, 8), F32)}
    yield "smoothScales", good | {"smoothScales": make((7,))}
    yield (
        "groupIndex",
        good | {"smoothScales": make((2, 8)), "groupIndex": make.of([1, 4], I32)},
        {"deferred": True},
    )


# The asymmetric formula gives nothing for a constant row.
keyed(
    "aclnnDynamicQuantV2",
    dynamic,
    dynamic_calls((I32, I8)),
    HALVES,
    dynamic_on_npu,
    bad_dynamic_calls,
    expand=False,
)
WHOLE_AXES = dynamic_calls((E4M3FN, I8), ("perchannel", "pertensor"))
keyed(
    "aclnnDynamicQuantV3",
    dynamic,
    WHOLE_AXES,
    (F16,),
    chips=("950",),
    no_client="torch_npu prefers V4",
    expand=False,
)


def lowered_calls(make):
    yield from WHOLE_AXES(make)
    yield {
        "x": make((3, 8)),
        "dstType": HIF8,
        "isSymmetrical": True,
        "quantMode": "pertoken",
        "dstTypeMax": 15.0,
    }


keyed("aclnnDynamicQuantV4", dynamic, lowered_calls, HALVES, dynamic_on_npu, chips=("950",), expand=False)
keyed(
    "aclnnDynamicQuant",
    dynamic,
    lambda make: (
        {
            "x": make((3, 8)),
            "smoothScales": smooth,
            "dstType": I8,
            "isSymmetrical": True,
            "quantMode": "pertoken",
        }
        for smooth in (None, make((8,)))
    ),
    (F16,),
    chips=("910B",),
    no_client="torch_npu prefers V2",
)
