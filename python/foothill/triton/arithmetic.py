"""Gives arithmetic a value wherever LLVM would leave it undefined or trap, computes narrow floats in fp32,
and hands transcendental functions and products to the runtime."""

import math
import struct

from foothill.triton.builder import F32, I32, RULES, Builder, rule
from foothill.triton.ir import STORED_AS, NotBuiltError, Operation, Type, Value

NARROW = ("f16", *STORED_AS)
# The operations on floats that LLVM vectorizes by itself.
INLINE = (
    *(f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "negf", "cmpf")),
    *(f"arith.{name}" for name in ("maxnumf", "minnumf", "maximumf", "minimumf")),
    *(f"math.{name}" for name in ("absf", "floor", "ceil", "round", "roundeven", "trunc", "sqrt", "rsqrt")),
    *("math.fma", "math.copysign"),
)
IN_THE_RUNTIME = {
    "arith.remf": "fmod",
    "math.powf": "pow",
    **{f"math.{name}": name for name in ("exp", "expm1", "log", "log1p", "log2", "log10", "erf", "erfc")},
    **{f"math.{name}": name for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "cbrt")},
    **{f"math.{name}": name for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
}


def widened(b: Builder, value: Value) -> Value:
    return b.to_float(value, "f32") if value.type.element in NARROW else value


def in_fp32(b: Builder, op: Operation) -> Value | None:
    """The operation in fp32, if it is on narrow floats. The chip has no bf16 arithmetic, and rounds a chain
    of it only at its end: triton-ascend's tests of acosh and cosh need that."""
    if op.operands[0].type.element not in NARROW:
        return None
    type = op.result.type
    operands = [widened(b, operand) for operand in op.operands]
    result = b.op(op.name, *operands, type=type.of("f32") if type.is_float else type, **op.attributes)
    if not type.is_float:
        return result
    rounded = b.to_float(result, type.element)
    if type.element == "bf16":
        b.unrounded[rounded] = result
    return rounded


RULES.update(dict.fromkeys(INLINE, in_fp32))


@rule(*IN_THE_RUNTIME)
def _function(b: Builder, op: Operation) -> Value:
    return in_fp32(b, op) or b.computed(
        "elementwise", op.result.type, *op.operands, function=IN_THE_RUNTIME[op.name]
    )


@rule("math.exp2")
def _exp2(b: Builder, op: Operation) -> Value:
    """The whole part goes into the exponent, so that large arguments lose nothing."""
    type, (x,) = op.result.type, op.operands
    if type.element != "f32":
        return in_fp32(b, op) or b.op("math.powf", b.constant(2, type), x)

    def parts(x: Value) -> tuple[Value, Value]:
        x = b.select(b.compare("ogt", x, 160), 160, b.select(b.compare("olt", x, -160), -160, x))
        whole = b.op("math.roundeven", b.select(b.compare("uno", x, x), 0, x))
        return whole, b.apply("subf", x, whole)

    def scaled(x: Value, power: Value) -> Value:
        exponent = b.value(f"arith.fptosi {parts(x)[0]} : f32 to i32", I32)
        half = b.apply("shrsi", exponent, 1)
        for part in (half, b.apply("subi", exponent, half)):
            power = b.apply("mulf", power, b.bitcast(b.apply("shli", b.apply("addi", part, 127), 23), "f32"))
        return power

    power = b.op("math.exp", b.map(lambda x: b.apply("mulf", parts(x)[1], math.log(2)), type, x))
    return b.map(scaled, type, x, power)


def constant_of(value: Value) -> int | None:
    producer = value.made_by("arith.constant")
    if producer is None or value.type.kind or value.type.is_float:
        return None
    text = producer.attributes["value"].partition(" : ")[0]
    return int(text == "true") if text in ("true", "false") else int(text)


@rule("arith.divsi", "arith.divui", "arith.remsi", "arith.remui", "arith.floordivsi", "arith.ceildivsi")
def _division(b: Builder, op: Operation) -> Value | None:
    """By zero it gives zero, as the built-in operators do. Lanes that are masked off often hold one."""
    if (constant_of(op.operands[1]) or 0) > 0:
        return None

    def divided(x: Value, y: Value) -> Value:
        by_zero = b.compare("eq", y, 0)
        traps = by_zero
        if op.name.endswith("si"):
            least = b.compare("eq", x, -(2 ** (x.type.bits - 1)))
            traps = b.apply("ori", traps, b.apply("andi", least, b.compare("eq", y, -1)))
        return b.select(by_zero, 0, b.value(f"{op.name} {x}, {b.select(traps, 1, y)} : {x.type}", x.type))

    return b.map(divided, op.result.type, *op.operands)


@rule("arith.shli", "arith.shrui", "arith.shrsi")
def _shift(b: Builder, op: Operation) -> Value:
    """A count that is negative or too large shifts everything out."""

    def shifted(x: Value, count: Value) -> Value:
        result = b.value(f"{op.name} {x}, {b.apply('minui', count, x.type.bits - 1)} : {x.type}", x.type)
        return (
            result
            if op.name == "arith.shrsi"
            else b.select(b.compare("ugt", count, x.type.bits - 1), 0, result)
        )

    return b.map(shifted, op.result.type, *op.operands)


def hints_on(value: Value) -> dict[str, str]:
    return {
        name: text
        for user in value.users
        if user.name == "annotation.mark"
        for name, text in user.attributes.items()
    }


def limits(bits: int, signed: bool) -> tuple[int, int]:
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)


@rule("arith.fptosi", "arith.fptoui")
def _to_integer(b: Builder, op: Operation) -> Value:
    """It saturates at 32 or 64 bits and then wraps, unless it is to saturate. NaN gives 0."""
    type = op.result.type
    saturates = hints_on(op.result).get("overflow_mode") == '"saturate"'
    wide = Type(f"i{max(type.bits, 32)}")
    signed = op.name == "arith.fptosi" or (type.bits < 32 and not saturates)
    least, most = limits(type.bits if saturates else wide.bits, signed)

    def converted(x: Value) -> Value:
        whole = b.value(f"arith.fpto{'si' if signed else 'ui'} {x} : {x.type} to {wide}", wide)
        whole = b.select(
            b.compare("oge", x, most + 1), most, b.select(b.compare("ole", x, least), least, whole)
        )
        return b.to_integer(b.select(b.compare("uno", x, x), 0, whole), type.element)

    return b.map(converted, type, widened(b, op.operands[0]))


@rule("arith.trunci")
def _narrow_integer(b: Builder, op: Operation) -> Value | None:
    hints, (x,) = hints_on(op.result), op.operands
    if hints.get("overflow_mode") != '"saturate"':
        return None
    least, most = limits(op.result.type.bits, hints.get("saturate_dst_unsigned") != "true")
    if hints.get("saturate_src_unsigned") == "true":
        return b.to_integer(b.apply("minui", x, most), op.result.type.element)
    return b.to_integer(b.apply("maxsi", b.apply("minsi", x, most), least), op.result.type.element)


@rule("arith.sitofp", "arith.uitofp")
def _from_integer(b: Builder, op: Operation) -> Value | None:
    type = op.result.type
    return (
        b.to_float(b.op(op.name, *op.operands, type=type.of("f32")), type.element)
        if type.element in NARROW
        else None
    )


def _bfloat16_of(b: Builder, x: Value) -> Value:
    bits = b.bitcast(x, "i32")
    rounding = b.apply("addi", b.apply("andi", b.apply("shrui", bits, 16), 1), 0x7FFF)
    upper = b.select(b.compare("uno", x, x), 0x7FC0, b.apply("shrui", b.apply("addi", bits, rounding), 16))
    return b.bitcast(b.to_integer(upper, "i16"), "bf16")


@rule("arith.extf", "arith.truncf")
def _between_floats(b: Builder, op: Operation) -> Value | None:
    type, (x,) = op.result.type, op.operands
    if "roundingmode" in op.attributes:
        raise NotBuiltError("A cast with a rounding mode")
    if x in b.unrounded and type.element == "f32":
        return b.unrounded[x]
    if x.type.element not in STORED_AS and type.element not in STORED_AS:
        return None
    if "f32" not in (x.type.element, type.element):
        return b.to_float(b.to_float(x, "f32"), type.element)
    if type.element == "bf16":
        return b.map(lambda x: _bfloat16_of(b, x), type, x)
    if x.type.element != "bf16":
        return b.computed("convert", type, x)
    return b.map(
        lambda x: b.bitcast(b.apply("shli", b.to_integer(b.bitcast(x, "i16"), "i32"), 16), "f32"), type, x
    )


@rule("hfusion.cast")
def _toward_zero(b: Builder, op: Operation) -> Value:
    """It rounds to nearest, and steps back where that went away from zero."""
    x, type = op.operands[0], op.result.type
    mode = op.keyword("round_mode")
    if mode not in ("trunc", "rint") or not x.type.is_float or not type.is_float or type.bits < 16:
        raise NotBuiltError(f"A cast from {x.type.element} to {type.element} with round_mode {mode}")
    near = b.to_float(x, type.element)
    if mode == "rint":
        return near
    grew = b.compare("ogt", b.op("math.absf", b.to_float(near, x.type.element)), b.op("math.absf", x))
    bits = b.bitcast(near, f"i{type.bits}")
    return b.bitcast(b.apply("subi", bits, b.to_integer(grew, bits.type.element)), type.element)


@rule("arith.constant")
def _constant(b: Builder, op: Operation) -> Value | None:
    type = op.result.type
    if type.element not in STORED_AS:
        return None
    text = op.attributes["value"].rpartition(" : ")[0].removeprefix("dense<").removesuffix(">")
    if text.startswith(("[", '"')):
        raise NotBuiltError(f"A table of constants in {type.element}")
    if text.startswith("0x"):
        scalar = b.value(f"arith.constant {text} : {Type(type.element)}", Type(type.element))
    else:
        scalar = b.constant(struct.unpack("f", struct.pack("f", float(text)))[0], Type(type.element))
    return b.splat(scalar, type.shape) if type.kind else scalar


def _is_zero(tile: Value) -> bool:
    fill = tile.made_by("linalg.fill")
    constant = fill.operands[0].made_by("arith.constant") if fill else None
    return constant is not None and constant.attributes["value"].startswith("0.000000e+00")


def _factor(b: Builder, tile: Value) -> Value:
    """The runtime reads a transposed matrix, and 16-bit floats, as they lie."""
    if tile.type.bits < 16:
        return b.buffer(b.to_float(tile, "f32"))
    transpose = tile.made_by("linalg.transpose")
    if transpose is None or tile.type.rank != 2 or transpose.integers("permutation") != [1, 0]:
        return b.buffer(tile)
    stored = b.buffer(transpose.operands[0])
    type = Type(tile.type.element, "memref", tile.type.shape, f"strided<[1, {tile.type.shape[0]}]>")
    return b.value(f"memref.transpose {stored} (d0, d1) -> (d1, d0) : {stored.type} to {type}", type)


@rule("linalg.matmul", "linalg.batch_matmul")
def _matmul(b: Builder, op: Operation) -> Value:
    left, right, start = op.operands
    if not start.type.is_float or start.type.element == "f64":
        operands = f"ins({left}, {right} : {left.type}, {right.type}) outs({start} : {start.type})"
        return b.value(f"{op.name} {operands} -> {start.type}", start.type)
    product = b.allocate(start.type.of("f32"))
    sums = [] if _is_zero(start) else [b.buffer(widened(b, start))]
    hf32 = op.attributes.get("input_precision") == '"hf32"' and left.type.element == F32.element
    b.call("matmul", product, _factor(b, left), _factor(b, right), *sums, hf32=hf32)
    return b.to_float(b.contents(product, start.type.of("f32")), start.type.element)
