"""By-name dropout, what is fused with it, and random choice."""

import math

import numpy as np
import torch
from torch.nn import functional

from harness.accuracy import NARROW_SUMS, SUMS
from harness.dtypes import BOOL, F16, F32, I32, MODEL_FLOATS, U8
from harness.entries import op, refused
from harness.tensors import host

npu = torch.ops.npu
KEPT = 0.75
COUNT = 4096


def bits_of(mask, shape=(-1,)):
    bits = torch.from_numpy(np.unpackbits(mask.byte().numpy(), bitorder="little"))
    return bits if shape == (-1,) else bits[: math.prod(shape)].view(shape)


def expect_share(kept):
    assert set(kept.unique().tolist()) == {0, 1}
    assert abs(kept.double().mean() - KEPT) < 6 * math.sqrt(KEPT * (1 - KEPT) / COUNT)


op(
    "StatelessDropOutGenMask",
    lambda *_: torch.zeros(COUNT // 8, dtype=U8),
    lambda _: [([4, COUNT // 4], host(KEPT, F32), host(7, I32), host(0, I32), [0, 12])],
    (F32,),
    check=lambda got, *_: expect_share(bits_of(got[0])),
    client=lambda shape, *_: npu._npu_dropout(torch.zeros(shape).npu(), 1 - KEPT)[1],
    client_mode="jit",
)
op(
    "DropOutGenMaskV3",
    lambda *_, **__: torch.zeros(COUNT, dtype=U8),
    lambda _: [([COUNT], host(KEPT, F32), {"seed": 2, "seed2": 0})],
    (F32,),
    repeatable=False,
    check=lambda got, *_, **__: expect_share(got[0]),
    client=lambda shape, *_, **__: npu._dropout_with_byte_mask(torch.zeros(shape).npu(), 1 - KEPT)[1],
)
op(
    "DropOutDoMask",
    lambda x, mask, kept: x * bits_of(mask, x.shape) / kept,
    lambda make: [(make((5, 9)), make.index((16,), 256).byte(), host(KEPT, F32))],
    MODEL_FLOATS,
    client=lambda x, mask, _: npu.npu_dropout_do_mask(x, mask, 1 - KEPT)[0],
    bad=lambda make: [refused("mask", make((9,)), make((1,), U8), host(KEPT, F32), outputs=[make((9,))])],
)
op(
    "DropOutDoMaskV3",
    lambda x, mask, kept: x * mask / kept,
    lambda make: [(make((5, 9)), make.mask((5, 9)).byte(), host(KEPT, F32))],
    MODEL_FLOATS,
    client=lambda x, mask, _: npu._dropout_with_byte_mask_backward(x, mask, 1 - KEPT),
    bad=lambda make: [refused("mask", make((9,)), make((8,), U8), host(KEPT, F32), outputs=[make((9,))])],
)


def byte_dropout(x, mask, kept):
    return x * mask[: x.numel()].view(x.shape) / kept


def softmax_and_dropout(x1, x2, mask, alpha, input_keep_prob, axis):
    chances = (x1 + alpha * x2).softmax(*axis)
    return chances, byte_dropout(chances, mask, input_keep_prob)


op(
    "AxpyWithSoftmaxAndDropOutDoMask",
    softmax_and_dropout,
    lambda make: [
        (
            make((5, 9)),
            make((5, 9)),
            make.mask((128,)).byte(),
            {"alpha": 0.5, "input_keep_prob": KEPT, "axis": [axis]},
        )
        for axis in (0, -1)
    ],
    MODEL_FLOATS,
    client=lambda x1, x2, _, alpha, axis, **__: npu.npu_dropout_with_add_softmax(
        x2, x1, alpha, 1 - KEPT, *axis
    )[1],
)
op(
    "DropoutWithMulsAndSoftmaxGrad",
    lambda dy, mask, y, alpha, input_keep_prob, axes: (
        alpha * torch._softmax_backward_data(byte_dropout(dy, mask, input_keep_prob), y, *axes, y.dtype)
    ),
    lambda make: [
        (
            make((5, 9)),
            make.mask((128,)).byte(),
            make((5, 9)).softmax(1),
            {"alpha": 0.5, "input_keep_prob": KEPT, "axes": [-1]},
        )
    ],
    MODEL_FLOATS,
    accuracy=SUMS,
    client=lambda *given, alpha, axes, **_: npu.npu_dropout_with_add_softmax_backward(
        *given, alpha, 1 - KEPT, *axes
    )[0],
)


def check_choice(got, _, x, count):
    places, valid = got
    found = min(count, int(x.sum()))
    assert valid.tolist() == [True] * found + [False] * (count - found)
    assert not places[found:].any()
    chosen, true = places[:found].tolist(), x.nonzero().tolist()
    assert all(chosen.count(place) == 1 and place in true for place in chosen)
    assert (chosen == true[:found]) == (found == len(true))


op(
    "RandomChoiceWithMask",
    lambda x, count: (torch.zeros(count, x.ndim, dtype=I32), torch.zeros(count, dtype=BOOL)),
    lambda make: [(make.mask((8, 9)), {"count": count}) for count in (12, 70, 80)],
    (BOOL,),
    out=(I32, BOOL),
    repeatable=False,
    expand=False,
    check=check_choice,
    client="npu_random_choice_with_mask",
)

SIZES = {"attn_head_num": 2, "attn_dim_per_head": 16, "src_len": 32, "tgt_len": 16}
TOO_LARGE = "torch_npu takes no fewer than 16 heads of 16, which is too large a sample"
WIDTH = 32
SCORES = (1, 2, 16, 32)


def attentions(make):
    rows = [make((length, WIDTH)) for length in (16, 32, 32)]
    weights = [make((WIDTH, WIDTH)) / 8 for _ in range(4)]
    biases = [make((WIDTH,)) for _ in range(4)]
    mask = make.index((math.prod(SCORES) // 8,), 256).byte()
    form = {**SIZES, "keep_prob": KEPT, "softmax_use_float": True}
    yield *rows, *weights[:3], make(SCORES), weights[3], *biases, mask, form


def attended(query, key, value, wq, wk, wv, hidden, wo, bq, bk, bv, bo, mask, **_):
    q, k, v = (
        functional.linear(*each).view(1, -1, 2, 16).transpose(1, 2)
        for each in ((query, wq, bq), (key, wk, bk), (value, wv, bv))
    )
    chances = (q / 4 @ k.mT + hidden).softmax(-1)
    kept = chances * bits_of(mask, SCORES) / KEPT
    context = (kept @ v).transpose(1, 2).reshape(-1, WIDTH)
    return functional.linear(context, wo, bo), mask, q / 4, k, v, chances, kept, context


op(
    "MultiHeadAttention",
    attended,
    attentions,
    (F16, F32),
    out=(None, U8, None, None, None, F32, None, None),
    accuracy=NARROW_SUMS,
    no_client=TOO_LARGE,
)


def attention_gradients(make):
    *inputs, form = next(attentions(make))
    _, mask, *saved = attended(*(each.double() for each in inputs))
    saved = [each.to(F32 if place == 3 else make.dtype).contiguous() for place, each in enumerate(saved)]
    yield (
        *inputs[:6],
        inputs[7],
        *saved,
        make((16, WIDTH)),
        mask.byte(),
        {**form, "bias_grad_mask": [True] * 4},
    )


def attended_back(query, key, value, wq, wk, wv, wo, q, k, v, chances, kept, context, dy, mask, **_):
    mixed = (dy @ wo).view(1, -1, 2, 16).transpose(1, 2)
    scores = torch._softmax_backward_data(mixed @ v.mT * bits_of(mask, SCORES) / KEPT, chances, -1, dy.dtype)
    flows = [
        each.transpose(1, 2).reshape(-1, WIDTH) for each in (scores @ k / 4, scores.mT @ q, kept.mT @ mixed)
    ]
    return (
        *(flow.T @ rows for flow, rows in zip([*flows, dy], (query, key, value, context), strict=True)),
        *(flow @ weight for flow, weight in zip(flows, (wq, wk, wv), strict=True)),
        *(flow.sum(0, keepdim=True) for flow in [*flows, dy]),
    )


op(
    "MultiHeadAttentionGrad",
    attended_back,
    attention_gradients,
    (F32, F16),
    accuracy=lambda query, *_, **__: SUMS if query.dtype == F32 else NARROW_SUMS,
    no_client=TOO_LARGE,
)
