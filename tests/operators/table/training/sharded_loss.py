"""Cross entropy over a vocabulary that is split among devices."""

import numpy as np
import torch
from torch.nn import functional

from harness.accuracy import SUMS
from harness.dtypes import BF16, F16, F32, I32, I64, MODEL_FLOATS, U8
from harness.entries import faults, op, refused

npu = torch.ops.npu
ROWS, WIDTH, WORDS = 11, 8, 130


def factors(make):
    """Small whole numbers, whose products need no rounding."""
    return make((ROWS, WIDTH), low=-2, high=2).round(), make((WORDS, WIDTH), low=-2, high=2).round()


def packed(outside):
    bits = functional.pad(outside, [0, -len(outside) % 8], value=True)
    return torch.from_numpy(np.packbits(bits.numpy(), bitorder="little"))


def shards(make):
    for dtype, first in ((I64, 100), (I32, 0)):
        target = make.index((ROWS,), 300).to(dtype)
        target[:2] = torch.tensor([first, first + WORDS - 1])
        yield *factors(make), target, first, first + WORDS - 1


def statistics(x, weight, target, first, last):
    logits = x @ weight.T
    shifted = logits - logits.amax(1, keepdim=True)
    outside = (target < first) | (target > last)
    word = (target - first) * ~outside
    predicted = shifted[range(len(x)), word] * ~outside
    return logits.amax(1), shifted.exp().sum(1), predicted, packed(outside), word, logits if first else None


def bad_shards(make):
    outputs = *(make((ROWS,), F32) for _ in range(3)), make((2,), U8), make((ROWS,), I64), None
    yield refused("vocabEndIndex", *factors(make), make.index((ROWS,), 9), 5, 4, *outputs)
    yield faults("target", *factors(make), make.index((ROWS,), 9) + WORDS, 0, 999, *outputs)


op(
    "aclnnFusedLinearOnlineMaxSum",
    statistics,
    shards,
    (F16, BF16),
    out=lambda x, _, target, *__: (F32, F32, F32, U8, target.dtype, x.dtype),
    accuracy=SUMS,
    bad=bad_shards,
    client=lambda *given: npu.npu_fused_linear_online_max_sum(*given, given[3] != 0),
)


def chances(logits, largest, total):
    return (logits - largest[:, None]).exp() / total[:, None]


def totals(make):
    for logits in (make((ROWS, WORDS)), None):
        yield make((ROWS,), F32), make.positive((ROWS,), F32), make((ROWS,), F32), 0.0, None, None, logits


op(
    "aclnnFusedCrossEntropyLossWithMaxSum",
    lambda largest, total, predicted, *rest: (
        total.log() - predicted,
        None if rest[-1] is None else chances(rest[-1], largest, total),
    ),
    totals,
    MODEL_FLOATS,
    out=F32,
    client=lambda *given: npu.npu_fused_cross_entropy_loss_with_max_sum(
        *given[:3], vocab_parallel_logits=given[-1]
    ),
)


def gradients(make):
    x, weight = factors(make)
    given = make((ROWS,), F32), x, weight, packed(make.mask((ROWS,))), make.index((ROWS,), WORDS), 0.0
    yield *given, None, None, make((ROWS, WORDS), F32).softmax(1)
    yield *given, make((ROWS,), F32) + 32, make.positive((ROWS,), F32), None


def pulled_back(grad, x, weight, mask, word, _, largest, total, softmax):
    softmax = chances(x @ weight.T, largest, total) if softmax is None else softmax
    inside = torch.from_numpy(np.unpackbits(mask.byte().numpy(), count=ROWS, bitorder="little") == 0)
    flow = (softmax - functional.one_hot(word, WORDS) * inside[:, None]) * grad[:, None]
    return flow @ weight, flow.T @ x


op(
    "aclnnFusedLinearCrossEntropyLossGrad",
    pulled_back,
    gradients,
    (F16, BF16),
    accuracy=SUMS,
    client="npu_fused_linear_cross_entropy_loss_with_max_sum_backward",
)
