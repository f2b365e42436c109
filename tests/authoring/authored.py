"""Calls into operators.cpp. Its registrations change the process, so these run in a worker."""

import ctypes
import functools
import math
import os
from ctypes import c_int64, c_uint64, c_void_p
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from harness import device
from harness.aclnn import AclnnCall, RepeatableCall, call, complete
from harness.by_name import ByNameCall, call_by_name
from harness.catalog import Parameter
from harness.library import BAD_PARAMETER, DEVICE_FAULT, NOT_BUILT, NULL_PARAMETER, AclError, raise_on_failure
from harness.tensors import allocate, download, upload

INFERENCE_FAILED = 561103
BLOCK_KINDS = {"block": "Text", "x": "In", "y": "In", "ints": "Ints", "out": "Out"}


@functools.cache
def library():
    return ctypes.CDLL(Path(os.environ["ASCEND_CUSTOM_OPP_PATH"], "op_api/lib/libcust_opapi.so"))


def phase(name, *arguments):
    function = library()[name]
    function.argtypes, function.errcheck = arguments, raise_on_failure
    return function


def run(name, *arguments):
    """Like harness.aclnn.call, for the library's two operators."""
    return complete(aimed_at(name, arguments, AclnnCall("aclnnInplaceScatterUpdate", [None] * 4)))


def aimed_at(name, arguments, pending):
    if name == "aclnnBlock":
        pending.parameters = [Parameter(*item) for item in BLOCK_KINDS.items()]
    pending.arguments = arguments
    kinds = [c_int64 if parameter.kind == "Int" else c_void_p for parameter in pending.parameters]
    pending.first = phase(f"{name}GetWorkspaceSize", *kinds, c_void_p, c_void_p)
    pending.second = phase(name, c_void_p, c_uint64, c_void_p, c_void_p)
    return pending


def values(*shape, dtype=torch.float32):
    return (torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))) * 4).to(dtype)


def transposed(tensor):
    """The tensor on the device, stored with its last two axes swapped."""
    view = upload(tensor.transpose(-1, -2).contiguous())
    view.shape, view.strides = tuple(tensor.shape), (*view.strides[:-2], view.strides[-1], view.strides[-2])
    return view


def block(name, x, y, ints, expected):
    out = allocate(expected.shape, expected.dtype)
    workspace = run("aclnnBlock", name, upload(x), upload(y), ints, out)
    torch.testing.assert_close(download(out), expected, msg=lambda text: f"{name}: {text}")
    return workspace


def fails(status, *fragments, action):
    with pytest.raises(AclError) as caught:
        action()
    assert caught.value.status == status, caught.value
    assert all(fragment in caught.value.message for fragment in fragments), caught.value


def building_blocks():
    x, y, row = values(3, 4), values(1, 3, 4)[0], values(4)
    block("cast", x, y, [], x.to(torch.int8).float())
    block("transpose", x, y, [1, 0], x.T)
    block("reshape", x, values(6, 1), [-1, 2], x.view(6, 2) + values(6, 1))
    block("broadcast", row, y, [3, 4], row.expand(3, 4))
    block("squeeze", x[:, None], y, [1, -1], x + y)
    block("unsqueeze", row, y[..., None], [-1, 0], row[None, :, None] + y[..., None])
    block("extremes", x, y, [], torch.maximum(x.abs().sqrt(), torch.minimum(x, y)))
    block("sum", x, y, [], x.sum())
    block("mean", x, y, [-2], x.mean(0, keepdim=True))
    block("range", x, y, [1], x.amax(1) - x.amin(1))
    block("inferred add", x, row, [], x + row)


def chains_need_no_workspace():
    x, y = values(30, 40), values(1, 30, 40)[0]
    assert block("contiguous", x, y, [], x) == 0
    assert block("arithmetic", x, y, [], (x * y + y) / x.exp()) == 0
    assert block("slice", x, y, [1, 2, 20, 30], x[1:21, 2:32]) == 0
    assert block("count", x, y, [5, 2], torch.arange(5.0) * 2) == 0


def slices_on_each_engine():
    for dtype in (torch.float32, torch.bfloat16, torch.float64):
        x = values(5, 8, dtype=dtype)
        block("slice", x, x, [-4, 2, 2, -1], x[1:3, 2:])


def offsets_in_device_memory():
    x = values(5, 8)
    block("slice at", x, torch.tensor([-4, 5]), [0, 0, 2, 3], x[1:3, 5:])
    out = upload(torch.ones(2, 3))
    bad = upload(torch.tensor([1, 6]))
    fails(
        DEVICE_FAULT,
        "offsets",
        action=lambda: run("aclnnBlock", "slice at", upload(x), bad, [0, 0, 2, 3], out),
    )
    assert download(out).eq(1).all()


def ignored_failures_reach_phase_two():
    x = values(3, 4, dtype=torch.bfloat16)
    for name, ints, status, fragments in (
        ("no kernel", [], NOT_BUILT, ["Unheard"]),
        ("no inference", [], INFERENCE_FAILED, ["Unheard"]),
        ("no shape", [], BAD_PARAMETER, ["INFER_SHAPE"]),
        ("slice", [0, 2, 3, 4], INFERENCE_FAILED, ["SliceV2", "leaves axis 1"]),
        ("transpose", [0, 0], BAD_PARAMETER, ["[0, 0]"]),
    ):
        out = upload(torch.ones_like(x))
        fails(
            status,
            *fragments,
            action=functools.partial(run, "aclnnBlock", name, upload(x), upload(x), ints, out),
        )
        assert download(out).eq(1).all()


def host_kernel_faults():
    x = upload(values(5))
    fails(
        DEVICE_FAULT, "Count", "the step is zero", action=lambda: run("aclnnBlock", "count", x, x, [5, 0], x)
    )


def host_kernel_by_name():
    out = allocate((4,), torch.float32)
    call_by_name("Count", [[4]], [out], step=3)
    assert download(out).tolist() == [0, 3, 6, 9]
    fails(BAD_PARAMETER, "Count", "[5]", action=lambda: call_by_name("Count", [[5]], [out], step=3))


def host_kernel_saturates_only_what_it_writes():
    out = upload(torch.tensor([32768, -math.inf], dtype=torch.float16))
    call_by_name("DoubleFirst", [], [out])
    assert download(out).tolist() == [65504, -math.inf]


def host_kernel_never_runs_on_the_caller():
    out = upload(torch.zeros(1))
    pending = ByNameCall("Reenter", [], [out], {})
    pending.prepare()
    pending.launch()
    library().Release(device.stream())
    for _ in range(2):
        device.synchronize()
    assert download(out).item() == 1


def library_that_cannot_be_loaded():
    x = upload(values(3))
    with pytest.raises(AclError, match="cannot be loaded.*undefined symbol: missing"):
        call_by_name("Abs", [x], [x])


def scatter_update():
    data, updates, starts = values(2, 6, 3), values(1, 2, 2, 3)[0], torch.tensor([4, 1])
    expected = data.clone()
    expected[0, 4:6], expected[1, 1:3] = updates
    for target in (upload(data), transposed(data)):
        run("aclnnInplaceScatterUpdate", target, upload(starts), transposed(updates), -2)
        assert torch.equal(download(target), expected)
    assert run("aclnnInplaceScatterUpdate", upload(data), upload(starts), upload(updates), 1) == 0


def repeated_at_other_addresses():
    def address_of(view):
        return view.buffer.address + view.start

    data, starts, updates = values(2, 6, 3), torch.tensor([1, 4]), values(2, 2, 3) + 1
    planned = [upload(each) for each in (data, starts, updates)]
    pending = RepeatableCall("aclnnInplaceScatterUpdate", [None] * 4, lambda _: None)
    assert aimed_at("aclnnInplaceScatterUpdate", (*planned, 1), pending).prepare() == 0
    for shift in (0, 10):
        moved = dict(zip(map(id, planned), map(upload, (data + shift, starts, updates - shift)), strict=True))
        pending.move(lambda view, moved=moved: address_of(moved[id(view)]))
        pending.launch(None, 0)
        device.synchronize()
        expected = data + shift
        expected[0, 1:3], expected[1, 4:6] = updates - shift
        assert torch.equal(download(moved[id(planned[0])]), expected)
    pending.move(lambda view: address_of(planned[1] if view is planned[1] else planned[0]))
    fails(NOT_BUILT, "overlap otherwise", action=lambda: pending.launch(None, 0))
    pending.release()


def authors_checks():
    def scatter(data, updates, starts=(0,), axis=1):
        tensors = [None if each is None else upload(each) for each in (data, torch.tensor(starts), updates)]
        return lambda: run("aclnnInplaceScatterUpdate", *tensors, axis)

    x = values(1, 2)
    fails(NULL_PARAMETER, "EZ1001", "updates is null", action=scatter(x, None))
    listed = "[DT_FLOAT,DT_BFLOAT16,DT_HIFLOAT8,]"
    message = f"Tensor data not implemented for DT_DOUBLE, should be in dtype support list {listed}."
    fails(BAD_PARAMETER, message, action=scatter(x.double(), x))
    fails(BAD_PARAMETER, "updates has dtype DT_FLOAT16", action=scatter(x, x.half()))
    fails(BAD_PARAMETER, "The author dislikes this shape.", action=scatter(values(7, 2), x))
    fails(INFERENCE_FAILED, "axis is 5", action=scatter(x, x, axis=5))
    fails(DEVICE_FAULT, action=scatter(x, x, starts=(1,)))


def registered_inference_replaces_the_built_in():
    library()
    x = values(1, 3, 2, 4, dtype=torch.bfloat16)

    def preprocess(alignment, length, dtype):
        outputs = [allocate((1, 2, length, 4), dtype) for _ in range(3)]
        call("aclnnLaPreprocess", upload(x), upload(x), upload(x), alignment, *outputs)
        return download(outputs[2])

    assert torch.equal(preprocess(4, 8, torch.bfloat16), F.pad(x.transpose(1, 2), (0, 0, 0, 5)))
    fails(BAD_PARAMETER, "outQuery", "[1, 2, 8, 4]", action=lambda: preprocess(4, 4, torch.bfloat16))
    fails(BAD_PARAMETER, "outQuery", "DT_BFLOAT16", action=lambda: preprocess(4, 8, torch.float16))
    fails(INFERENCE_FAILED, "LaPreprocess", action=lambda: preprocess(13, 26, torch.bfloat16))


def platform():
    library().Platform.restype = ctypes.c_char_p
    return library().Platform().decode()
