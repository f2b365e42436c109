"""Scatter update."""

import torch

from harness.accuracy import EXACT
from harness.dtypes import BF16, BOOL, E4M3FN, E5M2, F16, F32, F64, HIF8, I8, I32, I64, U8
from harness.entries import faults, op, refused
from harness.library import NOT_BUILT

DTYPES = (F32, F16, BF16, I8, I32)


def scatter_update(data, indices, updates, axis):
    targets = indices.tolist() if indices.dim() == 2 else enumerate(indices.reshape(-1).tolist())
    for update, (batch, start) in zip(updates, targets, strict=True):
        data[batch : batch + 1].narrow(axis, start, updates.shape[axis]).copy_(update)
    return data


def scatters(make):
    yield make((3, 2, 6, 5)), make.of([4, 0, 2], I64), make((3, 2, 2, 5)), -2
    yield make((3, 9)), make.of([8, 3], I32), make((2, 1)), 1
    yield make((2, 4, 3)), make.of(1, I64), make((1, 3, 3)), 1
    yield make((3, 2, 7)), make.of([[2, 3], [0, 4], [2, 0]], I32), make((3, 2, 3)), -1
    yield make((2,) * 8), make.of([0, 0], I64), make((2,) * 8), 4
    yield make((3, 4, 100, 67)), make.of([[1, 30], [2, 0], [0, 7]], I64), make((3, 4, 70, 67)), 2


def bad_scatters(make):
    data, updates = make((2, 6, 3)), make((2, 2, 3))

    def at(*values):
        return make.of(values, I64)

    yield faults("0 to 4", data, at(0, 5), updates, 1)
    yield faults("-1", data, at(0, -1), updates, 1)
    yield faults(str(2**63 - 1), data, at(2**63 - 1, 0), updates, 1)
    yield faults("batch 2", data, at([0, 0], [2, 0]), updates, 1)
    yield faults("overlap", data, at([1, 3], [1, 2]), updates, 1)
    for axis in (0, -3, 3):
        yield refused("axis", data, at(0, 0), updates, axis)
    for indices in (at(0), at([0], [0]), make.of([0, 0], F32)):
        yield refused("indices", data, indices, updates, 1)
    for shape in [(2, 7, 3), (2, 2, 2), (3, 2, 3)]:
        yield refused("updates", data, at(*[0] * shape[0]), make(shape), 1)
    yield refused("rank", make(()), make.of(0, I64), make(()), 0)
    yield refused("larger than 8", make((1,) * 9), at(0), make((1,) * 9), 1)
    yield refused("DT_BFLOAT16", make((1, 2), BF16), at(0), make((1, 1), BF16), 1, chip="910")
    yield refused("DT_UINT8", make((1, 2), U8), at(0), make((1, 1), U8), 1)
    # Each of these also has the fault that is checked next.
    yield refused("not implemented for DT_DOUBLE", make((2, 6), F64), at(0, 0), make((2, 2)), 1)
    yield refused("must have the dtype", data, at(0, 0), make((2, 0, 3), I32), 1)
    yield refused("empty", data, at(0, 0), make((2, 0)), 1)
    yield refused("must have rank 3", data, make.of(0, I64), make((2, 2)), 1)
    yield refused("one batch", data, make.of(0, I64), updates, 0)
    yield refused("rank 0 to 2", data, at([[0]], [[0]]), updates, 0)


def scatter_on_npu(data, indices, updates, axis, reduce="update"):
    return torch.ops.npu.scatter_update_(data, indices, updates, axis)


entry = op(
    "aclnnInplaceScatterUpdate",
    scatter_update,
    scatters,
    DTYPES,
    accuracy=EXACT,
    bad=bad_scatters,
    client=scatter_on_npu,
)
entry.twin(entry.name, dtypes=(U8, E4M3FN, E5M2, HIF8), chips=("950",), no_client="the entry above has it")


def scatters_by_name(make):
    yield from ((*tensors, {"reduce": "update", "axis": axis}) for *tensors, axis in scatters(make))


def bad_scatters_by_name(make):
    tensors, y = (make((1, 4)), make.of([4], I64), make((1, 1))), [make((1, 4))]
    yield faults("0 to 3", *tensors, {"reduce": "update", "axis": 1}, outputs=y)
    yield refused("reduce", *tensors, {"reduce": "add", "axis": 1}, outputs=y, status=NOT_BUILT)
    yield refused("axis", *tensors, {"reduce": "update"}, outputs=y)


entry = op(
    "Scatter",
    lambda *tensors, reduce, axis: scatter_update(*tensors, axis),
    scatters_by_name,
    DTYPES,
    accuracy=EXACT,
    bad=bad_scatters_by_name,
    no_client="the client always updates in place, as below",
)
entry.twin("Scatter", updates=(0,), client=scatter_on_npu, client_mode="jit")


def scatter_nd(data, indices, updates):
    places = indices.flatten(0, -2).tolist()
    for place, update in zip(places, updates.flatten(0, indices.dim() - 2), strict=True):
        if place[0] != -1:
            data[tuple(place)] = update
    return data


def coordinates(make):
    yield make((5, 67)), make.of([[4], [-1], [0], [4]], I32), make((4, 67))
    yield make((3, 4, 5)), make.of([[[2, 3], [0, 1]], [[1, 0], [2, 0]]], I64), make((2, 2, 5))
    yield make((3, 4)), make.of([[2, 3], [0, 1]], I64), make((2,))
    yield make((3, 4)), make.index((0, 1), 3), make((0, 4))
    yield make((3, 4, 5)), make.of([[2, 3], [-1, 3], [0, 1], [-1, -1]], I32), make((4, 5))


def bad_coordinates(make):
    data = make((3, 4))
    for place in ([0, 4], [3, 0], [0, -1]):
        yield faults("indices", data, make.of([place], I64), make((1,)))
    yield faults("-2", data, make.of([[-2]], I64), make((1, 4)))
    yield refused("coordinates", data, make.of([[0, 0, 0]], I64), make((1,)))
    yield refused("updates", data, make.of([[0]], I64), make((1, 3)))
    yield refused("DT_INT32", data.to(I32), make.of([[0]], I64), make((1, 4), I32))


op(
    "aclnnScatterNdUpdate",
    scatter_nd,
    coordinates,
    (F32, F16, BF16, BOOL, I8, I64),
    accuracy=EXACT,
    bad=bad_coordinates,
    client="npu_scatter_nd_update_",
).also_on("950", (I32, E4M3FN))


def padded_coordinates(make):
    pages = make((3, 4, 5)), make.of([[2, 3], [-2, 3]], I32), make((2, 5))
    return [(*sample, list(sample[0].stride())) for sample in [*coordinates(make), pages]]


def scatter_nd_with_padding(data, indices, updates, _strides):
    kept = indices[..., 0] >= 0
    return scatter_nd(data, indices[kept], updates[kept])


def bad_padded_coordinates(make):
    for place in [0, 4], [1, -1]:
        yield faults("indices", make((3, 4)), make.of([place], I64), make((1,)), [4, 1])


op(
    "aclnnScatterNdUpdateSk",
    scatter_nd_with_padding,
    padded_coordinates,
    (F32, F16, BF16, I8, I32),
    accuracy=EXACT,
    bad=bad_padded_coordinates,
    no_client="vllm-ascend's extension calls it",
)


def scatter_list(tensors, starts, updates, mask, _, axis):
    for number, (tensor, start, update) in enumerate(zip(tensors, starts.tolist(), updates, strict=True)):
        if mask is None or mask[number]:
            tensor[None].narrow(axis, start, updates.shape[axis]).copy_(update)
    return tensors


def lists(make):
    tensors = [make((2, 6, 5)) for _ in range(3)]
    yield tensors, make.of([4, 99, 0], I32), make((3, 2, 2, 5)), make.of([1, 0, 1], U8), "update", -2
    yield tensors[:2], make.of([4, 2], I64), make((2, 2, 6, 1)), None, "update", 3


def bad_lists(make):
    tensors, starts, updates = [make((4, 3)), make((4, 3))], make.of([0, 2], I64), make((2, 2, 3))
    yield faults("indice", tensors, starts + 1, updates, None, "update", 1)
    yield refused("axis", tensors, starts, updates, None, "update", 0)
    yield refused("varRef", tensors, starts, updates, None, "update", 2)
    yield refused("reduce", tensors, starts, updates, None, "add", 1, status=NOT_BUILT)


op("aclnnScatterList", scatter_list, lists, DTYPES, accuracy=EXACT, bad=bad_lists, client="npu_scatter_list")
