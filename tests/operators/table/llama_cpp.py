"""The forms in which llama.cpp calls operators and torch_npu never does: mixed dtypes, and up to 8 axes."""

import torch
import torch.nn.functional as F

from harness.accuracy import EXACT, NARROW_SUMS, SUMS
from harness.dtypes import BF16, F16, F32, I8, I32, I64
from harness.entries import op
from harness.tensors import unspecified

ALLOW_DOWN_PRECISION, USE_FP16 = 1, 2


def used(name, reference, samples, dtype=F32, **fields):
    op(name, reference, samples, (dtype,), chips=("910B",), no_client="llama.cpp's form", **fields)


def product(name, x_shape, weight_shape, mode):
    def samples(make):
        return [(make(x_shape), make(weight_shape, dtype), mode) for dtype in (F16, BF16, F32)]

    used(name, lambda x, weight, _: x @ weight, samples, out=F32, accuracy=NARROW_SUMS)


product("aclnnMm", (3, 40), (40, 17), USE_FP16)
product("aclnnBatchMatMul", (1, 1, 40), (3, 40, 17), USE_FP16)  # one token meets several experts
product("aclnnMatmul", (2, 2, 3, 2, 10, 8), (2, 1, 3, 1, 8, 5), ALLOW_DOWN_PRECISION)  # shared key heads

# Q8_0 blocks by their scales, which is rounded to fp16 as in PyTorch; positions by frequencies; and a repeat
# along each of ggml's four axes.
used("aclnnMul", torch.mul, lambda make: [(make((3, 2, 32)), make((3, 2, 1), F16))], I8, out=F32, widen=False)
used("aclnnMul", torch.mul, lambda make: [(make((1, 5, 1, 1)), make((4,), F32))], I32, out=F32)
used("aclnnMul", torch.mul, lambda make: [(make((2,) * 8), make((1, 2) * 4))])
used(
    "aclnnInplaceAdd",
    lambda scores, mask, _: scores + mask,
    lambda make: [(make((2, 1, 3, 2, 4, 9)), make((1, 1, 1, 2, 4, 9), F16), 1.0)],
    out=F32,
)

used("aclnnGtScalar", lambda x, n: (x > n).double(), lambda make: [(make((4, 9)), 0.0)], accuracy=EXACT)
used("aclnnEqTensor", lambda a, b: (a == b).long(), lambda make: [(make((99,)) % 3, make((99,)) % 3)], I32)
used("aclnnArgMax", torch.argmax, lambda make: [(make.distinct((1, 1, 3, 9)), 3, False)], out=I32)
used(
    "aclnnReduceSum",
    lambda x, axes, keep, _: x.sum(axes, keep),
    lambda make: [(make((1, 2, 3, 4)), [0, 1, 2, 3], True, I64)],
    I32,
    out=I64,
)

used(
    "aclnnLayerNorm",
    lambda x, shape, weight, bias, eps: (F.layer_norm(x, shape, eps=eps), None, None),
    lambda make: [(make((1, 2, 3, 20)), [20], None, None, 1e-5)],
    accuracy=SUMS,
)
used(
    "aclnnRmsNorm",
    lambda x, gain, eps: (F.rms_norm(x, gain.shape, gain, eps), unspecified(x.shape[:-1], F32)),
    lambda make: [(make((1, 2, 3, 20)), torch.ones(20), 1e-5)],
    accuracy=SUMS,
)

used(
    "aclnnInplaceIndexCopy",
    torch.index_copy,
    lambda make: [(make((6, 9)), 0, make.of([4, 0], I32), make((2, 9)))],
    F16,
    accuracy=EXACT,
)
