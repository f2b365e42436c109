"""Quantized products that quantize x first, permute their factors, accumulate or convolve."""

import torch

from harness.accuracy import SUMS
from harness.client import start
from harness.dtypes import BF16, E2M1, E4M3FN, E5M2, E8M0, F16, F32, HIF8, I8, I32
from harness.entries import op
from harness.library import NOT_BUILT
from harness.quantized import (
    Result,
    client_type,
    codes,
    groups_of_rows,
    keyed,
    nz,
    packed_scale,
    runs_with_scales,
    scale_values,
    scales,
    small_floats,
    stretched,
    unpaired,
)

A2 = {"chips": ("910B", "950")}
A5 = {"chips": ("950",)}
MX_GROUPS = 1 << 32 | 1 << 16 | 32


def float_tokens(*groups):
    """x is a multiple of its scale, give or take a quarter, so that no code is near a tie."""

    def calls(make):
        steps = make((5, 40), I8, -100, 100) + make((5, 40), I8, -1, 1) / 4
        steps[:, 0] = 127
        call = {"x": (steps * 2.0 ** make((5, 1), I8, -8, -6)).to(make.dtype), "transposeWeight": True}
        call |= {"weight": codes(make, (*groups, 6, 40), I8), "weightScale": scales(make, (*groups, 6))}
        call |= {"groupList": torch.tensor([1, 1, 4])} if groups else {}
        yield call | {"xQuantMode": "pertoken"}
        given = {"xScale": make.of([2**-6], F32), "smoothScale": make((40,), low=1, high=2).round()}
        yield call | given | {"xQuantMode": "pertensor"}
        yield call | {
            "xScale": make.of([2**-7] * 5, F32),
            "transposeWeight": False,
            "weight": call["weight"].mT,
        }

    return calls


def quantized_first(v, call):
    x = v.x if v.smoothScale is None else v.x * v.smoothScale
    token = (x.abs().amax(1) / 127 if v.xScale is None else v.xScale)[:, None]
    x = (x / token).round().clamp(-128, 127) * token
    weight = (v.weight.mT if v.transposeWeight else v.weight) * v.weightScale[..., None, :]
    if v.groupList is None:
        return Result(x @ weight, call.dtype_of("x"))
    groups = groups_of_rows(v.groupList, 0, len(x))
    return Result(torch.einsum("mk,mkn->mn", x, weight[groups]) * (groups >= 0)[:, None], call.dtype_of("x"))


def quantized_on_npu(convert):
    def multiplied(torch_npu, t, _):
        options = {"x_scale": t.xScale, "smooth_scale": t.smoothScale, "quant_mode": t.xQuantMode}
        if t.groupList is None:
            return torch_npu.npu_quant_matmul_dequant(t.x, t.weight, t.weightScale, **options)
        return torch_npu.npu_quant_grouped_matmul_dequant(
            t.x, convert(t.weight), t.weightScale, t.groupList, **options
        )

    return multiplied


def bad_tokens(make):
    good = next(float_tokens()(make)) | {"out": make((5, 6))}
    yield "bias", good | {"bias": make((6,), I32)}, {"status": NOT_BUILT}
    yield "pertensor", good | {"xQuantMode": "pertensor"}, {"status": NOT_BUILT}
    yield "xScale", good | {"xScale": make((4,), F32)}
    yield "last axis must be 40", good | {"weight": make((6, 39), I8)}


for name, calls, convert, bad in [
    ("aclnnQuantMatmulDequant", float_tokens(), torch.clone, bad_tokens),
    ("aclnnQuantGroupedMatmulDequant", float_tokens(3), torch.clone, None),
    ("aclnnQuantGroupedMatmulDequantWeightNZ", float_tokens(3), nz, None),
]:
    fields = {"client_when": lambda call: call.transposeWeight, "chips": ("910B", "310P")}
    keyed(name, quantized_first, calls, (F16,), quantized_on_npu(convert), bad, **fields)


def permuted(make, codes_in, depth, columns, order=(0, 1, 2), **more):
    factors = {"x1": codes(make, (3, 2, depth), codes_in)}
    factors["x2"] = codes(make, [(2, depth, columns)[axis] for axis in order], codes_in)
    orders = {"permX1": [1, 0, 2], "permX2": list(order), "permY": [1, 0, 2], "batchSplitFactor": 1}
    return factors | orders | {"dtype": make.dtype} | more


def mx_permutations(make):
    for order, shape in ((0, 1, 2), (2, 2, 16, 2)), ((0, 2, 1), (2, 16, 2, 2)):
        pairs = {
            "x1Scale": small_floats(make, (3, 2, 2, 2), E8M0),
            "x2Scale": small_floats(make, shape, E8M0),
        }
        yield permuted(make, E4M3FN, 128, 16, order, groupSize=32, **pairs)


def permutations(make):
    yield from mx_permutations(make)
    yield permuted(make, HIF8, 9, 5, x2Scale=packed_scale(scales(make, (5,))), dtype=HIF8)
    yield permuted(make, HIF8, 9, 5, (0, 2, 1), x1Scale=scales(make, (1,)), x2Scale=scales(make, (5,)))
    yield permuted(make, E5M2, 512, 128, x1Scale=scales(make, (3,)), x2Scale=scales(make, (128,)))


def permuted_product(v, call):
    x, weight = v.x1, v.x2
    if call.dtype_of("x2Scale") == E8M0:
        x, weight = x * unpaired(v.x1Scale, 2, 128), weight * unpaired(v.x2Scale, v.permX2.index(1), 128)
    else:
        x = x if v.x1Scale is None else x * v.x1Scale[:, None, None]
        weight = (weight.permute(v.permX2) * scale_values(v.x2Scale)).permute(v.permX2)
    return Result(torch.einsum("mbk,bkn->mbn", x, weight.permute(v.permX2)), call.dtype)


def permuted_on_npu(convert):
    def multiplied(torch_npu, t, call):
        pair = {"x1_scale": t.x1Scale, "x2_scale": t.x2Scale}
        if call.groupSize:
            options = {name: scale.view(torch.float8_e8m0fnu) for name, scale in pair.items()}
            options["group_sizes"] = [0, 0, 32]
        else:
            options = pair | dict.fromkeys(["x1_dtype", "x2_dtype"], client_type(call.dtype_of("x1")))
        return torch_npu.npu_transpose_quant_batchmatmul(
            t.x1, convert(t.x2), client_type(call.dtype), perm_x2=t.permX2, **options
        )

    return multiplied


def bad_permutations(make):
    good = next(mx_permutations(make)) | {"out": make((3, 2, 16))}
    yield "permY", good | {"permY": [0, 1, 2]}
    yield "bias", good | {"bias": make((16,), F32)}
    yield "groupSize", good | {"groupSize": 64}
    yield "x2Scale", good | {"x2Scale": small_floats(make, (2, 1, 16, 2), E8M0)}
    yield "[B, 512, 128]", good | {"x1Scale": make((3,), F32), "x2Scale": make((16,), F32), "groupSize": 0}


PERMUTED = "aclnnTransposeQuantBatchMatMul"
keyed(PERMUTED, permuted_product, permutations, (BF16,), permuted_on_npu(torch.clone), bad_permutations, **A5)
keyed(f"{PERMUTED}WeightNz", permuted_product, mx_permutations, (BF16,), permuted_on_npu(nz), **A5)


def batches(make):
    factors = {"x1": codes(make, (3, 4, 40), I8), "x2": codes(make, (3, 40, 6), I8)}
    yield factors | {"x1Scale": scales(make, (3, 4)), "x2Scale": scales(make, (6,), BF16), "dims": [0]}


def bad_batches(make):
    good = next(batches(make)) | {"out": make((4, 6), BF16)}
    yield "x2Scale", good | {"x2Scale": make((6,), F32)}
    yield "axis 1", good | {"dims": [1]}, {"status": NOT_BUILT}


keyed(
    "aclnnQuantMatmulReduceSumWeightNz",
    lambda v, _: Result(torch.einsum("bmk,bkn->mn", v.x1 * v.x1Scale[..., None], v.x2 * v.x2Scale), BF16),
    batches,
    (I8,),
    lambda torch_npu, t, _: torch_npu.npu_quant_matmul_reduce_sum(
        t.x1, nz(t.x2), x1_scale=t.x1Scale, x2_scale=t.x2Scale
    ),
    bad_batches,
    **A2,
)


def two_levels(make):
    call = {"x1": codes(make, (3, 576), E2M1), "x2": codes(make, (4, 576), E2M1), "bias": make((4,), F32)}
    call |= {"x1Level0Scale": make((3, 2), F32), "x1Level1Scale": small_floats(make, (3, 9, 2), E8M0)}
    call |= {"x2Level0Scale": make((2, 4), F32), "x2Level1Scale": small_floats(make, (4, 9, 2), E8M0)}
    call |= {"transposeX2": True, "level0GroupSize": 512, "level1GroupSize": 32, "whole": call["x2"]}
    yield call
    nibbles = call["x2"].tensor
    yield call | {"x2": (nibbles[:, 0::2] | nibbles[:, 1::2] << 4).view(I8)}


def two_level_product(v, _):
    x = v.x1 * unpaired(v.x1Level1Scale, 1, 576) * stretched(v.x1Level0Scale, 1, 512, 576)
    weight = (v.whole * unpaired(v.x2Level1Scale, 1, 576)).T * stretched(v.x2Level0Scale, 0, 512, 576)
    return Result(x @ weight + v.bias, BF16)


def bad_levels(make):
    good = next(two_levels(make)) | {"out": make((3, 4), BF16)}
    yield "x2Level0Scale", good | {"x2Level0Scale": make((4, 2), F32)}
    yield "groups of 256", good | {"level0GroupSize": 256}, {"status": NOT_BUILT}


keyed(
    "aclnnDualLevelQuantMatmulWeightNz",
    two_level_product,
    two_levels,
    (BF16,),
    lambda torch_npu, t, _: torch_npu.npu_dual_level_quant_matmul(
        t.x1, nz(t.x2), t.x1Level0Scale, t.x2Level0Scale, t.x1Level1Scale, t.x2Level1Scale, bias=t.bias
    ),
    bad_levels,
    **A5,
)


def accumulations(make):
    def call(dtype, **more):
        return {
            "x1": codes(make, (3, 70), dtype),
            "x2": codes(make, (70, 5), dtype),
            "yRef": make((3, 5)),
        } | more

    pairs = {"x1Scale": small_floats(make, (3, 2, 2), E8M0), "x2Scale": small_floats(make, (2, 5, 2), E8M0)}
    yield call(E4M3FN, groupSize=MX_GROUPS, **pairs)
    yield call(HIF8, x1Scale=make((1,)), x2Scale=make((1,)))


def added(v, call):
    if call.groupSize:
        return Result(v.yRef + (v.x1 * unpaired(v.x1Scale, 1, 70)) @ (v.x2 * unpaired(v.x2Scale, 0, 70)), F32)
    return Result(v.yRef + v.x1 @ v.x2 * v.x1Scale * v.x2Scale, F32)


def stated_dtypes(call):
    if call.dtype_of("x1") == HIF8:
        return dict.fromkeys(["x1_dtype", "x2_dtype"], client_type(HIF8))
    return dict.fromkeys(["x1_scale_dtype", "x2_scale_dtype"], client_type(E8M0))


def bad_accumulations(make):
    mx, whole = accumulations(make)
    yield "x1", whole | {"x1": mx["x1"]}
    yield "yRef", mx | {"yRef": make((3, 5), F16)}


keyed(
    "aclnnQuantBatchMatmulInplaceAdd",
    added,
    accumulations,
    (F32,),
    lambda torch_npu, t, call: torch_npu.npu_add_quant_matmul_(
        t.yRef,
        t.x1,
        t.x2,
        t.x2Scale,
        x1_scale=t.x1Scale,
        group_sizes=[1, 1, 32] if t.groupSize else None,
        **stated_dtypes(call),
    ),
    bad_accumulations,
    **A5,
)


def depth_groups(make):
    def call(dtype, **more):
        factors = {
            "x1": codes(make, (4, 110), dtype),
            "x2": codes(make, (110, 5), dtype),
            "yRef": make((3, 4, 5), F32),
        }
        return factors | {"groupListType": 0, "groupList": torch.tensor([70, 70, 107])} | more

    yield call(E4M3FN, scale1=small_floats(make, (4, 4, 2), E8M0), scale2=small_floats(make, (4, 5, 2), E8M0))
    counted = {"groupListType": 1, "groupList": torch.tensor([9, 100, 1])}
    yield call(HIF8, scale1=make((3,), F32), scale2=make((3, 5), F32), **counted)


def depth_products(v):
    """[groups, M, N]"""
    ends = v.groupList.cumsum(0) if v.groupListType else v.groupList
    x, weight = v.x1.clone(), v.x2.clone()
    if v.scale2.dim() == 3:
        for part, first in runs_with_scales(ends, 64):
            x[:, part] *= unpaired(v.scale1[:, first:], 1, part.stop - part.start)
            weight[part] *= unpaired(v.scale2[first:], 0, part.stop - part.start)
    groups = groups_of_rows(ends, 0, len(weight))
    y = torch.stack([x[:, groups == group] @ weight[groups == group] for group in range(3)])
    return y if v.scale2.dim() == 3 else y * v.scale1[:, None, None] * v.scale2[:, None]


def bad_depth_groups(make):
    mx, whole = depth_groups(make)
    yield "scale2", mx | {"scale2": small_floats(make, (2, 5, 2), E8M0)}
    yield "scale1", whole | {"scale1": make((4,), F32)}, {"status": NOT_BUILT}
    yield "groupList", mx | {"groupList": torch.tensor([70, 60, 107])}, {"deferred": True}


keyed(
    "aclnnQuantGroupedMatmulInplaceAdd",
    lambda v, _: Result(v.yRef + depth_products(v), F32),
    depth_groups,
    (F32,),
    lambda torch_npu, t, call: torch_npu.npu_add_quant_gmm_(
        t.yRef,
        t.x1,
        t.x2,
        t.scale2,
        t.groupList,
        x1_scale=t.scale1,
        group_list_type=t.groupListType,
        **stated_dtypes(call),
    ),
    bad_depth_groups,
    **A5,
)


def listed_depth_groups(make):
    for call in depth_groups(make):
        lists = {"x": "x1", "weight": "x2", "perTokenScale": "scale1", "scale": "scale2"}
        yield call | {name: [call[other]] for name, other in lists.items()} | {"groupType": 2, "splitItem": 3}


keyed(
    "aclnnGroupedMatmulV4",
    lambda v, _: [Result(depth_products(v), BF16)],
    listed_depth_groups,
    (BF16,),
    no_client="torch_npu keeps the version that a process first chose",
    **A5,
)


def weights(make):
    for groups in (), (2,):
        call = {
            "weight": codes(make, (*groups, 128, 16), E2M1),
            "weightScale": small_floats(make, (*groups, 2, 16, 2), E8M0),
        }
        yield call | {"bias": make((*groups, 16)), "xDtype": E4M3FN, "xScaleDtype": E8M0, "kGroupSize": 32}


def preprocessed_on_npu(torch_npu, t, call):
    nibbles = call.weight.tensor.mT
    weight = (nibbles[..., 0::2] | nibbles[..., 1::2] << 4).contiguous().npu().mT
    scale = t.weightScale.transpose(-2, -3).contiguous().transpose(-2, -3)
    dtypes = map(client_type, (E4M3FN, E2M1, E8M0))
    _, *others = torch_npu.npu_weight_quant_preprocess(
        weight, scale, *dtypes, bias=t.bias, x_scale_dtype=client_type(E8M0)
    )
    return None, *others  # torch_npu cannot fetch a transposed weight in a private format


def bad_weights(make):
    good = next(weights(make))
    good |= {
        "outWeight": make((128, 16), E2M1),
        "outWeightScale": make((2, 16, 2), E8M0),
        "outBias": make((16,)),
    }
    yield "kGroupSize", good | {"kGroupSize": 64}, {"status": NOT_BUILT}


keyed(
    "aclnnWeightQuantPreprocess",
    lambda v, _: (Result(v.weight, E2M1), Result(v.weightScale, E8M0), None, Result(v.bias, BF16)),
    weights,
    (BF16,),
    preprocessed_on_npu,
    bad_weights,
    **A5,
)


def layer(make, dtype, result, **more):
    tensors = {"input": codes(make, (2, 4, 5, 6), dtype), "weight": codes(make, (6, 2, 3, 2), dtype)}
    window = {"stride": [1, 2], "padding": [1, 0], "dilation": [2, 1], "groups": 2}
    return (
        tensors
        | window
        | {"scale": packed_scale(scales(make, (6,))), "roundMode": "rint", "result": result}
        | more
    )


def layers(make):
    yield layer(make, I8, F16, bias=make((6,), I32))
    yield layer(make, E4M3FN, F32)
    yield layer(make, HIF8, HIF8, roundMode="round")


def convolved(x, weight, scale, bias, *window):
    sums = torch.nn.functional.conv2d(
        x.double(), weight.double(), None if bias is None else bias.double(), *window
    )
    return sums * scale_values(scale)[:, None, None]


def convolved_on_npu(torch_npu, t, call):
    options = {"round_mode": t.roundMode, "output_dtype": client_type(call.result), "bias": t.bias}
    if call.result == HIF8:
        options |= dict.fromkeys(["input_dtype", "weight_dtype"], client_type(HIF8))
    return torch_npu.npu_quant_conv2d(
        t.input, t.weight, t.scale, t.stride, t.padding, t.dilation, t.groups, **options
    )


def bad_layers(make):
    good = layer(make, I8, F16, output=make((2, 6, 3, 3), F16))
    yield "offsetx", good | {"offsetx": 1}, {"status": NOT_BUILT}
    yield "scale", good | {"scale": packed_scale(scales(make, (5,)))}


keyed(
    "aclnnQuantConvolution",
    lambda v, call: Result(
        convolved(v.input, v.weight, v.scale, v.bias, v.stride, v.padding, v.dilation, v.groups), call.result
    ),
    layers,
    (I8,),
    convolved_on_npu,
    bad_layers,
    **A5,
)


def named_layers(make):
    call = next(layers(make))
    window = {"strides": [1, 1, 1, 2], "pads": [1, 1, 0, 0], "dilations": [1, 1, 2, 1], "groups": 2}
    yield (
        *(call[name] for name in ("input", "weight", "scale", "bias")),
        window | {"dtype": 1, "round_mode": "rint"},
    )


def window_of(strides, pads, dilations, groups, **_):
    return strides[2:], pads[::2], dilations[2:], groups


op(
    "QuantConv2D",
    lambda *tensors, **attributes: convolved(*tensors, *window_of(**attributes)),
    named_layers,
    (I8,),
    out=F16,
    accuracy=SUMS,
    client=lambda x, weight, scale, bias, **attributes: start().npu_quant_conv2d(
        x, weight, scale, *window_of(**attributes), output_dtype=F16, bias=bias
    ),
    chips=("910B",),
)
