"""Each call of the device API, as a C++ statement beside what NumPy makes of it.

A case has three tensors in UB, x, y and z, and its statement writes z. The reference changes z in place.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

BYTES = 4096
TYPES = {
    "float": np.float32,
    "half": np.float16,
    "bfloat16_t": ml_dtypes.bfloat16,
    **{f"{u}int{bits}_t": np.dtype(f"{u}int{bits}").type for u in ("", "u") for bits in (8, 16, 32, 64)},
}
FLOATS = ("float", "half")
CASES = []


@dataclass
class Case:
    statement: str
    reference: Callable
    types: tuple  # of x, y and z
    prepare: Callable | None  # changes x and y before they are sent
    ulps: float

    def __str__(self):
        return f"{'-'.join(dict.fromkeys(self.types))}: {self.statement}"


def case(statement, reference, types=("float",), prepare=None, ulps=0):
    """Each of `types` is one type for all, or a tuple for x, y and z."""
    for each in types:
        CASES.append(
            Case(statement, reference, each if isinstance(each, tuple) else (each,) * 3, prepare, ulps)
        )


def put(z, values, places=None):
    values = np.ravel(values)
    z[slice(len(values)) if places is None else np.ravel(places)] = values


def lanes(x, mask, repeats, block=1, repeat=8):
    """The places that a masked call touches, with a row for each repeat."""
    width = 32 // x.itemsize
    chosen = np.arange(mask) if isinstance(mask, int) else np.array(mask)
    return np.arange(repeats)[:, None] * repeat * width + chosen // width * block * width + chosen % width


def wide(x):
    return x.astype(np.int64 if np.issubdtype(x.dtype, np.integer) else np.float64)


def positive(x, y):
    x[:], y[:] = abs(x) + 0.25, abs(y) + 0.25


def within_one(x, y):
    x[:] = x / 20


def above_one(x, y):
    x[:] = abs(x) + 1


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# Elementwise

N = 701
BINARY = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Min": np.minimum}
for name, f in BINARY.items():
    types = (*FLOATS, "int16_t", "int32_t")
    case(f"{name}(z, x, y, {N})", lambda x, y, z, f=f: put(z, f(wide(x), y)[:N]), types)
    if name != "Sub":
        case(f"{name}s(z, x, 3, {N})", lambda x, y, z, f=f: put(z, f(wide(x), 3)[:N]), types)
for name, f, types in [
    ("Div", np.divide, FLOATS),
    ("AddRelu", lambda x, y: np.maximum(x + y, 0), FLOATS),
    ("SubRelu", lambda x, y: np.maximum(x - y, 0), FLOATS),
    ("Fmod", np.fmod, FLOATS),
    ("And", np.bitwise_and, ("int16_t", "uint16_t", "uint8_t")),
    ("Or", np.bitwise_or, ("int16_t",)),
    ("Xor", np.bitwise_xor, ("int16_t",)),
]:
    case(f"{name}(z, x, y, {N})", lambda x, y, z, f=f: put(z, f(wide(x), wide(y))[:N]), types)

erf = np.vectorize(math.erf)
for name, f, prepare in [
    *[
        (name, getattr(np, name.lower()), None)
        for name in ("Abs", "Exp", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")
    ],
    *[(name, getattr(np, name.lower()), None) for name in ("Sign", "Floor", "Ceil", "Round", "Trunc")],
    *[(name, getattr(np, name.lower()), positive) for name in ("Sqrt", "Reciprocal", "Log", "Log2", "Log10")],
    *[(f"A{name}", getattr(np, f"arc{name}"), within_one) for name in ("sin", "cos", "tan", "sinh", "tanh")],
    ("Acosh", np.arccosh, above_one),
    ("Ln", np.log, positive),
    ("Rsqrt", lambda x: x**-0.5, positive),
    ("Relu", lambda x: np.maximum(x, 0), None),
    ("Frac", lambda x: x - np.trunc(x), None),
    ("Erf", erf, None),
    ("Erfc", lambda x: 1 - erf(x), within_one),
    ("Sigmoid", sigmoid, None),
    ("Silu", lambda x: x * sigmoid(x), None),
]:
    case(f"{name}(z, x, {N})", lambda x, y, z, f=f: put(z, f(wide(x))[:N]), FLOATS, prepare, ulps=4)

for statement, f in {
    "LeakyRelu(z, x, 0.25, N)": lambda x, y, z: np.where(x > 0, x, x / 4),
    "Axpy(z, x, 0.5, N)": lambda x, y, z: z + x / 2,
    "ClampMin(z, x, 1, N)": lambda x, y, z: np.maximum(x, 1),
    "ClampMax(z, x, 1, N)": lambda x, y, z: np.minimum(x, 1),
    "Duplicate(z, 1.5, N)": lambda x, y, z: x * 0 + 1.5,
    "CreateVecIndex(z, 7, N)": lambda x, y, z: np.arange(N) + 7,
    "ArithProgression(z, 3, -0.5, N)": lambda x, y, z: 3 - np.arange(N) / 2,
}.items():
    case(
        statement.replace("N)", f"{N})"),
        lambda x, y, z, f=f: put(z, f(wide(x), wide(y), wide(z))[:N]),
        FLOATS,
    )


for statement, f in {
    "Abs(z, z, N); MulAddDst(z, x, y, N)": lambda x, y, z: abs(z) + x * y,
    "Abs(z, z, N); FusedMulAdd(z, x, y, N)": lambda x, y, z: x * abs(z) + y,
    "Abs(z, z, N); FusedMulAddRelu(z, x, y, N)": lambda x, y, z: x * abs(z) + y,
    "Swish(z, x, N, 2)": lambda x, y, z: x * sigmoid(2 * x),
    "SwiGLU(z, x, y, 0.5F, N)": lambda x, y, z: x * y * sigmoid(y / 2),
    "Power(z, x, 2, N)": lambda x, y, z: x**2,
    "Power(z, 2, x, N)": lambda x, y, z: 2**x,
}.items():
    text = statement.replace(", N", f", {N}")
    case(text, lambda x, y, z, f=f: put(z, f(wide(x), wide(y), wide(z))[:N]), FLOATS, positive, ulps=4)

case(f"Axpy(z, x, 0.5, {N})", lambda x, y, z: put(z, z[:N] + wide(x[:N]) / 2), [("half", "half", "float")])
case(f"Not(z, x, {N})", lambda x, y, z: put(z, ~x[:N]), ["int16_t"])
case(f"ShiftLeft(z, x, 9, {N})", lambda x, y, z: put(z, x[:N] << 9), ["int16_t", "uint32_t"])
case(f"ShiftRight(z, x, 3, {N})", lambda x, y, z: put(z, x[:N] >> 3), ["uint16_t", "int32_t"])
case("z = x * y", lambda x, y, z: put(z, x * y))
case("Add(x, x[8], y, 500); Adds(z, x, 0, 500)", lambda x, y, z: put(z, x[8:508] + y[:500]))

# Masks and strides

case(
    "Sub(z, x, y, 37, 3, {2, 1, 0, 16, 9, 1})",
    lambda x, y, z: put(z, x[lanes(x, 37, 3, 1, 9)] - y[lanes(y, 37, 3, 0, 1)], lanes(z, 37, 3, 2, 16)),
    (*FLOATS, "int32_t"),
)
BITS = [0, 1, 5, 31, 32, 63]
case(
    f"uint64_t mask[2] = {{{sum(1 << bit for bit in BITS)}U, 6}}; Muls(z, x, 2, mask, 2, {{1, 1, 8, 8}})",
    lambda x, y, z: put(z, 2 * x[places := lanes(x, BITS + [65, 66] * (x.itemsize == 2), 2)], places),
    FLOATS,
)
case(
    "Add(z, z, x, 64, 4, {1, 1, 1, 0, 0, 8})",  # each repeat sees the one before
    lambda x, y, z: put(z, z[:64] + x[:256].reshape(4, 64).sum(0)),
    ["int32_t"],
)
case(
    "SetVectorMask<T>(10); Abs<T, false>(z, x, MASK_PLACEHOLDER, 2, {}); ResetMask()",
    lambda x, y, z: put(z, abs(x[lanes(x, 10, 2)]), lanes(z, 10, 2)),
)
case(
    "SetMaskCount(); SetVectorMask<T, MaskMode::COUNTER>(0, 150);"
    "Abs<T, false>(z, x, MASK_PLACEHOLDER, 1, {}); SetMaskNorm()",
    lambda x, y, z: put(z, abs(x[:150])),
)
# A counted call restores the mask.
case(
    "SetVectorMask<T>(3); Abs(y, y, 8); Abs<T, false>(z, x, MASK_PLACEHOLDER, 1, {})",
    lambda x, y, z: put(z, abs(x[:64])),
)
case("Duplicate(z, 4, 12, 3, 2, 5)", lambda x, y, z: put(z, [4] * 36, lanes(z, 12, 3, 2, 5)), ["float"])
case(
    "Copy(z, x, 20, 2, {1, 2, 8, 1})",
    lambda x, y, z: put(z, x[lanes(x, 20, 2, 2, 1)], lanes(z, 20, 2)),
    ["bfloat16_t", "int32_t"],
)

# Casts


def edges(x, y):
    x[:12] = [0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 300, -300, 40000, -40000, np.inf, np.nan]


def saturated(values, dtype):
    return np.clip(np.nan_to_num(values), np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1024))


def ties_away(x):
    return np.trunc(x + np.copysign(0.5, x))


ROUNDINGS = {"RINT": np.rint, "FLOOR": np.floor, "CEIL": np.ceil, "ROUND": ties_away, "TRUNC": np.trunc}
TO_INTEGERS = [
    ("float", "int32_t"),
    ("float", "int16_t"),
    ("half", "int8_t"),
    ("half", "uint8_t"),
    ("bfloat16_t", "int32_t"),
]
for mode, f in ROUNDINGS.items():
    statement = f"Cast(z, x, RoundMode::CAST_{mode}, 501)"
    types = [(source, source, target) for source, target in TO_INTEGERS]
    case(statement, lambda x, y, z, f=f: put(z, saturated(f(wide(x[:501])), z.dtype)), types, edges)
    case(statement, lambda x, y, z, f=f: put(z, f(x[:501])), ["float"], edges)


def narrowed(x, dtype, mode):
    """Between the two neighbours in the narrow type."""
    x, near = wide(x).astype(np.float64), x.astype(dtype)
    other = np.where(
        wide(near) == x, near, np.nextafter(near, np.where(wide(near) < x, np.inf, -np.inf).astype(dtype))
    )
    low, high = np.minimum(near, other), np.maximum(near, other)
    inner, outer = np.where(x < 0, high, low), np.where(x < 0, low, high)
    is_tie = wide(low) + wide(high) == 2 * x
    is_odd = inner.view(f"u{inner.itemsize}") % 2 == 1
    choices = {
        "FLOOR": low,
        "CEIL": high,
        "TRUNC": inner,
        "ROUND": np.where(is_tie, outer, near),
        "ODD": np.where(is_odd, inner, outer),
    }
    return choices.get(mode, near)


def ties(x, y):
    x[:6] = (
        [2049, -2049, 257, -257, 2051, 3]
        if x.dtype == np.float32
        else [2**24 + 1, -(2**24) - 1, 2**24 + 3, 2**30 + 65, 0, 7]
    )


for mode in [*ROUNDINGS, "ODD", "NONE"]:
    types = [("float", "float", "half"), ("float", "float", "bfloat16_t"), ("int32_t", "int32_t", "float")]
    case(
        f"Cast(z, x, RoundMode::CAST_{mode}, 501)",
        lambda x, y, z, mode=mode: put(z, narrowed(x[:501], z.dtype, mode)),
        types,
        ties,
    )
WIDENED = [
    ("half", "float"),
    ("bfloat16_t", "float"),
    ("int8_t", "half"),
    ("uint8_t", "half"),
    ("int16_t", "float"),
]
WIDENED += [("int32_t", "int64_t"), ("int64_t", "int32_t"), ("int32_t", "int16_t")]
case(
    "Cast(z, x, RoundMode::CAST_NONE, 501)", lambda x, y, z: put(z, x[:501]), [(a, a, b) for a, b in WIDENED]
)
case(
    "Cast(z, x, RoundMode::CAST_NONE, 40, 2, {1, 1, 8, 4})",
    lambda x, y, z: put(z, x[lanes(x, 40, 2, 1, 4)], lanes(z, 40, 2)),
    [("half", "half", "float")],
)
case(
    "SetDeqScale(0.5); Cast(z, x, RoundMode::CAST_NONE, 99)",
    lambda x, y, z: put(z, x[:99] / 2),
    [("int32_t", "int32_t", "half")],
)
case(
    "auto nibbles = y.ReinterpretCast<int4b_t>(); Cast(nibbles, x, RoundMode::CAST_RINT, 300);"
    "Cast(z, nibbles, RoundMode::CAST_NONE, 300)",
    lambda x, y, z: put(z, np.clip(np.rint(x[:300]), -8, 7)),
    ["half"],
)

# Comparisons


def some_equal(x, y):
    y[::3], x[5] = x[::3], np.nan


def packed(truths):
    return np.packbits(truths, bitorder="little")


def unpacked(bits):
    return np.unpackbits(bits, bitorder="little").astype(bool)


for mode, f in {
    "LT": np.less,
    "GT": np.greater,
    "EQ": np.equal,
    "LE": np.less_equal,
    "GE": np.greater_equal,
    "NE": np.not_equal,
}.items():
    types = [(each, each, "uint8_t") for each in FLOATS]
    case(
        f"Compare(z, x, y, CMPMODE::{mode}, 384)",
        lambda x, y, z, f=f: put(z, packed(f(x, y)[:384])),
        types,
        some_equal,
    )
case(
    "CompareScalar(z, x, 1, CMPMODE::GT, 64, 2, {1, 1, 8, 9})",
    lambda x, y, z: put(z, packed(x[lanes(x, 64, 2, 1, 9)].ravel() > 1)),
    [("float", "float", "uint8_t")],
)
case("z = x < y", lambda x, y, z: put(z, packed(x < y)), [("float", "float", "uint8_t")])
SELECTED = [(each, "uint8_t", each) for each in FLOATS]
case(
    "Select(z, y, x, z, SELMODE::VSEL_TENSOR_TENSOR_MODE, 301)",
    lambda x, y, z: put(z, np.where(unpacked(y)[:301], x[:301], z[:301])),
    SELECTED,
)
case(
    "Select(z, y, x, 9, SELMODE::VSEL_TENSOR_SCALAR_MODE, 301)",
    lambda x, y, z: put(z, np.where(unpacked(y)[:301], x[:301], 9)),
    SELECTED,
)
case(
    "Select(z, y, x, z, SELMODE::VSEL_CMPMASK_SPR, 64, 3, {})",
    lambda x, y, z: put(z, np.where(np.tile(unpacked(y)[:64], 3), x[:192], z[:192])),
    SELECTED[:1],
)

# Reductions


def whole_numbers(x, y):
    x[:] = np.rint(x)


def with_indices(z, values, indices):
    z[0 : 2 * len(values) : 2] = values
    z.view(f"u{z.itemsize}")[1 : 2 * len(values) : 2] = indices


for name, f in {"Sum": np.sum, "Max": np.max, "Min": np.min}.items():
    exact = {"types": FLOATS, "prepare": whole_numbers}
    case(f"Reduce{name}(z, x, y, {N})", lambda x, y, z, f=f: put(z, [f(wide(x[:N]))]), **exact)
    case(
        f"Reduce{name}(z, x, y, 21, 3, 5)",
        lambda x, y, z, f=f: put(z, [f(wide(x[lanes(x, 21, 3, 1, 5)]))]),
        **exact,
    )
    case(
        f"WholeReduce{name}(z, x, 21, 3, 2, 2, 5, ReduceOrder::ORDER_ONLY_VALUE)",
        lambda x, y, z, f=f: put(z, f(wide(x[lanes(x, 21, 3, 2, 5)]), 1), [0, 2, 4]),
        **exact,
    )
    case(
        f"BlockReduce{name}(z, x, 3, 256 / sizeof(T), 1, 1, 8)",
        lambda x, y, z, f=f: put(z, f(wide(x).reshape(-1, 32 // x.itemsize), 1)[:24]),
        **exact,
    )
    for axes, axis in ("AR", 1), ("RA", 0):
        case(
            f"uint32_t shape[] = {{5, 13}}; Reduce{name}<T, Pattern::Reduce::{axes}>(z, x, shape, true)",
            lambda x, y, z, f=f, axis=axis: put(z, f(wide(x[:80]).reshape(5, 16)[:, :13], axis)),
            **exact,
        )
case(
    f"ReduceMax(z, x, y, {N}, true)",
    lambda x, y, z: with_indices(z, [x[:N].max()], [x[:N].argmax()]),
    FLOATS,
    whole_numbers,
)
case(
    "WholeReduceMin(z, x, 50, 3, 1, 1, 8)",
    lambda x, y, z: with_indices(z, (rows := x[lanes(x, 50, 3)]).min(1), rows.argmin(1)),
    FLOATS,
    whole_numbers,
)
case("PairReduceSum(z, x, 2, 64, 1, 1, 8)", lambda x, y, z: put(z, x[:128:2] + x[1:128:2]))
case(
    "RepeatReduceSum(z, x, 3, 10, 0, 1, 1, 2)",
    lambda x, y, z: put(z, x[lanes(x, 10, 3, 1, 2)].sum(1)),
    prepare=whole_numbers,
)
case(
    "Sum(z, x, {3, 48, 41})",
    lambda x, y, z: put(z, x[:144].reshape(3, 48)[:, :41].sum(1)),
    prepare=whole_numbers,
)
case(
    "Mean(z, x, {3, 48, 32})",
    lambda x, y, z: put(z, x[:144].reshape(3, 48)[:, :32].mean(1)),
    prepare=whole_numbers,
)
case(
    "CumSum(z, y, x, {3, 16})", lambda x, y, z: put(z, x[:48].reshape(3, 16).cumsum(1)), prepare=whole_numbers
)


def softmax(rows):
    powers = np.exp(rows - rows.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


case(
    "SoftMax(z, x, {}, {3, 32, 3, 32})",
    lambda x, y, z: put(z, softmax(wide(x[:96]).reshape(3, 32))),
    FLOATS,
    ulps=24,
)
case(
    # Two halves of one row, put together as flash attention does.
    """SoftmaxFlashV2<T, false>(z, y, y[8], x, y[16], y, y[8], {}, {1, 32, 1, 32});
    SoftmaxFlashV2<T, true>(z[32], y, y[8], x[32], y[16], y, y[8], {}, {1, 32, 1, 32});
    Muls(z, z, y.GetValue(16), 32); Muls(z, z, 1 / y.GetValue(0), 64)""",
    lambda x, y, z: put(z, softmax(wide(x[:64])[None])),
    ulps=24,
)

# Moving


def offsets(x, y):
    y[:] = np.random.default_rng(0).permutation(len(y)) // 2 * x.itemsize


INDEXED = [(each, "uint32_t", each) for each in FLOATS]
case("Gather(z, x, y, 32, 301)", lambda x, y, z: put(z, x[(y[:301] + 32) // x.itemsize]), INDEXED, offsets)
case("Scatter(z, x, y, 0, 301)", lambda x, y, z: put(z, x[:301], y[:301] // x.itemsize), INDEXED, offsets)
for pattern, part in {
    1: slice(0, None, 2),
    2: slice(1, None, 2),
    5: slice(2, None, 4),
    7: slice(None),
}.items():
    case(
        f"uint64_t kept; GatherMask(z, x, {pattern}, false, 0, {{1, 3, 8, 0}}, kept)",
        lambda x, y, z, part=part: put(z, x[: 768 // x.itemsize][part]),
        FLOATS,
    )
case(
    "uint64_t kept; GatherMask(z, x, y, true, 150, {1, 1, 8, 8}, kept); z.SetValue(kept, 0.125)",
    lambda x, y, z: put(z, [*x[:150][unpacked(y.view(np.uint8))[:150]], 0.125]),
    INDEXED[:1],
)
case("Brcb(z, x, 2, {1, 8})", lambda x, y, z: put(z, x[:16].repeat(32 // x.itemsize)), FLOATS)
for axis, source in (0, (1, 24)), (1, (5, 1)):
    case(
        f"uint32_t to[] = {{5, 24}}, from[] = {{{source[0]}, {source[1]}}};"
        f"BroadCast<T, 2, {axis}>(z, x, to, from)",
        lambda x, y, z, source=source: put(z, np.broadcast_to(x[: np.prod(source)].reshape(source), (5, 24))),
        FLOATS,
    )
case("Transpose(z, x)", lambda x, y, z: put(z, x[:256].reshape(16, 16).T), ["half"])
for kind, shape in ("NCHW2NHWC", (2, 3, 8)), ("NHWC2NCHW", (2, 8, 3)):
    case(
        f"Transpose(z, x, y, {{2, 3, 2, 4, TransposeType::TRANSPOSE_{kind}}})",
        lambda x, y, z, shape=shape: put(z, x[:48].reshape(shape).swapaxes(1, 2)),
        [("float", "uint8_t", "float")],
    )
case(
    "LocalTensor<T> to[16], from[16];"
    "for (int i = 0; i < 16; ++i) { to[i] = z[i * 32 / sizeof(T)]; from[i] = x[i * 32 / sizeof(T)]; }"
    "TransDataTo5HD(to, from, {})",
    lambda x, y, z: put(z, x[: 512 // x.itemsize].reshape(16, -1).T),
    FLOATS,
)
case("UnPad(z, x, {0, 3}, {4, 16})", lambda x, y, z: put(z, x[:64].reshape(4, 16)[:, :13]))

# Copies. `global` is x in global memory.

case("DataCopy(z, global[3], 21)", lambda x, y, z: put(z, x[3:19]))
case(
    "DataCopy(z, global, {3, 2, 1, 2})",
    lambda x, y, z: put(z, x[lanes(x, 16, 3, 1, 3)], lanes(z, 16, 3, 1, 4)),
)
case("DataCopy(z, x, {3, 2, 1, 0})", lambda x, y, z: put(z, x[lanes(x, 16, 3, 1, 3)]))
case(
    "DataCopyPad(z, global, {2, 20, 4, 1, 0}, {true, 1, 1, 9})",
    lambda x, y, z: put(z, [[9, *x[:5], 9, 9], [9, *x[6:11], 9, 9]], lanes(z, 8, 2, 1, 2)),
)
case(
    "DataCopyPad(z, global[1], DataCopyParams(1, 20, 0, 0), {})",
    lambda x, y, z: put(z, [*x[1:6], *[x[1]] * 3]),
)
RELOAD = "; PipeBarrier<PIPE_ALL>(); DataCopy(z, global, 64)"
case(
    f"DataCopyPad(global[1], y, {{2, 12, 1, 8, 0}}){RELOAD}",
    lambda x, y, z: put(z, [x[0], *y[:3], *x[4:6], *y[16:19], *x[9:64]]),
)
case(f"InitGlobalMemory(global[2], 9, 5){RELOAD}", lambda x, y, z: put(z, [*x[:2], *[5] * 9, *x[11:64]]))
case(
    f"global.SetValue(1, global.GetValue(7) + y(2)){RELOAD}",
    lambda x, y, z: put(z, [x[0], x[7] + y[2], *x[2:64]]),
)
for name in "Add", "Max", "Min":
    case(
        f"SetAtomic{name}<T>(); DataCopy(global, y, 64); SetAtomicNone(){RELOAD}",
        lambda x, y, z, f=BINARY[name]: put(z, f(x, y)[:64]),
        (*FLOATS, "bfloat16_t", "int32_t"),
    )

# The Matmul object, between buffers of the core's own

FRACTAL = """TSCM<TPosition::GM> queue; GetTPipePtr()->InitBuffer(queue, 1, 2048);
    const auto a = queue.AllocTensor<T>();
    DataCopy(a, global, Nd2NzParams(1, 20, 24, 0, 24, 32, 1, 0));
    Matmul<MatmulType<TPosition::TSCM, CubeFormat::NZ, T>, MatmulType<TPosition::VECIN, CubeFormat::ND, T>,
           MatmulType<TPosition::VECOUT, CubeFormat::NZ, float>> product;
    const TCubeTiling tiling{1, 20, 32, 24, 24, 20, 32, 24, 16, 16, 16};
    product.Init(&tiling); product.SetTensorA(a); product.SetTensorB(y); product.IterateAll(z)"""


def fractal_product(x, y, z):
    product = wide(x[:480]).reshape(20, 24) @ wide(y[:768]).reshape(24, 32)
    z.reshape(2, 32, 16)[:, :20] = product.reshape(20, 2, 16).swapaxes(0, 1)


def both_whole(x, y):
    x[:], y[:] = np.rint(x), np.rint(y)


case(FRACTAL, fractal_product, [("half", "half", "float")], both_whole)

# Sorting


def numbered(x, y):
    whole_numbers(x, y)
    y[:] = np.arange(len(y))


def ranked(z, x, group):
    order = np.argsort(-x[:128].reshape(-1, group), kind="stable") + np.arange(0, 128, group)[:, None]
    put(z, x[order])
    put(z.view(np.uint32)[256:], order)


EXTRACT = "; Extract(z, z.ReinterpretCast<uint32_t>()[256], records, 4)"
RECORDS = "auto records = x[2048 / sizeof(T)]; "
case(f"{RECORDS}Sort32(records, x, y, 4){EXTRACT}", lambda x, y, z: ranked(z, x, 32), INDEXED, numbered)
case(
    f"{RECORDS}Sort<T, true>(records, x, y, z, 4){EXTRACT}",
    lambda x, y, z: ranked(z, x, 128),
    INDEXED,
    numbered,
)
case(
    f"""{RECORDS}auto runs = x[1024 / sizeof(T)]; Sort32(runs, x, y, 4);
    const uint32_t step = GetSortLen<T>(32);
    uint16_t lengths[] = {{32, 32, 32, 32}};
    MrgSort(records, {{runs, runs[step], runs[2 * step], runs[3 * step]}},
            {{lengths, false, 15, 1}}){EXTRACT}""",
    lambda x, y, z: ranked(z, x, 128),
    INDEXED,
    numbered,
)


def smallest(x, y, z):
    order = np.argsort(x[:128].reshape(2, 64)[:, :50], kind="stable")[:, :5]
    put(z, x[order + np.array([[0], [64]])], lanes(z, 5, 2, 1, 1))
    put(z.view(np.int32)[256:], order, lanes(z, 5, 2, 1, 1))


case(
    "TopK<T>(z, z.ReinterpretCast<int32_t>()[256], x, {}, {}, 5, {}, {2, 64, 50}, false)",
    smallest,
    prepare=whole_numbers,
)

# The scalar unit

case(
    """z.SetValue(0, ScalarGetSFFValue<1>(40)); z.SetValue(1, ScalarGetSFFValue<0>(-1));
    z.SetValue(2, sbitset0(sbitset1(1, 4), 0));
    z.SetValue(3, ScalarCast<float, int32_t, RoundMode::CAST_FLOOR>(-2.5F));
    z.SetValue(4, AlignUp(33, 32)); z.SetValue(5, DivCeil(33, 32));
    z.SetValue(6, ScalarGetCountOfValue<1>(41)); z.SetValue(7, ToFloat(ToBfloat16(257.5F)))""",
    lambda x, y, z: put(z, [3, -1, 16, -3, 64, 2, 3, 258]),
    ["int32_t"],
)
