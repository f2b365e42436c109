"""Copies, casts and fills."""

import torch

from harness.accuracy import EXACT
from harness.dtypes import BF16, BOOL, EVERY, F16, F32, I32, I64, WIDE_UNSIGNED, category
from harness.entries import op, refused
from harness.samples import LARGE, SHAPES, unary, with_number
from harness.tensors import host

FRACTAL_NZ = 29
MOVABLE = EVERY + WIDE_UNSIGNED
CLIENT_TARGETS = (F32, F16, I32, I64, BOOL)


def convertible(make, shape, target):
    """Values that `target` can hold: a float outside an integer's range converts to nothing defined."""
    source = make(shape, low=0, high=100) if category(target) == 1 else make(shape)
    return source.real.to(source.dtype) if source.is_complex() and target == BOOL else source


def real_if(values, dst_type):
    return values.real if category(dst_type) < 3 and values.is_complex() else values


def casts(make):
    yield from ((convertible(make, (3, 23), target), target) for target in MOVABLE)
    yield from ((make.special(), target) for target in EVERY if category(target) == 2)
    yield from ((convertible(make, shape, F32), F32) for shape in SHAPES)


def copies(make):
    yield from ((make(shape), make(shape)) for shape in SHAPES)
    yield from ((make((4, 3, 5)), make(shape)) for shape in [(), (5,), (3, 1), (4, 1, 1)])
    yield from ((make(source.shape, target), source) for source, target in casts(make))
    yield make(LARGE[::-1]), make(LARGE).t()


def bad_copies(make):
    yield refused("broadcast", make((2, 3)), make((2, 4)))
    # github.com/sgl-project/sglang/issues/14159
    yield refused("8", make((1,) * 9), make((1,) * 9))


op(
    "aclnnInplaceCopy",
    lambda self, source: real_if(source, self.dtype).expand(self.shape),
    copies,
    MOVABLE,
    accuracy=EXACT,
    bad=bad_copies,
    client=torch.Tensor.copy_,
)


def bad_casts(make):
    yield refused("out", make((2, 3)), I32, make((3, 2), I32))
    # github.com/hiyouga/LlamaFactory/issues/7522 and 4165
    for chip in ("310P", "910"):
        yield refused("DT_BFLOAT16", make((2,)), BF16, make((2,), BF16), chip=chip)


op(
    "aclnnCast",
    real_if,
    casts,
    MOVABLE,
    out=lambda _, target: target,
    accuracy=EXACT,
    bad=bad_casts,
    client="npu_dtype_cast",
    client_when=lambda _, target: target in CLIENT_TARGETS,
)

fill = op("aclnnInplaceFillScalar", torch.Tensor.fill_, with_number, EVERY, accuracy=EXACT, fills=True)
fill.twin("aclnnInplaceFillTensor", samples=lambda make: ((make(shape), make(())) for shape in SHAPES))
fill.twin("aclnnInplaceZero", reference=torch.Tensor.zero_, samples=unary)
fill.twin("aclnnInplaceOne", reference=torch.ones_like, samples=unary, client="one_")


def moving(name, reference, samples, client, **fields):
    op(name, reference, samples, MOVABLE, accuracy=EXACT, client=client, client_mode="jit", **fields)


def has_elements(*arguments, **_):
    return arguments[0].numel() > 1


def cast_format(tensor):
    """With private formats off, the client answers a cast to FRACTAL_NZ with a plain Identity."""
    return torch.ops.npu._npu_format_cast(tensor, FRACTAL_NZ)


def named_casts(make):
    return ((source, {"dst_type": target}) for source, target in casts(make))


def transpositions(make):
    yield from ((make(shape), make.permutation(len(shape)).tolist()) for shape in SHAPES)
    yield make(LARGE), [1, 0]


def bad_transpositions(make):
    yield refused("", make((2, 2)), [0, 0], outputs=[make((2, 2))])
    yield refused("", make((2, 2)), [0, 2], outputs=[make((2, 2))])


def windows(make):
    yield make((40,)), [3, 4], [8, 2], host(5, I64)
    yield make((4, 10)), [2, 5, 3], [0, 1, 1], host(0, I64)
    yield make((6,)), [0, 2], [1, 1], host(0, I64)


def bad_windows(make):
    yield refused("", make((8,)), [3, 3], [3, 1], host(0, I64), outputs=[make((3, 3))])


op(
    "Identity",
    torch.clone,
    unary,
    MOVABLE,
    accuracy=EXACT,
    client=cast_format,
    client_when=lambda x: x.dim() == 2,
)
moving(
    "Cast",
    real_if,
    named_casts,
    lambda source, dst_type: source.to(dst_type),
    out=lambda _, dst_type: dst_type,
    client_when=lambda _, dst_type: dst_type in CLIENT_TARGETS,
)
moving(
    "Fill",
    lambda dims, value: value.expand(dims),
    lambda make: ((list(shape), make(())) for shape in SHAPES),
    lambda dims, value: value.new_empty(dims).fill_(value),
)
moving("ZerosLike", torch.zeros_like, unary, torch.zeros_like)
moving("OnesLike", torch.ones_like, unary, "one_")
moving(
    "Transpose",
    torch.permute,
    transpositions,
    "npu_transpose",
    bad=bad_transpositions,
    client_when=has_elements,
)
moving(
    "AsStrided",
    torch.as_strided,
    windows,
    "npu_stride_copy",
    bad=bad_windows,
)
