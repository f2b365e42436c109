"""The 950's low-bit layers from end to end, with weights and scales laid out as model code does it."""

import torch

from harness.dtypes import BF16, E2M1
from harness.low_bit import decoded
from harness.processes import run_fresh

ROWS, DEPTH, COLUMNS = 70, 128, 64
ENDS = [5, 70]
FRACTAL_NZ = 29


def whole_numbers(*shape):
    """Every quantizer here keeps these exactly."""
    return torch.randint(-2, 3, shape).to(BF16)


def float4_experts():
    """Bytes [E, N, K / 2], their scales [E, N, K / 32], the bare values, and the scaled ones."""
    codes = torch.randint(0, 16, (len(ENDS), COLUMNS, DEPTH), dtype=torch.uint8)
    scales = torch.randint(126, 129, (len(ENDS), COLUMNS, DEPTH // 32), dtype=torch.uint8)
    values = decoded(codes, E2M1)
    scaled = values * 2 ** (scales - 127.0).repeat_interleave(32, -1)
    return (codes[..., 0::2] | codes[..., 1::2] << 4).npu(), scales.npu(), values, scaled


def by_experts(x, weights):
    return torch.cat(
        [rows.float() @ weight.T for rows, weight in zip(x.tensor_split(ENDS[:-1]), weights, strict=True)]
    )


def grouped(npu, x, weight, **options):
    ends = torch.tensor(ENDS).npu()
    options = {"group_list": ends, "split_item": 3, "group_type": 0, "output_dtype": BF16} | options
    return npu.npu_grouped_matmul([x], [weight], **options)[0]


def in_blocks(npu, pairs):
    dtypes = {"customize_dtype": torch.float8_e4m3fn, "input_dtype": npu.float4_e2m1fn_x2}
    return npu.npu_format_cast(pairs, FRACTAL_NZ, **dtypes).mT


def paired(scales):
    return scales.unflatten(-1, (-1, 2)).transpose(-3, -2)


def w4a8_product(npu, x, weight, scale):
    codes, token = npu.npu_dynamic_mx_quant(x.npu(), dst_type=torch.float8_e4m3fn)
    dtypes = dict.fromkeys(["scale_dtype", "pertoken_scale_dtype"], npu.float8_e8m0fnu)
    dtypes |= {"x2_dtype": npu.float4_e2m1fn_x2, "output_dtype": BF16}
    return npu.npu_quant_matmul(codes, weight, scale, pertoken_scale=token, group_sizes=[0, 0, 32], **dtypes)


def w4a8_linear(npu, x):
    pairs, scales, _, scaled = float4_experts()
    return w4a8_product(npu, x, in_blocks(npu, pairs[0].clone()), paired(scales[0])), x.float() @ scaled[0].T


def w4a8_preprocessed(npu, x):
    pairs, scales, _, scaled = float4_experts()
    dtypes = torch.float8_e4m3fn, npu.float4_e2m1fn_x2, npu.float8_e8m0fnu
    weight, scale, _, _ = npu.npu_weight_quant_preprocess(
        pairs[0].mT, paired(scales[0]), *dtypes, x_scale_dtype=npu.float8_e8m0fnu
    )
    return w4a8_product(npu, x, weight, scale), x.float() @ scaled[0].T


def w4a8_experts(npu, x):
    pairs, scales, _, scaled = float4_experts()
    codes, token = npu.npu_dynamic_mx_quant(x.npu(), dst_type=torch.float8_e4m3fn)
    options = {"antiquant_scale": [paired(scales)], "per_token_scale": [token]}
    options |= {"per_token_scale_dtype": npu.float8_e8m0fnu, "weight_dtype": npu.float4_e2m1fn_x2}
    return grouped(npu, codes, in_blocks(npu, pairs), **options), by_experts(x, scaled)


def w4a16_linear(npu, x):
    _, scales, values, scaled = float4_experts()
    words = npu.npu_convert_weight_to_int4pack(values[0].npu())
    y = npu.npu_weight_quant_batchmatmul(x.npu(), words.T, scales[0].T, antiquant_group_size=32)
    return y, x.float() @ scaled[0].T


def w4a16_experts(npu, x):
    _, scales, values, scaled = float4_experts()
    blocks = npu.npu_format_cast(values.mT.contiguous().npu(), FRACTAL_NZ, customize_dtype=BF16)
    words = npu.npu_convert_weight_to_int4pack(blocks)
    return grouped(npu, x.npu(), words, antiquant_scale=[scales.mT.contiguous()]), by_experts(x, scaled)


def mxfp8_gradient_of_experts(npu, x):
    dy, ends = whole_numbers(ROWS, COLUMNS), torch.tensor(ENDS, dtype=torch.int32).npu()
    (left, left_scale), (right, right_scale) = (
        npu.npu_grouped_dynamic_mx_quant(each.npu(), ends) for each in (x, dy)
    )
    options = {"scale": [right_scale], "per_token_scale": [left_scale.transpose(0, 1)], "group_type": 2}
    options |= dict.fromkeys(["scale_dtype", "per_token_scale_dtype"], npu.float8_e8m0fnu)
    parts = zip(x.float().tensor_split(ENDS[:-1]), dy.float().tensor_split(ENDS[:-1]), strict=True)
    return grouped(npu, left.T, right, **options), torch.stack([a.T @ b for a, b in parts])


LAYERS = [
    w4a8_linear,
    w4a8_preprocessed,
    w4a8_experts,
    w4a16_linear,
    w4a16_experts,
    mxfp8_gradient_of_experts,
]


def compare(layers):
    import torch_npu

    torch.manual_seed(0)
    for layer in layers:
        got, want = layer(torch_npu, whole_numbers(ROWS, DEPTH))
        assert torch.equal(got.cpu(), want.to(BF16)), layer.__name__


def test_low_bit_layers_give_the_exact_products():
    run_fresh(compare, LAYERS, FOOTHILL_CHIP="950")
