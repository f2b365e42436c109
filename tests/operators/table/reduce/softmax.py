"""Softmax, log-softmax and their gradients."""

import math

import torch

from harness.accuracy import SUMS
from harness.dtypes import BF16, F16, F32, I32
from harness.entries import op, refused
from harness.samples import LARGE

LINES = [
    ((3, 5), 1),
    ((4, 67), -1),
    ((2, 32), 1),
    ((5, 19), 0),
    ((2, 7, 3, 25), 1),
    ((2, 1, 3), 1),
    ((), 0),
    ((2, 0), 1),
    ((0, 3), 1),
    (LARGE, 0),
    (LARGE, 1),
    ((5, 4099), 1),
    ((4099, 5), 0),
]


def logits(make):
    yield from ((make(shape) * 3, axis) for shape, axis in LINES)
    edges = make.of(
        [[-math.inf, 0, 1], [1e4, 1e4, -1e4], [-math.inf] * 3, [math.nan, 0, 1], [math.inf, 0, 1]]
    )
    yield from ((edges.repeat(1, copies), 1) for copies in (1, 7))
    yield edges.t(), 0


def bad_logits(make):
    yield refused("dim", make((2, 3)), 2, make((2, 3)))
    yield refused("out", make((2, 3)), 1, make((3, 2)))
    yield refused("self", make((2, 3), I32), 1, make((2, 3)))


def bad_gradients(make):
    yield refused("gradOutput", make((2, 1)), make((2, 3)), 1, make((2, 3)))
    yield refused("dim", make((2, 3)), make((2, 3)), -3, make((2, 3)))


def add_entries(name, forward, backward):
    def gradients(make):
        for shape, axis in LINES:
            yield make(shape), forward(make(shape, F32), axis, False).to(make.dtype), axis

    entry = op(name, lambda x, axis: forward(x, axis, False), logits, accuracy=SUMS, bad=bad_logits)
    entry.twin(name, dtypes=(F16, BF16), out=F32, client=lambda x, axis: forward(x, axis, True))
    entry.twin(
        f"{name}Backward",
        reference=lambda dy, y, axis: backward(dy, y, axis, y.dtype),
        samples=gradients,
        bad=bad_gradients,
    )


add_entries("aclnnSoftmax", torch._softmax, torch._softmax_backward_data)
add_entries("aclnnLogSoftmax", torch._log_softmax, torch._log_softmax_backward_data)


def labelled_scores(make):
    for shape in (3, 5), (1, 67), (0, 4), (2, 0), (40, 1000):
        yield make(shape), make(shape, low=0, high=1)
    yield make.of([[-200, 200]]), make.of([[0.5, 0.5]])


def cross_entropy(features, labels):
    return -(labels * features.log_softmax(1)).sum(1), features.softmax(1) - labels


op(
    "aclnnSoftmaxCrossEntropyWithLogits",
    cross_entropy,
    labelled_scores,
    accuracy=SUMS,
    bad=lambda make: [refused("labels", make((2, 3)), make((2, 4)), make((2,)), make((2, 3)))],
    no_client="only llama.cpp calls it",
)
