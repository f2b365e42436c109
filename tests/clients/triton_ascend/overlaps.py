"""A tile keeps the values that were loaded, whatever the kernel then stores in their place.

Each function is both a Triton kernel and, with `load` and `store` on a tensor, its own reference."""

import types

import torch
import triton
import triton.language as tl

from clients.triton_ascend.language import normal, run, same

SIDE = 16
SIZE = SIDE * SIDE


def in_place(x, lanes, N):
    tl.store(x + lanes, tl.load(x + lanes) * 2 + tl.load(x + N + lanes))


def shifted(x, lanes, N):
    tl.store(x + 3 + lanes, tl.load(x + lanes) * 2)


def moved(x, lanes, N):
    tl.store(x + 2 * lanes, tl.load(x + lanes))


def swapped(x, lanes, N):
    first, second = tl.load(x + lanes), tl.load(x + N + lanes)
    tl.store(x + lanes, second * 2)
    tl.store(x + N + lanes, first * 4)


def used_after_a_store(x, lanes, N):
    late = tl.load(x + lanes) * 2
    tl.store(x + lanes, tl.load(x + N + lanes) + 1)
    tl.store(x + 2 * N + lanes, late + 1)


def used_in_a_loop(x, lanes, N):
    first = tl.load(x + lanes)
    for step in range(3):
        tl.store(x + step * N + lanes, first * 2)


def carried_by_a_loop(x, lanes, N):
    previous = tl.load(x + lanes)
    for step in range(3):
        tl.store(x + step * N + lanes, previous * 2)
        previous = tl.load(x + lanes)


def summed_in_a_loop(x, lanes, N):
    total = tl.load(x + lanes)
    for step in range(1, 4):
        total += tl.load(x + step * N + lanes)
    tl.store(x + N + 5 + lanes, total * 2)


def transposed(x, lanes, N):
    tl.store(x + lanes, tl.trans(tl.load(x + lanes)) * 2)


BODIES = [
    *(in_place, shifted, moved, swapped, used_after_a_store),
    *(used_in_a_loop, carried_by_a_loop, summed_in_a_loop, transposed),
]


@triton.jit
def kernel(x, BODY: tl.constexpr, SIDE: tl.constexpr):
    BODY(x, tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :], SIDE * SIDE)


def check(dtype):
    for body in BODIES:
        want = (normal(4 * SIZE) * 4).round().to(getattr(torch, dtype))
        (got,) = run(kernel, (1,), want, BODY=triton.jit(body), SIDE=SIDE)
        language = types.SimpleNamespace(load=want.__getitem__, store=want.__setitem__, trans=torch.t)
        types.FunctionType(body.__code__, {"tl": language})(0, torch.arange(SIZE).view(SIDE, SIDE), SIZE)
        same(got, want)
