import torch

from harness.accuracy import EXACT
from harness.dtypes import REALS
from harness.entries import op, refused


def shuffles(make):
    yield make((2, 6, 3, 4)), 3
    yield make((1, 4, 5)), 4
    yield make((0, 4, 2, 2)), 2


def bad_shuffles(make):
    yield refused("groups", make((1, 4, 2)), 3, make((1, 4, 2)))


def projections(make):
    yield make((2, 5, 36)), make((36,)), 3
    yield make((1, 1, 6)), make((6,)), 1


def bad_projections(make):
    yield refused("numHeads", make((1, 2, 12)), make((12,)), 3, *(make((1, 3, 2, 1)) for _ in range(3)))


op("aclnnChannelShuffle", torch.channel_shuffle, shuffles, REALS, accuracy=EXACT, bad=bad_shuffles)
op("aclnnTransformBiasRescaleQkv", torch._transform_bias_rescale_qkv, projections, bad=bad_projections)
