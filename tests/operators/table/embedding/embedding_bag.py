import torch

from harness.accuracy import SUMS
from harness.dtypes import I32, I64
from harness.entries import faults, op, refused

aten = torch.ops.aten
SUM, MEAN, MAX = range(3)


def bags(make):
    def case(mode, offsets, weighted=False, last=False, padding=-1, dtype=I64, count=9):
        indices, weights = make.index((count,), 6).to(dtype), make((count,)) if weighted else None
        return make((6, 4)), indices, make.of(offsets, dtype), False, mode, False, weights, last, padding

    for mode in (SUM, MEAN, MAX):
        yield case(mode, [0, 3, 3, 7])
        yield case(mode, [0, 1, 9, 9], last=True, padding=2, dtype=I32)
        yield case(mode, [0, 0], count=0)
    yield case(SUM, [0, 4], weighted=True)
    yield case(MEAN, list(range(0, 3000, 7)), count=3000)


def embedding_bag(weight, indices, offsets, by_frequency, mode, sparse, weights, last, padding):
    """PyTorch's CPU back end fills in only those results that the mode's gradient needs."""

    def results(mode, weights=None):
        return aten._embedding_bag(
            weight, indices, offsets, by_frequency, mode, sparse, weights, last, padding
        )

    count = len(offsets) - last
    output, (_, offset2bag, sizes, winners) = results(mode, weights)[0], results(MAX)
    return output, offset2bag, sizes[:count], winners if mode == MAX else torch.zeros_like(offsets[:count])


def on_npu(*arguments):
    output, offset2bag, *rest = aten._embedding_bag(*arguments)
    return output, offset2bag if offset2bag.numel() else None, *rest


def bad_bags(make):
    def call(indices, offsets, mode=SUM, weights=None):
        outputs = make((2, 3)), *(make.of([0, 0], I64) for _ in range(3))
        return (
            make((4, 3)),
            make.of(indices, I64),
            make.of(offsets, I64),
            False,
            mode,
            False,
            weights,
            False,
            -1,
            *outputs,
        )

    yield faults("indices", *call([0, 4], [0, 1]))
    yield faults("offsets", *call([0, 1], [0, 3]))
    yield faults("offsets", *call([0, 1], [1, 1]))
    yield refused("mode", *call([0, 1], [0, 1], 3))
    yield refused("perSampleWeights", *call([0, 1], [0, 1], MEAN, make((2,))))


op(
    "aclnnEmbeddingBag",
    embedding_bag,
    bags,
    out=lambda _, indices, *__: (None, *[indices.dtype] * 3),
    accuracy=SUMS,
    bad=bad_bags,
    fills=True,
    client=on_npu,
)


def limits(make):
    yield make((6, 5)), make.of([[4, 1], [4, 0]], I64), 2.0, 2.0
    yield make((6, 5)), make.of([5, 2], I32), 0.5, 1.0
    yield make((3, 2)), make.index((0,), 3), 1.0, 3.0


def bad_limits(make):
    yield faults("indices", make((3, 2)), make.of([0, 3], I64), 0.1, 2.0)


op("aclnnEmbeddingRenorm", torch.embedding_renorm_, limits, accuracy=SUMS, bad=bad_limits)
