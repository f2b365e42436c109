"""The kernels of Triton's tutorials, in their plainest forms."""
# mypy: ignore-errors

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(
        out + lanes, tl.load(x + lanes, mask=lanes < n) + tl.load(y + lanes, mask=lanes < n), mask=lanes < n
    )


@triton.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * n + columns
    row = tl.load(x + places, mask=columns < n, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + places, powers / tl.sum(powers, 0), mask=columns < n)


@triton.jit
def rms_norm(x, weight, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * n + columns
    row = tl.load(x + places, mask=columns < n, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row, 0) / n + 1e-6)
    tl.store(out + places, row * scale * tl.load(weight + columns, mask=columns < n), mask=columns < n)


@triton.jit
def matmul(a, b, out, n, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    sums = tl.zeros((BLOCK, BLOCK), tl.float32)
    for first in range(0, n, BLOCK):
        depth = first + tl.arange(0, BLOCK)
        sums = tl.dot(tl.load(a + rows * n + depth[None, :]), tl.load(b + depth[:, None] * n + columns), sums)
    tl.store(out + rows * n + columns, sums)


@triton.jit
def attention(q, k, v, out, n, scale, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    tile = tl.program_id(1) * n * WIDTH + tl.arange(0, BLOCK)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    mine = tile + tl.program_id(0) * BLOCK * WIDTH
    queries = tl.load(q + mine)
    largest = tl.full((BLOCK,), -float("inf"), tl.float32)
    total, sums = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK, WIDTH), tl.float32)
    for first in range(0, n, BLOCK):
        scores = tl.dot(queries, tl.trans(tl.load(k + tile + first * WIDTH))) * scale
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        weights, kept = tl.exp(scores - new_largest[:, None]), tl.exp(largest - new_largest)
        total = total * kept + tl.sum(weights, 1)
        sums = tl.dot(weights.to(queries.dtype), tl.load(v + tile + first * WIDTH), sums * kept[:, None])
        largest = new_largest
    tl.store(out + mine, sums / total[:, None])
