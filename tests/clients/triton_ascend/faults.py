"""Kernels that go wrong. A comment marks the line to cite with `here`, and the launch with `there`."""

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl
from triton.language.extra.cann import extension


@triton.jit
def copy(x, out, loads, stores, step, BLOCK: tl.constexpr):
    source = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    target = tl.program_id(0) * step + tl.arange(0, BLOCK)
    values = tl.load(x + source, mask=source < loads)  # load
    tl.store(out + target, values, mask=target < stores)  # store


def numbers(count):
    return torch.arange(float(count)).npu()


def load_past_the_end(mended):
    copy[(4,)](numbers(1000), torch.empty(1000).npu(), 1000 if mended else 1001, 1000, 256, 256)  # there


def store_past_the_end(mended):
    copy[(4,)](numbers(1000), torch.empty(1000).npu(), 1000, 1000 if mended else 1001, 256, 256)  # there


def load_of_unwritten_memory(mended):
    x = torch.empty(1000, device="npu")
    x[: 1000 if mended else 999] = 1
    copy[(4,)](x, torch.empty(1000).npu(), 1000, 1000, 256, 256)  # there


def programs_overlap(mended):
    x = torch.ones(1000).npu() if mended else numbers(1000)  # writing the same value is harmless
    copy[(3,)](x, torch.empty(1000).npu(), 1000, 1000, 255, 256)  # there


def result_left_unwritten(mended):
    out = torch.empty(1000, device="npu")  # there
    copy[(4 if mended else 3,)](numbers(1000), out, 1000, 1000, 256, 256)
    out.sum()  # here


def other_stream(mended):
    x, out, side = numbers(1000), torch.empty(1000, device="npu"), torch.npu.Stream()
    torch.npu.synchronize()
    copy[(2,)](x, out, 1000, 1000, 256, 256)
    with torch.npu.stream(side):
        out[512 if mended else 511 :].zero_()  # here


def run(name, *arguments):
    globals()[name](*arguments)
    torch.npu.synchronize()


def error_of(name):
    """The device must still work afterwards."""
    try:
        run(name)
    except Exception as error:
        assert numbers(3).sum().item() == 3
        return str(error)
    return ""


def wild_store():
    copy[(2,)](numbers(1000), torch.empty(1000).npu(), 1000, 2**31 - 1, 2**30, 256)


def host_pointer():
    copy[(4,)](torch.ones(1000), torch.empty(1000).npu(), 1000, 1000, 256, 256)


@triton.jit
def count(total):
    tl.atomic_add(total, 1)


def too_many_blocks():
    count[(65536,)](torch.zeros(1, dtype=torch.int32).npu())


def buffer_overflow():
    copy[(1,)](numbers(65536), numbers(65536), 65536, 65536, 0, 65536)


@triton.jit
def hold_the_lock(lock):
    while tl.atomic_cas(lock, 0, 1) == 1:  # wait
        pass


def deadlock():
    hold_the_lock[(2,)](torch.zeros(1, dtype=torch.int32).npu())


@triton.jit(debug=True)
def positive(x, N: tl.constexpr):
    tl.device_assert(tl.load(x + tl.arange(0, N)) > 0, "x must be positive")  # assertion


def failed_assertion():
    positive[(1,)](numbers(8), 8)


@triton.jit
def element(x, index, N: tl.constexpr):
    tl.store(x, extension.get_element(tl.load(x + tl.arange(0, N)) * 2, (index,)))  # element


def element_outside_its_tile():
    element[(1,)](numbers(8), 1 << 30, 8)


@triton.jit
def clock(out):
    now = tl.inline_asm_elementwise("MOV $0, SYS_CNT", "=l", [], tl.int64, False, 1)  # assembly
    tl.store(out, now)


def inline_assembly():
    clock[(1,)](torch.zeros(1, dtype=torch.int64).npu())


@triton.jit
def show(x, N: tl.constexpr):
    tl.device_print("x", tl.load(x + tl.program_id(0) * N + tl.arange(0, N)))


def printing():
    show[(2,)](numbers(4), 2)
