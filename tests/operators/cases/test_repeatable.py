"""The same inputs give the same bits, whatever the caller's floating-point mode, threads and variables."""

import ctypes
import hashlib
import platform

import pytest
import torch
from torch.nn import functional as F

from harness.processes import run_fresh

ROUND_UPWARD = {"x86_64": 0x800, "aarch64": 0x400000}


def digest(tensor):
    return hashlib.sha1(tensor.cpu().contiguous().view(torch.uint8).numpy()).hexdigest()


def digests_in_each_mode():
    import torch_npu  # noqa: F401

    torch.manual_seed(0)
    inputs = [(torch.rand(length) * scale).npu() for length in (64, 1 << 21) for scale in (1e-39, 1)]
    libm, found = ctypes.CDLL("libm.so.6"), []
    # The threads start under a mode that is not the default.
    for flushes, rounding in (True, ROUND_UPWARD[platform.machine()]), (True, 0), (False, 0):
        libm.fesetround(rounding)
        assert torch.set_flush_denormal(flushes)
        found.append(
            [digest(y) for x in inputs for y in (x * 3, x.sum(0, True), x.half(), x.view(8, -1).softmax(1))]
        )
        assert libm.fegetround() == rounding
        assert (torch.tensor(1).int().view(torch.float32) * 2 == 0).item() == flushes
    assert all(torch.equal((x * 3).cpu(), x.cpu() * 3) for x in inputs)
    return found


def test_the_callers_floating_point_mode_is_ignored_and_kept():
    first, *others = run_fresh(digests_in_each_mode, TASK_QUEUE_ENABLE=0, FOOTHILL_THREADS=2)
    assert others == [first] * 2


def digests_of_large_layers():
    import torch_npu  # noqa: F401

    torch.manual_seed(0)
    found = {}
    for dtype in torch.float32, torch.bfloat16, torch.float16:
        for name, layer, *shapes in (
            ("depthwise", lambda x, w: F.conv2d(x, w, padding=1, groups=32), (8, 32, 56, 56), (32, 1, 3, 3)),
            ("grouped", lambda x, w: F.conv2d(x, w, groups=16), (4, 32, 40, 40), (32, 2, 3, 3)),
            ("dense", F.conv2d, (8, 32, 28, 28), (48, 32, 3, 3)),
            ("deep", torch.mm, (24, 20_000), (20_000, 40)),
        ):
            inputs = [torch.randn(shape).to(dtype).npu().requires_grad_() for shape in shapes]
            y = layer(*inputs)
            found[name, dtype] = [digest(x) for x in (y.detach(), *torch.autograd.grad(y, inputs, y))]
    return found


@pytest.mark.parametrize("variables", [{}, {"FOOTHILL_ONEDNN": 1}], ids=["default", "oneDNN"])
def test_threads_and_onednns_variables_change_no_bit(variables):
    foreign = {"ONEDNN_DEFAULT_FPMATH_MODE": "BF16", "DNNL_MAX_CPU_ISA": "SSE41"}
    alone = run_fresh(digests_of_large_layers, FOOTHILL_THREADS=1, **variables)
    assert run_fresh(digests_of_large_layers, FOOTHILL_THREADS=7, **variables, **foreign) == alone
