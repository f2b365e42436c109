"""The calls in vllm-ascend's `_310p` folder, with its options. Those of attention are in operators/atb."""

import pytest
import torch
from torch.nn import functional

from harness import client
from harness.formats import FRACTAL_NZ
from harness.processes import Worker

TOKENS, HIDDEN, EXPERTS = 6, 128, 4


def near(got, want, share=4e-3):
    assert (got.cpu().double() - want).norm() <= share * want.norm()


def halves(*shape):
    return torch.randn(shape).half()


def swiglu(x):
    gate, linear = x.chunk(2, -1)
    return functional.silu(gate) * linear


def routed(npu, x):
    """The rows in their experts' order, where each expert's end, and each row's expert."""
    logits = halves(TOKENS, EXPERTS)
    weights, chosen, _ = npu.npu_moe_gating_top_k_softmax(logits.npu(), k=2)
    near(weights, logits.double().softmax(1).topk(2).values)
    rows, _, ends, _ = npu.npu_moe_init_routing_v2(
        x.npu(),
        chosen,
        active_num=TOKENS * 2,
        expert_num=EXPERTS,
        drop_pad_mode=0,
        active_expert_range=[0, EXPERTS],
        quant_mode=-1,
        row_idx_type=0,
    )
    experts, order = chosen.cpu().flatten().sort(stable=True)
    assert torch.equal(rows.cpu(), x[order // 2])
    assert ends.tolist() == experts.bincount(minlength=EXPERTS).cumsum(0).tolist()
    return rows, ends.long(), experts


def experts_in_fp16(npu):
    rows, ends, experts = routed(npu, halves(TOKENS, HIDDEN))
    weight = halves(EXPERTS, HIDDEN, 64) / 8
    blocked = npu.npu_format_cast(weight.npu(), FRACTAL_NZ)
    [y] = npu.npu_grouped_matmul(
        x=[rows], weight=[blocked], split_item=2, group_list_type=0, group_type=0, group_list=ends
    )
    near(npu.npu_swiglu(y), swiglu(torch.einsum("tk,tkn->tn", rows.cpu().double(), weight[experts].double())))


def experts_in_int8(npu):
    rows, ends, experts = routed(npu, halves(TOKENS, HIDDEN))
    weight, scale = torch.randint(-9, 9, (EXPERTS, 64, HIDDEN)).char(), torch.rand(EXPERTS, 64)
    y = npu.npu_quant_grouped_matmul_dequant(
        x=rows,
        quantized_weight=npu.npu_format_cast(weight.npu(), FRACTAL_NZ),
        weight_scale=scale.npu(),
        group_list=ends,
        quant_mode="pertoken",
    )
    exact = torch.einsum("tk,tnk->tn", rows.cpu().double(), weight[experts].double()) * scale[experts]
    near(y, exact, 2e-2)  # the rows are rounded to int8


def static_int8_layer(npu):
    x, steps, offsets = halves(TOKENS, HIDDEN), torch.full((HIDDEN,), 32.0).half(), torch.ones(HIDDEN).half()
    codes = npu.npu_quantize(x.npu(), steps.npu(), offsets.npu(), torch.qint8, -1, False)
    assert torch.equal(codes.cpu(), (x.float() * 32 + 1).round().clamp(-128, 127).char())
    weight, bias = torch.randint(-9, 9, (64, HIDDEN)).char(), torch.randint(-99, 99, (64,)).int()
    packed = torch.full((64,), 2.0**-6).view(torch.int32).long()
    blocked = npu.npu_format_cast(weight.npu(), FRACTAL_NZ)
    y = npu.npu_quant_matmul(codes, blocked.t(), packed.npu(), bias=bias.npu(), output_dtype=torch.float16)
    near(y, (codes.cpu().double() @ weight.double().T + bias) / 64)


def norms(npu):
    x, residual, weight = halves(TOKENS, HIDDEN), halves(TOKENS, HIDDEN), halves(HIDDEN)
    for got, given in [
        (npu.npu_rms_norm(x.npu(), weight.npu(), 1e-6), x),
        (npu.npu_add_rms_norm(x.npu(), residual.npu(), weight.npu(), 1e-6), x + residual),
    ]:
        near(got[0], functional.rms_norm(given.double(), (HIDDEN,), weight.double(), 1e-6))


def rotary_embedding(npu):
    query, key, cos, sin = (halves(1, TOKENS, heads, HIDDEN) for heads in (4, 2, 1, 1))
    for mode, axis, split in ("half", -2, (2, -1)), ("interleave", -1, (-1, 2)):
        results = npu.npu_apply_rotary_pos_emb(query.npu(), key.npu(), cos.npu(), sin.npu(), rotary_mode=mode)
        for got, x in zip(results, (query.double(), key.double()), strict=True):
            first, second = x.unflatten(-1, split).unbind(axis)
            near(got, x * cos + torch.stack([-second, first], axis).flatten(-2) * sin)


def check(name):
    torch.manual_seed(0)
    with client.watched() as texts:
        globals()[name](client.start())
    assert not client.FALLBACK.search("\n".join(texts))


@pytest.fixture(scope="module")
def worker():
    worker = Worker(FOOTHILL_CHIP="310P", TASK_QUEUE_ENABLE=0)
    yield worker
    worker.close()


@pytest.mark.parametrize(
    "layer", [experts_in_fp16, experts_in_int8, static_int8_layer, norms, rotary_embedding]
)
def test_a_layer(worker, layer):
    worker.call("harness.processes:call_in_file", __file__, "check", (layer.__name__,))
