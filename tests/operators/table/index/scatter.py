import torch

from harness.accuracy import EXACT, SUMS
from harness.dtypes import BOOL, EVERY, F32, I32, I64, REALS
from harness.entries import faults, op, refused
from harness.library import NOT_BUILT
from harness.samples import LARGE, Maker, extended

REDUCTIONS = {1: "sum", 2: "prod", 3: "amax", 4: "amin", 5: "mean"}


def small(make, shape):
    """Values whose products stay in range."""
    return make(shape, low=-2, high=2)


def scatters(make):
    yield small(make, (4, 5)), 1, make.index((4, 7), 5), small(make, (4, 7))
    yield small(make, (4, 5, 3)), -3, make.index((6, 1, 2), 4, I32), small(make, (7, 2, 3))
    rows = make.index((5, 1), 3).expand(5, 70).contiguous()
    yield small(make, (3, 70)), 0, rows, small(make, (5, 70))
    yield small(make, ()), 0, make.index((), 1), small(make, ())
    yield small(make, (3, 2)), 1, make.index((3, 0), 2), small(make, (3, 0))


def with_reductions(samples):
    return lambda make: ((*sample, reduce) for reduce in range(3) for sample in samples(make))


def scatter(x, dim, index, src, reduce):
    keywords = {"reduce": ("add", "multiply")[reduce - 1]} if reduce else {}
    return torch.scatter(x, dim, index, src, **keywords, out=torch.empty_like(x))


def scatter_(x, dim, index, src, _):
    return x.scatter_(dim, index, src)


def replaces(*arguments):
    """torch_npu runs the other reductions on the CPU."""
    return arguments[-1] == 0


def exact_if_replacing(*arguments):
    return EXACT if replaces(*arguments) else SUMS


def bad_scatters(make):
    x, src = make((2, 4)), make((2, 2))
    yield refused("reduce", x, 1, make.index((2, 2), 4), src, 3, make((2, 4)))
    yield refused("does not cover", x, 1, make.index((2, 3), 4), src, 0, make((2, 4)))
    yield faults("Index 4 in index", x, 1, make.of([[0, 1], [2, 4]], I64), src, 0, make((2, 4)))


entry = op(
    "aclnnScatter",
    scatter,
    with_reductions(scatters),
    EVERY,
    accuracy=exact_if_replacing,
    bad=bad_scatters,
    client_when=replaces,
)
entry.in_place("aclnnInplaceScatter", scatter_)


def value_scatters(make):
    yield from ((x, dim, index, make.number()) for x, dim, index, _ in scatters(make))


entry = entry.twin("aclnnScatterValue", samples=with_reductions(value_scatters))
entry.in_place("aclnnInplaceScatterValue", scatter_)


def additions(make):
    yield from scatters(make)
    yield make((3, 90)), 1, make.index((2, 6), 3), make((2, 6))
    yield make(LARGE), 0, make.index(LARGE, LARGE[0]), make(LARGE)


op("aclnnScatterAdd", torch.scatter_add, additions, EVERY, accuracy=SUMS)


def reductions(make):
    for reduce in REDUCTIONS:
        for include_self in (True, False):
            yield *next(scatters(make)), reduce, include_self
    yield from extended(scatters, 3, False)(make)


def scatter_reduce(x, dim, index, src, reduce, include_self):
    out = torch.empty_like(x)
    return torch.scatter_reduce(x, dim, index, src, REDUCTIONS[reduce], include_self=include_self, out=out)


op("aclnnScatterReduce", scatter_reduce, reductions, REALS, accuracy=SUMS).in_place(
    "aclnnInplaceScatterReduce",
    lambda x, dim, index, src, *_: x.scatter_reduce_(dim, index, src, "sum"),
    client_when=lambda x, *rest: x.dtype == F32 and rest[-2:] == (1, True),
)


def slices(make):
    yield make((4, 5)), 1, make.index((7,), 5), make((4, 7))
    yield make((2, 5, 3)), -2, make.index((6,), 5), make((2, 6, 3))
    yield make((3, 4100)), 0, make.index((4,), 3), make((4, 4100))
    yield make(()), 0, make.index((1,), 1), make(())
    yield make((3, 2)), 0, make.index((0,), 3), make((0, 2))
    yield make(LARGE), 0, make.index((300,), LARGE[0]), make((300, LARGE[1]))


def bad_slices(make):
    yield refused("source", make((4, 3)), 0, make.index((2,), 4), make((2, 2)), make((4, 3)))
    yield faults("Index 4", make((4, 3)), 0, make.of([0, 4], I64), make((2, 3)), make((4, 3)))


def index_copy(x, dim, index, source):
    """One slice at a time, since PyTorch does not say which duplicate wins."""
    for at in range(len(index)):
        x.index_copy_(dim, index[at : at + 1], source.narrow(dim, at, 1) if source.dim() else source)
    return x


op(
    "aclnnIndexCopy", index_copy, slices, EVERY, accuracy=EXACT, bad=bad_slices, client=torch.index_copy
).in_place("aclnnInplaceIndexCopy", torch.Tensor.index_copy_)


def scaled_slices(make):
    yield from extended(slices, Maker.number)(make)
    yield *next(slices(make)), 1


op(
    "aclnnIndexAdd",
    lambda x, dim, index, source, alpha: x.index_add(dim, index, source, alpha=alpha),
    scaled_slices,
    EVERY,
    accuracy=SUMS,
)
op(
    "aclnnIndexAddV2",
    lambda x, dim, index, source, alpha, _: x.index_add(dim, index, source, alpha=alpha),
    lambda make: [(make((4, 5)), 0, make.index((6,), 4), make((6, 5)), make.number(), 0)],
    EVERY,
    accuracy=SUMS,
    bad=lambda make: [
        refused("mode", make((2,)), 0, make.index((2,), 2), make((2,)), 1, 1, make((2,)), status=NOT_BUILT)
    ],
    client=lambda x, _, index, source, alpha, __: torch.ops.npu._npu_index_add(x, index, source, alpha=alpha),
)


def fills(make):
    yield make((4, 5)), 1, make.of([-1, 0, 4], I64), make.number()
    yield make((4, 70)), 0, make.index((), 4), make.number()
    yield make(()), 0, make.index((1,), 1), make.number()
    yield make((3, 2)), 0, make.index((0,), 3), make.number()


def bad_fills(make):
    yield faults("[-4, 4)", make((4, 3)), 0, make.of([0, -5], I64), 1, make((4, 3)))


entry = op("aclnnIndexFill", torch.index_fill, fills, EVERY, accuracy=EXACT, bad=bad_fills)
entry.in_place("aclnnInplaceIndexFill", torch.Tensor.index_fill_)
entry.twin(
    "aclnnIndexFillTensor",
    reference=lambda x, dim, index, value: x.index_fill(dim, torch.tensor(index, dtype=I64), value),
    samples=lambda make: ((x, dim, index.flatten().tolist(), value) for x, dim, index, value in fills(make)),
    no_client="torch_npu prefers aclnnIndexFill, except on 950",
).in_place("aclnnInplaceIndexFillTensor", no_client="ggml calls it")


def puts(make):
    yield make((3, 4)), make.permutation(12)[:6].view(2, 3) - 12, make((6,)), False
    yield make((3, 4)), make((20,), I64, -12, 11), make((4, 5)), True
    yield make(()), make.index((1,), 1), make((1,)), False


def bad_puts(make):
    yield faults("Index 6", make((2, 3)), make.of([0, 6], I64), make((2,)), False)


op("aclnnInplacePut", torch.Tensor.put_, puts, EVERY, accuracy=SUMS, bad=bad_puts)


def masked_scatters(make):
    yield make((3, 5)), make.mask((3, 5)), make((4, 4))
    yield make((2, 3, 4)), make.mask((3, 1)), make((24,))
    yield make((4,)), make.of([1, 0, 0, 1], BOOL), make((2,))
    yield make((2,)), make.of([0, 0], BOOL), make((0,))
    yield make(()), make.of(True, BOOL), make((1,))
    yield make(LARGE), make.mask(LARGE), make(LARGE)


def bad_masked_scatters(make):
    yield faults("Index 2 in source", make((4,)), make.of([1, 1, 0, 1], BOOL), make((2,)))


op(
    "aclnnInplaceMaskedScatter",
    torch.Tensor.masked_scatter_,
    masked_scatters,
    EVERY,
    accuracy=EXACT,
    bad=bad_masked_scatters,
)


def windows(make):
    for shape, *window in [
        ((7,), 0, 3, 1),
        ((4, 9, 3), 1, 2, 3),
        ((3, 8), -1, 4, 2),
        ((2, 0), 0, 1, 1),
        ((), 0, 1, 1),
        (LARGE, 0, 3, 2),
    ]:
        yield make(torch.empty(shape).unfold(*window).shape), list(shape), *window


op(
    "aclnnUnfoldGrad",
    torch.ops.aten.unfold_backward,
    windows,
    accuracy=SUMS,
    bad=lambda make: [refused("gradOut", make((2, 2)), [4], 0, 2, 1, make((4,)))],
)


def segment_sums(x, ids, count, **_):
    kept = (ids >= 0) & (ids < count[0])
    return x.new_zeros(*count, *x.shape[ids.dim() :]).index_add_(0, ids[kept], x[kept])


def segments(make):
    yield make((7, 3)), make.index((7,), 4), [4], {}
    yield make((2, 5)), make.index((2, 5), 4, I32) - 1, [6], {}
    yield make((4, 2, 3)), make.index((4, 2), 9) - 2, [3], {"check_ids": True}
    yield make((0, 3)), make.index((0,), 2), [2], {}


def bad_segments(make):
    yield refused("segment_ids", make((3, 2)), make.index((2,), 2), [2], outputs=[make((2, 2))])
    yield refused("num_segments", make((3,)), make.index((3,), 2), [-1], outputs=[make((0,))])
    yield faults("Index 2 in segment_ids", make((2,)), make.of([0, 2], I64), [2], outputs=[make((2,))])


op(
    "UnsortedSegmentSum",
    segment_sums,
    segments,
    REALS,
    accuracy=SUMS,
    bad=bad_segments,
    no_client="DrivingSDK calls it from its extension",
)
