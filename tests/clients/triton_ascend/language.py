"""Triton's operations, each against PyTorch on the CPU."""

import math
import os
from unittest import mock

import torch
import torch_npu  # noqa: F401
import triton
import triton.language as tl
from triton.language.extra.cann import extension

NAN, INF = math.nan, math.inf


def run(kernel, grid, *arguments, **constants):
    """Copies the tensors to the device, and gives them back as the kernel left them."""
    moved = [each.npu() if isinstance(each, torch.Tensor) else each for each in arguments]
    kernel[grid](*moved, **constants)
    return [each.cpu() for each in moved if isinstance(each, torch.Tensor)]


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def same(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


def close(got, want, terms=1):
    """Within the result's own rounding, and fp32's over that many terms of the largest size."""
    error = 8 * torch.finfo(torch.float32).eps
    scale = want[want.isfinite()].abs().max().item() if terms > 1 else 0
    rtol, atol = torch.finfo(got.dtype).eps + error, error * scale * terms**0.5 + torch.finfo(got.dtype).tiny
    torch.testing.assert_close(got.double(), want.double(), rtol=rtol, atol=atol, equal_nan=True)


@triton.jit
def softmax_kernel(x, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * n + columns
    row = tl.load(x + places, mask=columns < n, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + places, powers / tl.sum(powers, 0), mask=columns < n)


def softmax(dtype):
    x = normal(70, 1000, dtype=getattr(torch, dtype))
    close(
        run(softmax_kernel, (70,), x, torch.empty_like(x), 1000, BLOCK=1024)[1], x.double().softmax(1), 1000
    )


def with_hash_seed(seed):
    x = normal(1, 2)
    with mock.patch.dict(os.environ, PYTHONHASHSEED=seed, TRITON_ALWAYS_COMPILE="1"):
        close(run(softmax_kernel, (1,), x, torch.empty_like(x), 2, BLOCK=2)[1], x.double().softmax(1), 2)


@triton.jit
def matmul_kernel(a, b, out, m, n, k, BLOCK: tl.constexpr, SUMS: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    sums = tl.zeros((BLOCK, BLOCK), SUMS)
    for first in range(0, k, BLOCK):
        depth = first + tl.arange(0, BLOCK)[None, :]
        left = tl.load(a + rows * k + depth, mask=(rows < m) & (depth < k), other=0.0)
        right = tl.load(
            b + columns[:, None] * k + depth, mask=(columns[:, None] < n) & (depth < k), other=0.0
        )
        sums += tl.dot(left, tl.trans(right))
    tl.store(out + rows * n + columns[None, :], sums, mask=(rows < m) & (columns[None, :] < n))


def matmul(dtype, block="32"):
    """Large tiles of bf16 go to oneDNN, on a processor that multiplies them natively."""
    whole = dtype == "int8"
    a, b = ((normal(rows, 150) * 20).to(getattr(torch, dtype)) for rows in (70, 45))
    out = torch.empty(70, 45, dtype=torch.int32 if whole else torch.float32)
    got = run(
        matmul_kernel,
        (3, 2),
        a,
        b,
        out,
        70,
        45,
        150,
        BLOCK=int(block),
        SUMS=tl.int32 if whole else tl.float32,
    )[2]
    want = a.double() @ b.double().T
    same(got.double(), want) if whole else close(got, want, 150)


@triton.jit
def attention_kernel(q, k, v, out, n, BLOCK: tl.constexpr, WIDTH: tl.constexpr):
    tile = tl.arange(0, BLOCK)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    mine = tile + tl.program_id(0) * BLOCK * WIDTH
    queries = tl.load(q + mine)
    largest = tl.full((BLOCK,), -float("inf"), tl.float32)
    total, sums = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK, WIDTH), tl.float32)
    for first in range(0, n, BLOCK):
        scores = tl.dot(queries, tl.trans(tl.load(k + tile + first * WIDTH))) / 8
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        weights, kept = tl.exp(scores - new_largest[:, None]), tl.exp(largest - new_largest)
        total = total * kept + tl.sum(weights, 1)
        sums = sums * kept[:, None] + tl.dot(weights.to(queries.dtype), tl.load(v + tile + first * WIDTH))
        largest = new_largest
    tl.store(out + mine, sums / total[:, None])


def attention(dtype="float16"):
    """On 950 the wheel splits it into a cube half and a vector half."""
    q, k, v = normal(3, 160, 64, dtype=getattr(torch, dtype))
    *_, out = run(attention_kernel, (5,), q, k, v, torch.zeros_like(q), 160, BLOCK=32, WIDTH=64)
    weights = torch.softmax(q.double() @ k.double().T / 8, 1)
    # The kernel rounds each weight and each result once, after its sums in fp32.
    error = torch.finfo(out.dtype).eps + 16 * torch.finfo(torch.float32).eps
    assert ((out - weights @ v.double()).abs() <= error * weights @ v.double().abs()).all()


@triton.jit
def narrow_sum_kernel(x, out, N: tl.constexpr):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, N)), 0))


def narrow_sums(dtype):
    """In their own dtype the sums would stop at 256 or 2,048."""
    x = torch.ones(8192, dtype=getattr(torch, dtype))
    assert run(narrow_sum_kernel, (1,), x, x[:1].clone(), N=8192)[1].item() == 8192


@triton.jit
def integers_kernel(x, y, out, N: tl.constexpr):
    lanes = tl.arange(0, N)
    a, b = tl.load(x + lanes), tl.load(y + lanes)
    tl.store(out + lanes, a // b)
    tl.store(out + N + lanes, a % b)
    tl.store(out + 2 * N + lanes, a << (b & 63))


def integer_edges():
    least = -(2**31)
    x = torch.tensor([7, -7, 7, least, 0, 5, 1, 1], dtype=torch.int32)
    y = torch.tensor([2, 2, 0, -1, 0, -3, 31, 40], dtype=torch.int32)
    got = run(integers_kernel, (1,), x, y, torch.empty(3, 8, dtype=torch.int32), N=8)[2]
    assert got.tolist() == [
        [3, -3, 0, least, 0, -1, 0, 0],
        [1, -1, 0, 0, 0, 2, 1, 1],
        [28, -28, 7, 0, 0, 0, least, 0],
    ]


@triton.jit
def cast_kernel(x, out, N: tl.constexpr):
    lanes = tl.arange(0, N)
    tl.store(out + lanes, tl.load(x + lanes).to(out.dtype.element_ty))


def casts(dtype):
    narrow = getattr(torch, dtype)
    ties = [1 + 2.0**-bits * steps for bits in (3, 4, 8, 11) for steps in (1, 3)]
    x = torch.cat([torch.tensor([0.0, -0.0, NAN, 1e-40, 3e-6, -400, 0.001, -2, *ties]), normal(240)])
    want = x.to(narrow)
    got = run(cast_kernel, (1,), x, torch.zeros(256).to(narrow), N=256)[1]
    same(got.float(), want.float())
    same(run(cast_kernel, (1,), want, torch.empty(256), N=256)[1], want.float())


def floats_to_integers():
    x = torch.tensor([1.9, -1.9, NAN, INF, -INF, 3e9, -3e9, 0])
    got = run(cast_kernel, (1,), x, torch.empty(8, dtype=torch.int32), N=8)[1]
    assert got.tolist() == [1, -1, 0, 2**31 - 1, -(2**31), 2**31 - 1, -(2**31), 0]


@triton.jit
def nans_kernel(x, out, N: tl.constexpr):
    lanes = tl.arange(0, N)
    value = tl.load(x + lanes)
    tl.store(out + lanes, tl.where(value != value, 1.0, 0.0))
    tl.store(out + N + lanes, tl.maximum(value, 0.0))
    tl.store(out + 2 * N + lanes, tl.minimum(value, 0.0, propagate_nan=tl.PropagateNan.ALL))
    tl.store(out + 3 * N + lanes, tl.exp2(value))


def nans_and_powers():
    x = torch.cat([torch.tensor([NAN, INF, -INF, 127.9, -140.3, 128, -200, 3]), normal(56) * 40])
    got = run(nans_kernel, (1,), x, torch.empty(4, 64), N=64)[1]
    same(got[:3], torch.stack([x.isnan().float(), x.fmax(torch.zeros(1)), x.minimum(torch.zeros(1))]))
    close(got[3], x.double().exp2().float())


@triton.jit
def scattered_kernel(x, indices, out, n, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    places = tl.load(indices + lanes)
    values = tl.load(x + places, mask=(places >= 0) & (places < n), other=-1.0)
    tl.store(out + lanes, values, mask=lanes % 4 == tl.program_id(0))


def masks_that_are_no_prefix():
    """Lanes that are masked off point far outside, and the programs share every cache line."""
    x, indices = normal(100), torch.randperm(256) - 50
    indices[::7] = 1 << 40
    got = run(scattered_kernel, (3,), x, indices, torch.zeros(256), 100, BLOCK=256)[2]
    want = torch.where((indices >= 0) & (indices < 100), x[indices.clamp(0, 99)], -1)
    same(got, want * (torch.arange(256) % 4 < 3))


@triton.jit
def rows_kernel(table, indices, out, BLOCK: tl.constexpr, WIDTH: tl.constexpr):
    rows, columns = tl.arange(0, BLOCK), tl.arange(0, WIDTH)[None, :]
    chosen = tl.load(indices + rows)[:, None]
    tl.store(
        out + rows[:, None] * WIDTH + columns,
        tl.load(table + chosen * WIDTH + columns, mask=chosen >= 0, other=0),
    )


def gathered_rows():
    table, indices = normal(9, 32), torch.tensor([3, -(1 << 33), 8, 0, -1, 3, 5, 1])
    got = run(rows_kernel, (1,), table, indices, torch.empty(8, 32), BLOCK=8, WIDTH=32)[2]
    same(got, table[indices.clamp(0)] * (indices >= 0)[:, None])


@triton.jit
def scans_kernel(x, out, ROWS: tl.constexpr, N: tl.constexpr):
    places = tl.arange(0, ROWS)[:, None] * N + tl.arange(0, N)[None, :]
    tile, size = tl.load(x + places), ROWS * N
    tl.store(out + places, tl.cumsum(tile, 1))
    tl.store(out + size + places, tl.cumsum(tile, 0, reverse=True))
    tl.store(out + 2 * size + places, extension.sort(tile, dim=1, descending=True))
    tl.store(out + 3 * size + places, extension.flip(tile, dim=1))
    tl.store(out + 4 * size + places, tl.gather(tile, (places * 7) % N, 1))
    corner = extension.extract_slice(tile, (1, 8), (2, 8), (1, 1))
    tl.store(out + 5 * size + places, extension.insert_slice(tile, corner, (0, 0), (2, 8), (1, 1)))


def scans_and_sorts():
    x = (normal(4, 32) * 9).round()
    moved = x.clone()
    moved[:2, :8] = x[1:3, 8:16]
    want = [x.cumsum(1), x.flip(0).cumsum(0).flip(0), x.sort(1, descending=True)[0], x.flip(1)]
    want += [x.gather(1, torch.arange(128).view(4, 32) * 7 % 32), moved]
    same(run(scans_kernel, (1,), x, torch.empty(6, 4, 32), ROWS=4, N=32)[1], torch.stack(want))


@triton.jit
def atomics_kernel(x, sums, largest, tickets, order, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * BLOCK + lanes)
    tl.atomic_add(sums + lanes % 5, values)
    tl.atomic_max(largest + lanes, values)
    tl.store(order + tl.program_id(0), tl.atomic_add(tickets, 1))


def atomics():
    """Returns the sums, whose bits must not depend on the threads."""
    x, counts = normal(300, 64), torch.zeros(300, dtype=torch.int32)
    _, sums, largest, _, order = run(
        atomics_kernel, (300,), x, torch.zeros(5), x[0].clone(), counts[:1], counts, BLOCK=64
    )
    close(sums, torch.zeros(5).double().index_add(0, torch.arange(64) % 5, x.double().sum(0)), 4000)
    same(largest, x.amax(0))
    assert sorted(order.tolist()) == list(range(300))
    return sums.tolist()


@triton.jit
def one_address_kernel(total, stride, BLOCK: tl.constexpr):
    tl.atomic_add(total + tl.arange(0, BLOCK) * stride, tl.full((BLOCK,), 1.0, tl.float32))


def atomics_on_one_address():
    assert run(one_address_kernel, (3,), torch.zeros(1), 0, BLOCK=16)[0].item() == 48


@triton.jit
def last_first_kernel(turn, order):
    me = tl.num_programs(0) - 1 - tl.program_id(0)
    while tl.atomic_cas(turn, me, me) != me:
        pass
    tl.store(order + me, tl.program_id(0))
    tl.atomic_xchg(turn, me + 1)


def programs_that_wait():
    order = torch.zeros(8, dtype=torch.int32)
    assert run(last_first_kernel, (8,), order[:1], order)[1].tolist() == list(range(8))[::-1]


@triton.jit
def table_kernel(addresses, out, flag, small, wide, scale, N: tl.constexpr):
    source = tl.load(addresses + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    values = tl.load(source + tl.arange(0, N)) * scale + small + (wide >> 32)
    tl.store(out + tl.program_id(0) * N + tl.arange(0, N), tl.where(flag, values, -values))


def pointers_and_scalars():
    parts = [normal(16).npu(), normal(1 << 20).npu()]
    addresses = torch.tensor([part.data_ptr() for part in parts])
    got = run(table_kernel, (2,), addresses, torch.empty(2, 16), False, 3, 5 << 32, 0.5, N=16)[1]
    close(got, -(torch.stack([part[:16].cpu() for part in parts]).double() * 0.5 + 8))


@triton.jit
def ids_kernel(out):
    place = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    tl.store(out + place, place)


def large_grids():
    """The chip folds a grid of more than 65,535 programs onto its cores."""
    same(run(ids_kernel, (700, 25, 4), torch.zeros(70000, dtype=torch.int32))[0], torch.arange(70000).int())


@triton.jit
def directed_kernel(x, out, counts, N: tl.constexpr):
    lanes = tl.arange(0, N)
    values = tl.load(x + 1 + lanes * 3, mask=lanes < N - 2, other=1.0)
    tl.store(out + lanes * 3, values.to(tl.float16, fp_downcast_rounding="rtz").to(tl.float32))
    tl.store(counts + tl.arange(0, 4), tl.histogram(tl.abs(values).to(tl.int32), 4, mask=lanes % 2 == 0))
    if out:
        tl.store(out + 1, 7.0)


def strides_rounding_and_histograms():
    x = normal(192)
    _, out, counts = run(directed_kernel, (1,), x, torch.zeros(192), torch.zeros(4, dtype=torch.int32), N=64)
    values = torch.cat([x[1::3][:62], torch.ones(2)])
    same(out[::3], (values.view(torch.int32) & -(1 << 13)).view(torch.float32))
    same(counts.long(), values[::2].abs().long().bincount(minlength=4)[:4])
    assert out[1] == 7


@triton.jit
def meeting_kernel(flag, parts, out):
    me = tl.program_id(0)
    if me == 0:
        while tl.load(flag, volatile=True) == 0:
            pass
    if me == 3:
        tl.store(flag, 1)
    tl.store(parts + me, me + 1)
    extension.sync_block_all("all", 1)
    tl.store(out + me, tl.sum(tl.load(parts + tl.arange(0, 4))))


def programs_that_meet():
    zeros = torch.zeros(4, dtype=torch.int32)
    assert run(meeting_kernel, (4,), zeros[:1], zeros, zeros)[2].tolist() == [10] * 4


@triton.jit
def indexed_kernel(x, indices, gathered, scattered, put):
    rows, columns = tl.arange(0, 4), tl.arange(0, 8)[None, :]
    index = tl.load(indices + rows[:, None] * 8 + columns)
    values = extension.gather_out_to_ub(x, index, 6, 0, (8, 1), (4, 8), (0, 0))
    tl.store(gathered + rows[:, None] * 8 + columns, values)
    extension.scatter_ub_to_out(scattered, values, index, 6, 0, (8, 1), (4, 8), (0, 0))
    extension.index_put(put, 5 - rows, values, 0, 6, (3, 8), (0, 0), (8, 1))


def indexed_extensions():
    x, index = normal(6, 8), (torch.arange(4)[:, None] * 2 + torch.arange(8) % 2).int()
    *_, gathered, scattered, put = run(indexed_kernel, (1,), x, index, torch.empty(4, 8), x * 0, x * 0)
    want = torch.where(index < 6, x.gather(0, index.clamp(max=5).long()), 0)
    same(gathered, want)
    same(scattered, (x * 0).scatter(0, index[:3].long(), want[:3]))
    same(put, torch.cat([x[:3] * 0, want[:3].flip(0)]))


def graphs():
    x, out = normal(4, 100).npu(), torch.empty(4, 100).npu()
    softmax_kernel[(4,)](x, out, 100, BLOCK=128)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        softmax_kernel[(4,)](x * 2, out, 100, BLOCK=128)
    x.add_(normal(100).npu())
    graph.replay()
    close(out.cpu(), (x.cpu().double() * 2).softmax(1), 100)


@triton.jit
def smaller_of(value, index, other, other_index):
    wins = (value < other) | ((value == other) & (index < other_index))
    return tl.where(wins, value, other), tl.where(wins, index, other_index)


@triton.jit
def extremes_kernel(x, largest, least, labels, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.arange(0, ROWS)
    places = rows[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tile = tl.load(x + places)
    tl.store(largest + rows, tl.argmax(tile, 1))
    value, label = tl.reduce((tile, places + 100), 1, smaller_of)
    tl.store(least + rows, value)
    tl.store(labels + rows, label)


def extremes_with_indices():
    for columns in (1, 32):
        x = normal(8, columns) + 10
        x[1], x[2], x[3] = -INF, INF, -x[3]
        indices = torch.empty(8, dtype=torch.int32)
        _, largest, least, labels = run(
            extremes_kernel, (1,), x, indices, torch.empty(8), indices, 8, columns
        )
        same(largest.long(), x.argmax(1))
        same(least, x.amin(1))
        same(labels.long(), x.argmin(1) + torch.arange(8) * columns + 100)


@triton.jit
def larger_of(one, other):
    return tl.maximum(one, other, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def smaller_number_of(one, other):
    return tl.minimum(one, other)


@triton.jit
def float_extremes_kernel(x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.arange(0, ROWS)
    tile = tl.load(x + rows[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :])
    tl.store(out + rows, tl.reduce(tile, 1, larger_of))
    tl.store(out + ROWS + rows, tl.reduce(tile, 1, smaller_number_of))
    tl.store(out + 2 * ROWS + rows, tl.max(tile, 1))


def extremes_of_special_values():
    x = normal(8, 64)
    x[1], x[2], x[3] = -INF, INF, -x[3].abs()
    x[4, 9], x[5, 63], x[6, 0], x[6, 1] = NAN, -NAN, INF, -INF
    x[7] *= 1e-41
    got = run(float_extremes_kernel, (1,), x, torch.empty(3, 8), 8, 64)[1]
    same(got[0], x.amax(1))
    same(got[1], x.where(~x.isnan(), INF).amin(1))
    same(got[2], x.where(~x.isnan(), -INF).amax(1))


@triton.jit
def chosen_pointer_kernel(first, second, choices, out, N: tl.constexpr):
    row = tl.program_id(0)
    source = first + row * N
    choice = tl.load(choices + row)
    if choice >= 0:
        source = second + choice * N
    tl.store(out + row * N + tl.arange(0, N), tl.load(source + tl.arange(0, N)))


def pointers_that_a_branch_chooses():
    first, second, choices = normal(3, 16), normal(5, 16), torch.tensor([4, -1, 0])
    got = run(chosen_pointer_kernel, (3,), first, second, choices, torch.empty(3, 16), N=16)[-1]
    same(got, torch.stack([second[4], first[1], second[0]]))


@triton.jit
def long_loop_kernel(x, wanted, out, steps, N: tl.constexpr):
    for step in range(steps):
        if step % 2 == tl.load(wanted):
            tl.store(out + tl.load(x + tl.arange(0, N)), step)


def a_long_loop_around_a_branch():
    """Each round's tiles would overflow the stack, if they stayed on it."""
    x, out = torch.arange(64, dtype=torch.int32).flip(0), torch.zeros(64, dtype=torch.int32)
    got = run(long_loop_kernel, (1,), x, torch.ones(1, dtype=torch.int32), out, 200_000, N=64)[-1]
    same(got, torch.full_like(out, 199_999))


@triton.jit
def pieces_kernel(x, out, N: tl.constexpr, PIECE: tl.constexpr):
    row = tl.load(x + tl.arange(0, N)) * 2
    for first in range(0, N, PIECE):
        places = first + tl.arange(0, PIECE)
        tl.store(out + places, extension.extract_slice(row, (first,), (PIECE,), (1,)) + 1, mask=places < N)


def pieces_that_run_past_their_tile():
    for length in 64, 256, 384:
        x = normal(length)
        same(run(pieces_kernel, (1,), x, torch.empty_like(x), N=length, PIECE=96)[1], x * 2 + 1)
