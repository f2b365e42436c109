"""The functions of triton.language.extra.cann.libdevice."""

import math
import re
from collections.abc import Callable

from foothill.triton.arithmetic import widened
from foothill.triton.builder import Builder
from foothill.triton.ir import Type, Value

# The wheel spells a function's type as a suffix, in three ways.
SUFFIX = re.compile(r"_(?:fp32|fp16|bf16|i32|u32)$|D[hb]$|(?<!isin)(?<!er)f$")
ALIASES = {"recip": "reciprocal", "scalbn": "ldexp", "rsqrt_rn": "rsqrt", "fast_divide": "div_rn"}
OPERATIONS = {
    **{
        name: f"math.{name}"
        for name in ("floor", "ceil", "trunc", "round", "sqrt", "rsqrt", "exp2", "fma", "copysign")
    },
    "rint": "math.roundeven",
    "nearbyint": "math.roundeven",
    "sqrt_rn": "math.sqrt",
    "fmax": "arith.maxnumf",
    "fmin": "arith.minnumf",
    "max": "arith.maxsi",
    "min": "arith.minsi",
    **{f"{name}_rn": f"arith.{name}f" for name in ("add", "sub", "mul", "div")},
}
FORMULAS: dict[str, Callable[[Builder, Value], Value]] = {
    "abs": lambda b, x: b.op("math.absf" if x.type.is_float else "math.absi", x),
    "relu": lambda b, x: b.apply("maximumf", x, 0),
    "reciprocal": lambda b, x: b.apply("divf", b.constant(1, x.type), x),
    "isnan": lambda b, x: b.compare("uno", x, x),
    "isinf": lambda b, x: b.compare("oeq", b.op("math.absf", x), math.inf),
    "finite": lambda b, x: b.compare("olt", b.op("math.absf", x), math.inf),
    **dict.fromkeys(("float_as_int", "float_as_uint"), lambda b, x: b.bitcast(x, "i32")),
    **dict.fromkeys(("int_as_float", "uint_as_float"), lambda b, x: b.bitcast(x, "f32")),
    **dict.fromkeys(("float2half_rn", "half2float"), lambda b, x: x),
}


def apply(b: Builder, symbol: str, type: Type, *arguments: Value) -> Value:
    name = SUFFIX.sub("", symbol.removeprefix("__hmf_"))
    name = ALIASES.get(name, name).removeprefix("fast_")
    inputs = [widened(b, argument) for argument in arguments]
    if name in OPERATIONS:
        result = b.op(OPERATIONS[name], *inputs)
    elif name in FORMULAS:
        result = FORMULAS[name](b, *inputs)
    else:
        computed = type.of("f32") if type.is_float else type.of("i32") if type.bits < 32 else type
        result = b.computed("elementwise", computed, *inputs, function=name)
    return b.to_float(result, type.element) if type.is_float else b.to_integer(result, type.element)
