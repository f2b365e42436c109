import math

import torch

from harness.accuracy import SUMS, assert_close
from harness.dtypes import C64, C128, F32, F64, FLOATS, I32, I64, widest
from harness.entries import faults, op, refused
from harness.tensors import unspecified

MATRICES = (*FLOATS, C64, C128)


def with_each(samples, *tails):
    return lambda make: ((*sample, *tail) for tail in tails for sample in samples(make))


def squares(make):
    for *batch, order in [(1,), (4,), (2, 3, 5), (0, 3), (2, 0), (3, 40)]:
        # The flip forces pivoting, and changes the determinant's sign with the order.
        yield (make((*batch, order, order)) / max(2 * order, 1) + torch.eye(order, dtype=make.dtype).flip(0),)


def not_square(make):
    yield refused("square", make((2, 3)), make((2, 3)))
    yield faults("Matrix 1 is singular", make.of([[[2]], [[0]]]), make((2, 1, 1)))


op("aclnnInverse", torch.inverse, squares, MATRICES, accuracy=SUMS, expand=False, bad=not_square)


def positive_definite(make):
    for (a,) in squares(make):
        wide = a.to(widest(a.dtype))
        product = wide @ wide.mH
        for upper in (False, True):
            unread = torch.ones_like(product).triu(1)
            yield ((product + (unread.mT if upper else unread)).to(a.dtype), upper)


def indefinite(make):
    yield faults("positive definite", make.of([[1, 2], [2, 1]]), False, make((2, 2)))


op(
    "aclnnLinalgCholesky",
    lambda a, upper: torch.linalg.cholesky(a, upper=upper),
    positive_definite,
    MATRICES,
    accuracy=SUMS,
    expand=False,
    bad=indefinite,
)


def determinants(make):
    yield from squares(make)
    yield (make.of([[1, 2], [2, 4]]),)


op("aclnnSlogdet", lambda a: tuple(torch.slogdet(a)), determinants, MATRICES, accuracy=SUMS, expand=False)


def rectangles(make):
    for shape in [(1, 1), (5, 3), (3, 5), (2, 4, 4), (3, 0), (0, 3), (0, 2, 2), (2, 50, 24), (34, 41)]:
        yield (make(shape) / 8 + 2 * torch.eye(*shape[-2:], dtype=make.dtype),)


def qr(a, mode):
    return tuple(torch.linalg.qr(a, ("reduced", "complete", "r")[mode]))


op("aclnnLinalgQr", qr, with_each(rectangles, (0,), (1,), (2,)), MATRICES, accuracy=SUMS, expand=False)


def svd(a, full, vectors):
    u, values, vh = torch.linalg.svd(a, full)
    return (values, u, vh.mT) if vectors else (values, unspecified((0,), a.dtype), unspecified((0,), a.dtype))


def check_svd(got, want, a, full, vectors):
    """Singular vectors are not unique, so they must only be orthonormal and rebuild the matrix."""
    assert_close(got[0], want[0], SUMS, [a])
    if vectors:
        values, u, v = (each.double() for each in got)
        count = values.shape[-1]
        rebuilt = (u[..., :count] * values.unsqueeze(-2)) @ v[..., :count].mT
        assert_close(rebuilt.to(a.dtype), a.double(), SUMS, [a, got[0]])
        for basis in (u, v):
            gram = basis.mT @ basis
            assert_close(gram.to(a.dtype), torch.eye(gram.shape[-1], dtype=F64).expand_as(gram), SUMS, [a])


op(
    "aclnnSvd",
    svd,
    with_each(rectangles, (False, True), (True, True), (True, False)),
    (F32, F64),
    check=check_svd,
    client=lambda a, full, vectors: svd(a, full, True),
    client_when=lambda a, full, vectors: vectors and a.dtype == F32 and a.numel() > 0,
)


def vectors(make):
    yield make((3,)), make((3,)), 0
    yield make((3, 1, 4)), make((3, 5, 1)), -3
    yield make((0, 3)), make((0, 3)), 1
    yield make((9000, 3)), make((9000, 3)), -1


def not_three(make):
    yield refused("length 3", make((4,)), make((4,)), 0, make((4,)))


op(
    "aclnnLinalgCross",
    lambda a, b, dim: torch.linalg.cross(a, b, dim=dim),
    vectors,
    (*MATRICES, I32, I64),
    bad=not_three,
)

ORDERS = [(2.0,), (1.0,), (0.0,), (0.5,), (3.0,), (math.inf,)]


def point_sets(make):
    yield make((4, 3)), make((5, 3))
    yield make((2, 1, 3, 2)), make((3, 1, 2))
    yield make((2, 0)), make((3, 0))
    yield make((0, 3)), make((2, 3))


def cdist(a, b, p, mode):
    return torch.cdist(a, b, p, "donot_use_mm_for_euclid_dist")


def distances(make):
    yield from with_each(point_sets, *((p, 0) for (p,) in ORDERS))(make)
    yield make((90, 40)), make((80, 40)), 2.0, 2  # in several bands


def bad_distances(make):
    yield refused("rows of one length", make((2, 3)), make((2, 4)), 2.0, 0, make((2, 2)))
    yield refused("p", make((2, 3)), make((2, 3)), -2.0, 0, make((2, 2)))


op("aclnnCdist", cdist, distances, FLOATS, accuracy=SUMS, bad=bad_distances)


def points(make):
    for shape in [(5, 3), (1, 3), (2, 1), (0, 2), (3, 0)]:
        yield (make(shape),)


op("aclnnPdist", torch.pdist, with_each(points, *ORDERS), FLOATS, accuracy=SUMS)


def gradients(make):
    for p in (2.0, 1.0, 0.0, 1.5, 3.0, -1.0):
        # Multiples of a quarter, so that differences are exact in every dtype, and some are zero.
        a, b = ((4 * make(shape)).round() / 4 for shape in [(2, 4, 3), (2, 5, 3)])
        distance = cdist(a.double(), b.double(), math.inf if p < 0 else p, 0).to(make.dtype)
        yield make(distance.shape), a, b, distance, p


def cdist_backward(grad, a, b, distance, p):
    dense = (each.contiguous() for each in (grad, a, b))
    return torch.ops.aten._cdist_backward(*dense, math.inf if p < 0 else p, distance.contiguous())


op(
    "aclnnCdistBackward",
    cdist_backward,
    gradients,
    FLOATS,
    accuracy=SUMS,
    expand=False,
)


def expanded_rows(make):
    for p in (0.0, 1.0, 2.0, 3.0, -1.0):
        a, b = torch.broadcast_tensors(make((2, 3, 1, 5)), make((2, 1, 4, 5)))
        yield a.contiguous(), b.contiguous(), {"p": p}


def expanded_cdist(a, b, p):
    order = math.inf if p == -1 else p
    return torch.ops.aten._cdist_forward(a[..., 0, :].contiguous(), b[..., 0, :, :].contiguous(), order, None)


op("Cdist", expanded_cdist, expanded_rows, FLOATS, accuracy=SUMS, expand=False, client_mode="jit")


def expanded_gradients(make):
    for grad, a, b, distance, p in gradients(make):
        parts = torch.broadcast_tensors(
            grad[..., None], a[..., None, :], b[..., None, :, :], distance[..., None]
        )
        yield *(part.contiguous() for part in parts), {"p": p}


def cdist_grad(grad, a, b, distance, p):
    return cdist_backward(grad[..., 0], a[..., 0, :], b[..., 0, :, :], distance[..., 0], p)


op(
    "CdistGrad",
    cdist_grad,
    expanded_gradients,
    FLOATS,
    accuracy=SUMS,
    expand=False,
    client_mode="jit",
)


def signals(make):  # self, window, nFft, hopLength, winLength, normalized, onesided, returnComplex
    real = not make.dtype.is_complex
    yield make((2, 40)), make((16,)), 16, 4, 16, False, real, True
    yield make((31,)), make((4,)), 7, 3, 4, True, False, False
    yield make((1, 20)), None, 12, 50, 9, False, real, False
    yield make((3,)), None, 1, 1, 1, False, real, True
    yield make((2, 4000)), make((400,)), 400, 160, 400, True, real, True
    for length in 2 * 7 * 73, 2 * 131:  # a large radix, and one that is too large
        yield make((length + 20,)), None, length, 2, length, False, False, True


def stft(x, window, n, hop, width, normalized, onesided, as_complex):
    return torch.stft(
        x,
        n,
        hop,
        width,
        window,
        center=False,
        normalized=normalized,
        onesided=onesided,
        return_complex=as_complex,
    )


def spectrum_dtype(x, *arguments):
    return x.dtype.to_complex() if arguments[-1] else x.dtype.to_real()


def bad_signals(make):
    yield refused("nFft", make((8,)), None, make((5, 1, 2)), 9, 1, 9, False, True, False)


op(
    "aclStft",
    stft,
    signals,
    (F32, F64, C64, C128),
    out=spectrum_dtype,
    accuracy=SUMS,
    bad=bad_signals,
    client_when=lambda x, *arguments: x.dtype != C64,
)
