"""Joining, splitting, repeating and reordering."""

import torch

from harness.accuracy import EXACT
from harness.dtypes import BOOL, EVERY, F16, F32, I32
from harness.entries import op, refused
from harness.samples import LARGE, SHAPES


def cats(make):
    yield [make((2, 3)), make((4, 3))], 0
    yield [make((2, 3, 5)), make((2, 0, 5)), make((2, 17, 5))], -2
    yield [make((0,)), make((3, 1)), make((0,)), make((3, 2))], 1
    yield [make((2,)) for _ in range(70)], 0
    yield [make((0,)), make((0,))], 0
    yield [make((0, 2))], 1
    yield [make(LARGE), make((LARGE[0], 3))], 1
    if make.dtype == F32:
        yield [make((2, 2), I32), make((2, 3)), make((2, 1), F16), make((2, 4), BOOL)], 1


def bad_cats(make):
    yield refused("tensors[1]", [make((2, 3)), make((2, 4))], 0, make((4, 3)))
    yield refused("tensors[1]", [make((2, 3)), make((3,))], 0, make((3, 3)))
    yield refused("tensors[0]", [make(())], 0, make((1,)))
    yield refused("dim", [make((2, 3))], 2, make((2, 3)))
    yield refused("out", [make((2, 3))], 0, make((3, 3)))


op("aclnnCat", torch.cat, cats, EVERY, accuracy=EXACT, bad=bad_cats)


def stacks(make):
    yield from (([make(shape), make(shape), make(shape)], -1) for shape in SHAPES)
    yield from (([make((2, 3)), make((2, 3))], dim) for dim in (0, 1))
    yield [make(()) for _ in range(70)], 0
    if make.dtype == F32:
        yield [make((3,), I32), make((3,))], 0


def bad_stacks(make):
    yield refused("tensors[1]", [make((2,)), make((3,))], 0, make((2, 2)))
    yield refused("dim", [make((2,))], 2, make((1, 2)))


op("aclnnStack", torch.stack, stacks, EVERY, accuracy=EXACT, bad=bad_stacks)


def splits(make):
    yield make((5, 7)), [2, 0, 5], -1
    yield make((4, 2, 3)), [1, 3], 0
    yield make((0, 2)), [0], 0


def bad_splits(make):
    yield refused("splitSize", make((5,)), [2, 2], 0, [make((2,)), make((2,))])
    yield refused("splitSize", make((5,)), [6, -1], 0, [make((6,)), make((1,))])


op(
    "aclnnSplitWithSize",
    lambda self, sizes, dim: list(self.split(sizes, dim)),
    splits,
    EVERY,
    accuracy=EXACT,
    bad=bad_splits,
    no_client="torch_npu chooses it only for inputs larger than this suite sends; test_moves.py has one",
)


def repeats(make):
    yield make((2, 3)), [2, 3]
    yield make((3, 1, 2)), [2, 1, 4, 1]
    yield make(()), [3]
    yield make((2, 3)), [0, 2]
    yield make((2,) * 8), [2] * 3 + [1] * 5
    yield make(LARGE), [1, 2]


def bad_repeats(make):
    yield refused("repeats", make((2, 3)), [2], make((2, 6)))
    yield refused("repeats", make((2,)), [-1], make((2,)))


op("aclnnRepeat", torch.Tensor.repeat, repeats, EVERY, accuracy=EXACT, bad=bad_repeats)


def flips(make):
    yield from ((make(shape), [-1]) for shape in SHAPES)
    yield from ((make((2, 3, 4)), dims) for dims in ([0], [2, 0], [0, 1, 2], []))


def bad_flips(make):
    yield refused("dims", make((2, 3)), [1, -1], make((2, 3)))


op("aclnnFlip", torch.flip, flips, EVERY, accuracy=EXACT, bad=bad_flips)


def rolls(make):
    yield from ((make(shape), [2], []) for shape in SHAPES)
    yield make((3, 4, 5)), [-1, 13], [0, -1]
    yield make((3, 4)), [1, 2, 3], [1, 1, 0]


def bad_rolls(make):
    yield refused("shifts", make((2, 3)), [1, 1], [0], make((2, 3)))
    yield refused("dims", make((2, 3)), [1], [2], make((2, 3)))


op("aclnnRoll", torch.roll, rolls, EVERY, accuracy=EXACT, bad=bad_rolls)


def permutations(make):
    yield from ((make(shape), list(reversed(range(len(shape))))) for shape in SHAPES)
    yield make((3, 19, 35)), [0, -1, 1]


op("aclnnPermute", torch.permute, permutations, EVERY, accuracy=EXACT, no_client="only ggml calls it")


def chunked(make):
    yield [make((5,)), make((7, 3)), make((2, 2, 2))], 0, 3
    yield [make((2, 4)), make((2, 5, 3))], 1, 2
    yield [make(LARGE)], 0, 8


op(
    "aclnnChunkCat",
    torch._chunk_cat,
    chunked,
    EVERY,
    accuracy=EXACT,
    bad=lambda make: [refused("numChunks", [make((2,))], 0, 0, make((1, 2)))],
)


def even_splits(make):
    yield make((5, 7)), 3, -1
    yield make((4, 2, 3)), 2, 0
    yield make((3,)), 9, 0
    yield make((0, 2)), 4, 0


def bad_even_splits(make):
    yield refused("splitSections", make((4,)), 0, 0, [make((4,))])
    yield refused("out", make((4,)), 2, 0, [make((2,))])


op(
    "aclnnSplitTensor",
    lambda self, length, dim: list(self.split(length, dim)),
    even_splits,
    EVERY,
    accuracy=EXACT,
    bad=bad_even_splits,
    no_client="MindSpore calls it",
)


def expansions(make):
    yield make((3, 1)), [2, -1, 4]
    yield make(()), [5]
    yield make((1, 2)), [0, 2]


op(
    "aclnnExpand",
    lambda self, size: self.expand(size).clone(),
    expansions,
    EVERY,
    accuracy=EXACT,
    bad=lambda make: [refused("cannot expand", make((3,)), [4], make((4,)))],
    no_client="MindSpore calls it",
)
