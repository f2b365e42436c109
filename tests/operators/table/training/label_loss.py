import math

import torch

from harness.accuracy import SUMS
from harness.dtypes import I32, I64
from harness.entries import faults, op, refused
from harness.tensors import unspecified

aten = torch.ops.aten


def labellings(make):
    def scores(*shape):
        return make(shape).double().log_softmax(-1).to(make.dtype)

    padded = make.of([[1, 1, 3], [2, 4, 99], [4, 99, 99]], I64)
    yield scores(6, 3, 5), padded, [6, 4, 1], [3, 2, 1], 0, False
    yield scores(5, 3, 4), make.of([0, 1, 1, 0, 2], I32), [5, 3, 5], [3, 0, 2], 3, False
    for zero_infinity in (False, True):  # the first labelling is too long
        yield scores(4, 2, 3), make.of([[1, 1, 1], [1, 2, 1]], I64), [3, 4], [3, 3], 0, zero_infinity
    yield scores(9, 40, 7), make.index((40, 4), 6) + 1, [9] * 40, [4, 2] * 20, 0, False


def alpha_shape(scores, target_lengths):
    return scores.shape[1], scores.shape[0], math.ceil((2 * max(target_lengths) + 1) / 8) * 8


def ctc(scores, targets, input_lengths, target_lengths, *settings):
    losses, _ = aten._ctc_loss(scores, targets, input_lengths, target_lengths, *settings)
    return losses, unspecified(alpha_shape(scores, target_lengths), scores.dtype) if scores.is_cpu else None


def labelling_gradients(make):
    for scores, targets, input_lengths, target_lengths, *settings in labellings(make):
        saved = make(scores.shape[1:2]), make(alpha_shape(scores, target_lengths))
        yield make(scores.shape[1:2]), scores, targets, input_lengths, target_lengths, *saved, *settings


def ctc_gradient(gradient, *arguments):
    inputs, settings = arguments[:4], arguments[6:]
    return aten._ctc_loss_backward(gradient, *inputs, *aten._ctc_loss(*inputs, *settings), *settings)


def bad_labellings(make):
    scores, targets, outputs = make((3, 1, 4)), make.of([[1, 2]], I64), (make((1,)), make((1, 3, 5)))
    yield refused("inputLengths", scores, targets, [4], [2], 0, False, *outputs)
    yield refused("targetLengths", scores, targets, [3], [3], 0, False, *outputs)
    yield refused("blank", scores, targets, [3], [2], 4, False, *outputs)
    yield refused("logAlphaOut", scores, targets, [3], [2], 0, False, outputs[0], make((1, 3, 4)))
    yield faults("label 4", scores, targets + 2, [3], [2], 0, False, *outputs)


op("aclnnCtcLoss", ctc, labellings, accuracy=SUMS, bad=bad_labellings)
op("aclnnCtcLossBackward", ctc_gradient, labelling_gradients, accuracy=SUMS)


def by_name(samples):
    def named(make):
        for *inputs, blank, zero_infinity in samples(make):
            yield *inputs, {"blank": blank, "zero_infinity": zero_infinity}

    return named


def with_attributes(function):
    return lambda *inputs, blank, zero_infinity: function(*inputs, blank, zero_infinity)


op("CTCLossV2", with_attributes(ctc), by_name(labellings), accuracy=SUMS, client_mode="jit")
op(
    "CTCLossV2Grad",
    with_attributes(ctc_gradient),
    by_name(labelling_gradients),
    accuracy=SUMS,
    client_mode="jit",
)


def label_sets(make):
    rows = make.of([[3, 0, -1, 1, 2], [-1, 2, 2, 2, 2], [4, 4, 1, 0, 3], [0, 1, 2, 3, 4]], I64)
    for reduction in range(3):
        yield make((4, 5)), rows, reduction
    yield make((5,)), rows[0], 0
    yield make(()), make.of(0, I64), 1
    yield make.of([[math.nan, 1, 0.5, -math.inf, 2], [1, math.nan, 0, 0, math.inf]]), rows[::2].clone(), 0
    yield make((9, 300)), make.index((9, 300), 301) - 1, 2


def bad_label_sets(make):
    yield faults("target", make((1, 2)), make.of([[0, 2]], I64), 1, make(()), make((1, 2)))
    yield refused("target", make((1, 2)), make.of([[0]], I64), 1, make(()), make((1, 2)))


op(
    "aclnnMultilabelMarginLoss",
    aten.multilabel_margin_loss_forward,
    label_sets,
    accuracy=SUMS,
    bad=bad_label_sets,
)
