"""Seeded kernels with loops, branches, reductions, products and masks, against Triton's interpreter.

Their values are small whole numbers, so any order of summing is exact and the two must agree bit for bit."""

import importlib.util
import os
import random
import sys

import torch
import torch_npu  # noqa: F401

INTERPRETS = "TRITON_INTERPRET" in os.environ
if INTERPRETS:
    # Triton reads that as it is imported, which was before this worker forked.
    for name in [name for name in sys.modules if name.startswith("triton") and "._C" not in name]:
        del sys.modules[name]

SIZE = 16
HEAD = """
import triton
import triton.language as tl


@triton.jit
def kernel(x, out, n, STEPS: tl.constexpr):
    r, c = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    p = tl.program_id(0)
    zero = tl.zeros((16, 16), tl.float32)
    t0 = tl.load(x + p * 256 + r * 16 + c, mask=(r < n) & (c < n), other=1.0)
    t1 = tl.load(x + c * 16 + r)
    t2, t3 = zero, zero
"""
MASKS = ["r < n", "(r + c) % 3 == 0", "(c >= 2) & (c < n)", "{a} > 0", "r >= c"]
FORMULAS = [
    *("{a} + {b}", "{a} - {b}", "{a} * {b}", "tl.maximum({a}, {b})", "tl.abs({a}) - 1", "zero", "{a} + p"),
    *("tl.where({mask}, {a}, {b})", "tl.where({mask}, {a}, zero)", "tl.trans({a})", "{a} + (r - c)"),
    *(
        "{a} - tl.sum({b}, 1)[:, None]",
        "{a} + tl.max({b}, 0)[None, :]",
        "{a} * tl.min({b})",
        "tl.cumsum({a}, 1)",
    ),
    *("tl.dot({a}, {b})", "tl.dot({a}, tl.trans({b}), {a})", "{a}.to(tl.float16).to(tl.float32) + {b}"),
    *("({a}.to(tl.int32) // 2).to(tl.float32)", "zero + tl.argmax({a}, 1)[:, None]"),
    "tl.load(x + r * 16 + c, mask={mask}, other=2.0)",
    "tl.load(x + tl.abs({a}).to(tl.int32) * 16 + c)",
]


def statements(rng, count, depth):
    tiles = [f"t{index}" for index in range(4)]
    for _ in range(count):
        if depth < 2 and rng.random() < 0.25:
            yield rng.choice([f"for i{depth} in range(STEPS):", "if p % 2 == 0:", "if n > 12 + p:"])
            yield from (f"    {line}" for line in statements(rng, rng.randint(1, 3), depth + 1))
            continue
        names = {"a": rng.choice(tiles), "b": rng.choice(tiles)}
        formula = rng.choice(FORMULAS).format(mask=rng.choice(MASKS).format(**names), **names)
        yield f"{rng.choice(tiles)} = tl.clamp({formula}, -9.0, 9.0)"


def source(seed):
    rng = random.Random(seed)
    lines = list(statements(rng, 8, 0))
    for index in range(4):
        mask = rng.choice(MASKS).format(a="t0")
        lines.append(f"tl.store(out + (p * 4 + {index}) * 256 + r * 16 + c, t{index}, mask={mask})")
    return HEAD + "".join(f"    {line}\n" for line in lines)


def result(seed, path):
    path.write_text(source(seed))
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    device = "cpu" if INTERPRETS else "npu"
    x = torch.randint(-3, 4, (3, SIZE, SIZE), generator=torch.Generator().manual_seed(seed)).float()
    out = torch.full((3, 4, SIZE, SIZE), 99.0, device=device)
    module.kernel[(3,)](x.to(device), out, 13, STEPS=3)
    return out.cpu().flatten().tolist()
