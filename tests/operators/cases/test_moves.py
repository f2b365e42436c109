"""What the table cannot say of the operators that move data: large outputs, workspace and client routes."""

import dataclasses
import math

import pytest
import torch
import torch.nn.functional as F

from harness import client
from harness.aclnn import call
from harness.dtypes import BF16, F16, F32, I16, I32, U8
from harness.processes import run_fresh
from harness.tensors import allocate, download, upload

STREAMED = 17 << 20  # bytes of output that no machine keeps in its cache


def noise(shape, dtype):
    return torch.randint(0, 250, shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


def check_copy(source, view, pitch):
    """The target's rows are `pitch` apart and start off a cache line. Nothing else may change."""
    wanted = view(source)
    rows = len(wanted)
    image = torch.full((rows * pitch + 3,), 255, dtype=source.dtype)
    target = upload(image)
    strides = (pitch, *wanted.contiguous().stride()[1:])
    layout = {"shape": tuple(wanted.shape), "strides": wanted.stride(), "offset": wanted.storage_offset()}
    call(
        "aclnnInplaceCopy",
        dataclasses.replace(target, shape=layout["shape"], strides=strides, offset=3),
        dataclasses.replace(upload(source), **layout),
    )
    image.as_strided(wanted.shape, strides, 3).copy_(wanted)
    assert torch.equal(download(target), image)


@pytest.mark.c_interface
@pytest.mark.parametrize("dtype", [U8, I16, I32], ids=str)
def test_streamed_copies(dtype):
    count = STREAMED // dtype.itemsize
    check_copy(noise((count // 1001, 1003), dtype), lambda x: x[:, 2:], 1001)
    check_copy(noise((count // 1001, 1001), dtype), lambda x: x, 1006)
    check_copy(noise((count // 5, 7), dtype), lambda x: x[:, 1:6], 5)
    check_copy(noise((2053, count // 2053), dtype), lambda x: x.t(), 2053)
    check_copy(noise((count // 9001, 1), dtype), lambda x: x.expand(-1, 9001), 9001)


@pytest.mark.c_interface
@pytest.mark.parametrize("shape", [(2900, 55, 56), (3, 1500, 2049), (2, 3, 1_500_001)], ids=str)
def test_streamed_pads_need_no_workspace_to_speak_of(shape):
    x, pad = noise(shape, I16), [-1, 4, 2, -1]
    wanted = F.pad(x, pad, value=-7)
    out = allocate(wanted.shape, I16)
    assert call("aclnnConstantPadNd", upload(x), pad, -7, out) <= 64
    assert torch.equal(download(out), wanted)


@pytest.mark.c_interface
def test_other_moves_need_no_workspace_to_speak_of():
    x, half = upload(torch.ones(2, 50, 4, 8, dtype=BF16)), allocate((2, 25, 4, 8), BF16)
    assert call("aclnnSlice", x, 1, 5, 30, 1, half) == 0
    assert call("aclnnCat", [half, half], 1, x) == 0
    assert call("aclnnInplaceScatterUpdate", x, upload(torch.tensor([0, 3])), half, 1) == 0
    assert call("aclnnLaPreprocess", x, x, x, 64, *(allocate((2, 4, 64, 8), F16) for _ in range(3))) <= 192


def through_client(mode, function, *tensors):
    """Compares with the CPU, and returns the operators that the client called."""
    client.start()
    on_npu = [tensor.npu() for tensor in tensors]
    with client.watched() as texts, client.client_mode(mode):
        result = function(*on_npu)
    assert torch.equal(result.cpu(), function(*tensors))
    return client.CALL.findall(texts[0])


def split_wide(x):
    pieces = [x.new_empty(2, 2000) for _ in range(33)]
    torch.split_with_sizes_copy(x, [2000] * 33, 1, out=pieces)
    return torch.stack(pieces)


def check_client_routes():
    x = noise((4, 6, 8), F32)
    assert through_client("jit", lambda x: F.pad(x, (-1, 2), value=3), x) == ["Fill", "PadV3", "StridedSlice"]
    assert through_client("jit", lambda x: F.pad(x, (-1, 0, 0, -2)), x) == ["StridedSlice"] * 2
    for name, view in [
        ("Slice", lambda x: x[:, 1:4, 2:]),
        ("StridedSlice", lambda x: x[:, 2]),
        ("Transpose", lambda x: x.transpose(0, 2)),
        ("StridedSlice", lambda x: x[::2, 1::2]),
        ("AsStrided", lambda x: x[1:, :, :5].transpose(1, 2)),
        ("AsStrided", lambda x: x.unfold(2, 3, 2)),
    ]:
        called = through_client("jit", lambda x, view=view: view(x).contiguous(), x)
        assert name in called, (name, called)
    assert "aclnnSplitWithSize" in through_client(None, split_wide, noise((2, 66_000), F32))


def test_client_routes():
    run_fresh(check_client_routes)


@pytest.mark.c_interface
@pytest.mark.parametrize("dtype", [U8, I16, F16, F32], ids=str)
@pytest.mark.parametrize("flips", ["TTN", "TNN", "NTN", "NNT", "NNN"])
def test_elementwise_work_on_streamed_and_transposed_operands(dtype, flips):
    """The sides are no multiples of a tile's, and the output is streamed in the widest dtype."""
    shape = (STREAMED // 4 // 2053, 2053) if dtype == F32 else (1100, 301)
    a, b = (noise((2, *shape), U8) // 2).to(dtype)

    def laid_out(tensor, flip):
        if flip == "N":
            return upload(tensor)
        return dataclasses.replace(upload(tensor.t().contiguous()), shape=shape, strides=(1, shape[0]))

    views = [laid_out(*pair) for pair in zip((a, b, torch.zeros_like(a)), flips, strict=True)]
    call("aclnnAdd", views[0], views[1], 1, views[2])
    assert torch.equal(download(views[2]), a + b)
    call("aclnnInplaceAdd", views[0], views[1], 1)
    assert torch.equal(download(views[0]), a + b)


@pytest.mark.parametrize(
    ("dtype", "number", "filled"),
    [(I32, 2**31, -(2**31)), (I16, -(2**31), 0), (U8, 300, 44), (I32, math.nan, 0), (F32, 1e300, math.inf)],
)
def test_a_fill_casts_a_number_that_does_not_fit(dtype, number, filled):
    target = upload(torch.ones(3, dtype=dtype))
    call("aclnnInplaceFillScalar", target, number)
    assert download(target).tolist() == [filled] * 3
