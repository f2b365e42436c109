"""Every libdevice function that the wheel leaves to a library, against SciPy and exact arithmetic."""

import importlib.util
import inspect
import math
import re
from fractions import Fraction

import numpy as np
import torch
import torch_npu  # noqa: F401
from scipy import special
from triton.language.extra.cann import libdevice

LANES = 64
TYPES = {"fp32": np.float32, "fp16": np.float16, "int32": np.int32, "uint32": np.uint32, "int64": np.int64}
TYPES |= {"uint64": np.uint64, "int1": np.bool_}
# A dispatch entry in the wheel: the arguments' types, the symbol, and the result's type.
ENTRY = re.compile(
    r'\(((?:core\.dtype\("\w+"\),?\s*)+)\):\s*\("__hmf_(\w+_(?:fp32|i32|u32))", core\.dtype\("(\w+)"\)'
)


def norm(*parts):
    return np.sqrt(sum(part * part for part in parts))


def bits(function):
    return np.vectorize(lambda x: function(f"{int(x) & 0xFFFFFFFF:032b}"), otypes=[object])


def low_24(x, signed):
    return (x + (signed << 23)) % (1 << 24) - (signed << 23)


def permuted(low, high, selector):
    both = (high % 2**32) << 32 | low % 2**32
    return sum((both >> 8 * (selector >> 4 * place & 7) & 255) << 8 * place for place in range(4))


SAME_NAME = (
    "abs ceil floor trunc sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh rint"
)
SAME_NAME += " copysign hypot fmax fmin fmod isinf isnan signbit reciprocal"
FORMULAS = {
    **{name: getattr(np, name) for name in SAME_NAME.split()},
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    **{
        name: getattr(special, name)
        for name in ("erf", "erfc", "erfinv", "erfcinv", "erfcx", "exp10", "j0", "j1", "y0", "y1")
    },
    "cyl_bessel_i0": special.i0,
    "cyl_bessel_i1": special.i1,
    "lgamma": special.gammaln,
    "tgamma": special.gamma,
    "normcdf": special.ndtr,
    "normcdfinv": special.ndtri,
    "pow": np.power,
    "divide": np.divide,
    "finite": np.isfinite,
    "nearbyint": np.rint,
    "llrint": np.rint,
    "max": np.maximum,
    "min": np.minimum,
    "norm3d": norm,
    "norm4d": norm,
    "rhypot": lambda *parts: 1 / norm(*parts),
    **dict.fromkeys(("rnorm3d", "rnorm4d"), lambda *parts: 1 / norm(*parts)),
    **dict.fromkeys(("rsqrt", "rsqrt_rn"), lambda x: 1 / np.sqrt(x)),
    **dict.fromkeys(("round", "llround"), lambda x: np.trunc(x + np.copysign(0.5, x))),
    **dict.fromkeys(("logb", "ilogb"), lambda x: np.floor(np.log2(abs(x)))),
    **dict.fromkeys(("ldexp", "scalbn"), lambda x, n: np.ldexp(x, n.astype(int))),
    **dict.fromkeys(("hadd", "uhadd"), lambda a, b: (a + b) >> 1),
    **dict.fromkeys(("rhadd", "urhadd"), lambda a, b: (a + b + 1) >> 1),
    **dict.fromkeys(("mulhi", "umulhi"), lambda a, b: a * b >> 32),
    **dict.fromkeys(("sad", "usad"), lambda a, b, c: abs(a - b) + c),
    **dict.fromkeys(("float_as_int", "float_as_uint"), lambda x: x.astype(np.float32).view(np.int32)),
    **dict.fromkeys(
        ("int_as_float", "uint_as_float"), lambda x: x.astype(np.int64).astype(np.int32).view(np.float32)
    ),
    "jn": lambda n, x: special.jv(n.astype(int), x),
    "yn": lambda n, x: special.yn(n.astype(int), x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "sinpi": lambda x: np.sin(np.pi * x),
    "cospi": lambda x: np.cos(np.pi * x),
    "relu": lambda x: np.maximum(x, 0),
    "saturate": lambda x: np.clip(x, 0, 1),
    "nan": lambda x: x * np.nan,
    "fdim": lambda a, b: np.maximum(a - b, 0),
    "fma": lambda a, b, c: a * b + c,
    "remainder": np.vectorize(math.remainder),
    "nextafter": lambda a, b: np.nextafter(a.astype(np.float32), b.astype(np.float32)),
    "float2half_rn": lambda x: x.astype(np.float16),
    "brev": bits(lambda text: int(text[::-1], 2)),
    "clz": bits(lambda text: len(text) - len(text.lstrip("0"))),
    "popc": bits(lambda text: text.count("1")),
    "ffs": bits(lambda text: text[::-1].find("1") + 1),
    "mul24": lambda a, b: low_24(a, 1) * low_24(b, 1),
    "umul24": lambda a, b: low_24(a, 0) * low_24(b, 0),
    "byte_perm": permuted,
}
EXACT = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "rcp": lambda x: 1 / x,
    "fma": FORMULAS["fma"],
    "sqrt": lambda x: Fraction(math.isqrt(int(x * 4**99)), 2**99),
}
TO_WHOLE = {"rn": round, "rd": math.floor, "ru": math.ceil, "rz": math.trunc}


def to_float32(value, mode):
    """Of an exact fraction."""
    unit = Fraction(2) ** (math.floor(math.log2(abs(value))) - 23)
    return float(TO_WHOLE[mode](value / unit) * unit)


def expected(name, result, *inputs):
    stem, _, mode = name.rpartition("_")
    if name in FORMULAS:
        return FORMULAS[name](*inputs), False
    exact = [EXACT.get(stem, lambda x: x)(*map(Fraction, lane)) for lane in zip(*inputs)]
    return np.array(
        [to_float32(each, mode) if result == "fp32" else TO_WHOLE[mode](each) for each in exact]
    ), True


def sample(rng, name, type, is_mixed):
    if type == "fp32":
        values = rng.normal(0, 2, LANES).astype(np.float32)
        return abs(values) if re.match("sqrt_|float2u", name) else values
    limits = np.iinfo(TYPES[type])
    return rng.integers(*((0, 5) if is_mixed else (limits.min, limits.max)), LANES, dtype=TYPES[type])


def functions():
    """The name in Python, the name of the formula, and the types of the arguments and the result."""
    for name, function in sorted(vars(libdevice).items()):
        if inspect.isfunction(function) and not name.startswith("_"):
            for types, symbol, result in ENTRY.findall(inspect.getsource(function)):
                yield (
                    name,
                    symbol.rpartition("_")[0].removeprefix("fast_"),
                    re.findall(r'"(\w+)"', types),
                    result,
                )


def check(part, parts, folder):
    """One kernel calls many of them, as each takes half a second to compile."""
    chosen, rng = list(functions())[part::parts], np.random.default_rng(part)
    assert len(chosen) > 150 // parts
    inputs = [[sample(rng, name, type, "fp32" in types) for type in types] for _, name, types, _ in chosen]
    lines = [
        "import triton",
        "import triton.language as tl",
        "from triton.language.extra.cann import libdevice",
    ]
    lines += ["@triton.jit", "def kernel(inputs, outputs):", f"    lanes = tl.arange(0, {LANES})"]
    for place, (name, _, types, _) in enumerate(chosen):
        loads = ", ".join(f"tl.load(inputs[{place}][{each}] + lanes)" for each in range(len(types)))
        lines.append(f"    tl.store(outputs[{place}] + lanes, libdevice.{name}({loads}))")
    (folder / "calls.py").write_text("\n".join(lines))
    specification = importlib.util.spec_from_file_location("calls", folder / "calls.py")
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    outputs = tuple(torch.from_numpy(np.zeros(LANES, TYPES[result])).npu() for *_, result in chosen)
    module.kernel[(1,)](
        tuple(tuple(torch.from_numpy(each).npu() for each in group) for group in inputs), outputs
    )

    for (called, name, _, result), given, output in zip(chosen, inputs, outputs):
        with np.errstate(all="ignore"):
            wide = [each.astype(float if each.dtype.kind == "f" else object) for each in given]
            want, is_exact = expected(name, result, *wide)
            got = output.cpu().numpy()
            if got.dtype.kind != "f":
                assert [(int(a) - int(b)) % 2 ** (8 * got.itemsize) for a, b in zip(got, want)] == [
                    0
                ] * LANES, called
            else:
                np.testing.assert_allclose(
                    got, want.astype(got.dtype), rtol=0 if is_exact else 1e-6, err_msg=called
                )
