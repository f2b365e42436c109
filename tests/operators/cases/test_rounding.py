"""Rounding: conversions of 16-bit floats on each instruction set, and steps that the chip rounds."""

import pytest

from harness.processes import run_fresh

pytestmark = pytest.mark.c_interface


def check_conversions():
    import torch

    from harness.accuracy import EXACT, assert_close
    from harness.aclnn import call
    from harness.tensors import allocate, download, upload

    def check(values, dtype):
        out = allocate(values.shape, dtype)
        call("aclnnCast", upload(values), dtype, out)
        assert_close(download(out), values.to(dtype), EXACT)

    for dtype in (torch.float16, torch.bfloat16):
        every = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
        check(every, torch.float32)
        ties = ((every[1:].double() + every[:-1].double()) / 2).float()
        beyond = torch.tensor([65519.996, 65520.0, 1e5, 3.39e38, 3.4e38, 1e-45])
        neighbors = [torch.nextafter(ties, ties * factor) for factor in (0, 2)]
        check(torch.cat([every.float(), ties, *neighbors, beyond, -beyond]), dtype)


@pytest.mark.parametrize("isa", ["baseline", "avx2", "best"])
def test_conversions(isa):
    run_fresh(check_conversions, FOOTHILL_ISA=isa)


def check_steps():
    import torch

    from harness.aclnn import call
    from harness.tensors import allocate, download, upload

    torch.manual_seed(0)
    x, a, b = torch.randn(3, 500).half()
    for name, inputs, want in (
        ("AddListV2", (x, a), x + a * 5),
        ("SubListV2", (x, a), x - a * 5),
        ("AddcmulScalarV2", (x, a, b), x + a * b * 5),
        ("AddcdivScalarV2", (x, a, b), x + a / b * 5),
    ):
        out = allocate(x.shape, x.dtype)
        call(f"aclnnForeach{name}", *([upload(each)] for each in inputs), 5.0, [out])
        assert torch.equal(download(out), want), name
    out = allocate(x.shape, x.dtype)
    call("aclnnAddcdiv", upload(x), upload(a), upload(b), 5.0, out)
    assert torch.equal(download(out), x + a / b * 5)
    call("aclnnRsubs", upload(x), 0.9, 1, out)
    assert torch.equal(download(out), torch.rsub(x, 0.9))
    for factor, taken in ((0.9, torch.tensor(0.9).half().item()), (1e5, 1e5), (1e-6, 1e-6)):
        scaled = upload(x)
        call("aclnnInplaceMuls", scaled, factor)
        assert torch.equal(download(scaled), (x.float() * taken).half())


def test_every_step_is_rounded_in_fp16():
    run_fresh(check_steps)


def check_largest_difference():
    import torch

    from harness.aclnn import call
    from harness.tensors import allocate, download, upload

    # Both distances round to 1.
    x1, x2 = torch.tensor([[2**-13], [-(2**-13)]]).half(), torch.tensor([[-1.0]]).half()
    ones = upload(torch.ones(2, 1).half())
    out = allocate((2, 1), torch.float16)
    call("aclnnCdistBackward", ones, upload(x1), upload(x2), ones, -1.0, out)
    assert download(out).flatten().tolist() == [1, 0]


def test_a_distance_that_was_rounded_up_has_no_gradient():
    run_fresh(check_largest_difference)


def check_long_axis():
    import torch

    from harness.aclnn import call
    from harness.tensors import allocate, download, upload

    x = (torch.arange(3000.0) % 2).view(1, 1, 3000)
    out = allocate((1, 1, 2500), torch.float32)
    call("aclnnUpsampleLinear1d", upload(x), [2500], True, -1.0, out)
    torch.testing.assert_close(download(out), torch.ops.aten.upsample_linear1d(x, [2500], True))


def test_interpolation_finds_its_points_in_fp32():
    run_fresh(check_long_axis)
