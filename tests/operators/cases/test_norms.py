"""What the table cannot ask of reductions and norms: long sums, large means, workspace and autograd."""

import dataclasses

import pytest
import torch
from torch.nn import functional

from harness.aclnn import call
from harness.dtypes import BF16, F32
from harness.processes import run_fresh
from harness.tensors import allocate, download, upload


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def summed(shape, axis):
    tenths = dataclasses.replace(upload(torch.tensor([0.1])), shape=shape, strides=(0, 0))
    out = allocate((shape[1 - axis],), F32)
    workspace = call("aclnnReduceSum", tenths, [axis], False, F32, out)
    return download(out).tolist(), workspace


@pytest.mark.parametrize(("shape", "axis"), [((1, 20_000_000), 1), ((1_000_000, 9), 0)])
def test_long_sums_stay_accurate_without_a_copy(shape, axis):
    totals, workspace = run_fresh(summed, shape, axis)
    assert totals == pytest.approx([shape[axis] / 10] * len(totals), rel=3e-6)
    assert workspace == 0


def rstd_far_from_zero(columns):
    x = normal(3, columns) + 1e5
    outputs = [allocate(shape, F32) for shape in (x.shape, (3, 1), (3, 1))]
    call("aclnnLayerNorm", upload(x), [columns], None, None, 0.0, *outputs)
    return download(outputs[2]).flatten().tolist(), x.double().var(1, correction=0).rsqrt().tolist()


@pytest.mark.parametrize("columns", [50, 10_000])
def test_a_large_mean_does_not_cancel_the_variance(columns):
    got, want = run_fresh(rstd_far_from_zero, columns)
    assert got == pytest.approx(want, rel=1e-6)


def errors_of_large_layer_norm(dtype):
    rows, columns = 4100, 1024
    x, dy, weight = (
        each.to(dtype) for each in (normal(rows, columns), normal(rows, columns, seed=1), normal(columns))
    )
    y, dx = (allocate(x.shape, dtype) for _ in range(2))
    saved = [allocate((rows, 1), F32) for _ in range(2)]
    gradients = [dx, *(allocate((columns,), F32) for _ in range(2))]
    source, gain = upload(x), upload(weight)
    workspaces = [
        call("aclnnLayerNorm", source, [columns], gain, gain, 1e-5, y, *saved),
        call(
            "aclnnLayerNormBackward",
            upload(dy),
            source,
            [columns],
            *saved,
            gain,
            gain,
            [True] * 3,
            *gradients,
        ),
    ]
    leaves = [each.double().requires_grad_() for each in (x, weight, weight)]
    wanted = torch.autograd.grad(
        functional.layer_norm(leaves[0], [columns], *leaves[1:]), leaves, dy.double()
    )
    pairs = zip(gradients, wanted, strict=True)
    return [((download(got) - want).abs().max() / want.abs().max()).item() for got, want in pairs], workspaces


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_large_layer_norm_is_accurate_and_needs_little_workspace(dtype):
    """The size is one at which the result is streamed past the cache."""
    (dx, dweight, dbias), workspaces = run_fresh(errors_of_large_layer_norm, dtype)
    assert dx < 4 * torch.finfo(dtype).eps
    assert max(dweight, dbias) < 2e-6
    assert max(workspaces) < 64 << 10


def gradient_errors(mode):
    import torch_npu

    torch_npu.npu.set_compile_mode(mode == "jit")
    dtype = BF16 if mode in ("autocast", "mixed") else F32
    x, dy = normal(2, 5, 24).to(dtype), normal(2, 5, 24, seed=1).to(dtype)
    parameters = normal(24, seed=2), normal(24, seed=3)

    def gradients(move):
        leaves = [move(each).requires_grad_() for each in (x, *parameters)]
        with torch.autocast("npu", BF16, enabled=mode == "autocast"):
            y = functional.layer_norm(leaves[0], [24], *leaves[1:])
        return [each.cpu().double() for each in torch.autograd.grad(y, leaves, move(dy).to(y.dtype))]

    pairs = zip(gradients(lambda each: each.npu()), gradients(torch.Tensor.double), strict=True)
    errors = [((got - want).abs().max() / want.abs().max()).item() for got, want in pairs]
    return errors, torch.finfo(dtype).eps


@pytest.mark.parametrize("mode", ["jit", "autocast", "mixed"])
def test_layer_norm_backward_reads_what_its_forward_saved(mode):
    (dx, dweight, dbias), eps = run_fresh(gradient_errors, mode)
    assert dx < 4 * eps
    assert max(dweight, dbias) < 1e-6


def test_add_rms_norm_leaves_y_where_both_outputs_share_memory():
    """As llama.cpp's fused operator has them, when nothing else reads the sum."""
    a, b, gain = normal(3, 40), normal(3, 40, seed=1), normal(40, seed=2)
    first = upload(a)
    for shared in allocate(a.shape, F32), first:
        call("aclnnAddRmsNorm", first, upload(b), upload(gain), 1e-5, shared, allocate((3, 1), F32), shared)
        torch.testing.assert_close(download(shared), functional.rms_norm(a + b, [40], gain, 1e-5))
