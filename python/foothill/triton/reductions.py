"""Gives linalg.reduce a defined start, and a form that LLVM vectorizes."""

from collections.abc import Sequence

from foothill.triton.arithmetic import widened
from foothill.triton.builder import Builder, rule
from foothill.triton.ir import Block, Operation, Type, Value, listed

# The step on integers, and whether NaN wins.
EXTREMES = {
    "arith.maxnumf": ("arith.maxsi", False),
    "arith.maximumf": ("arith.maxsi", True),
    "arith.minnumf": ("arith.minsi", False),
    "arith.minimumf": ("arith.minsi", True),
}


def _start_from_first_elements(b: Builder, op: Operation) -> None:
    """The wheel starts an argmax from an undefined tile, or from an index of -1 that wins a tie."""
    (axis,), count = op.integers("dimensions"), len(op.results)

    def part(tile: Value, first: int, length: int, type: Type | None = None) -> Value:
        offsets = [str(first if each == axis else 0) for each in range(tile.type.rank)]
        shape = tuple(length if each == axis else size for each, size in enumerate(tile.type.shape))
        type = type or Type(tile.type.element, "tensor", shape)
        places = f"[{listed(offsets)}] {list(shape)} {[1] * len(shape)}"
        return b.value(f"tensor.extract_slice {tile}{places} : {tile.type} to {type}", type)

    tiles = op.operands[:count]
    op.operands = [part(tile, 1, tile.type.shape[axis] - 1) for tile in tiles]
    op.operands += [part(tile, 0, 1, result.type) for tile, result in zip(tiles, op.results)]


def _reduced(b: Builder, op: Operation, step: str, values: Value, start: Value, flags: str = "") -> Value:
    scalar, result = Type(start.type.element), Value(start.type)
    with b.inside(Block([Value(scalar), Value(scalar)])) as block:
        combined = b.value(f"{step} {listed(block.arguments)} {flags} : {scalar}", scalar)
        b.write(f"linalg.yield {combined} : {scalar}")
    attributes = {"dimensions": op.attributes["dimensions"]}
    b.operations.append(Operation(op.name, [values, start], [result], attributes, [[block]]))
    return result


def _extreme(b: Builder, op: Operation, step: str, values: Value, start: Value) -> Value:
    """LLVM leaves it scalar if there may be a NaN. So it is taken of integers that are ordered as the floats.
    NaNs lie at both ends of those, and an offset wraps them all round to the end that wins or loses."""
    integer_step, nan_wins = EXTREMES[step]
    bits = start.type.bits
    nans = 2 ** (23 if bits == 32 else 52) - 1
    offset = -nans if nan_wins == (integer_step == "arith.maxsi") else nans

    def flipped(code: Value) -> Value:
        return b.apply("xori", code, b.apply("andi", b.apply("shrsi", code, bits - 1), 2 ** (bits - 1) - 1))

    def keys(tile: Value) -> Value:
        type = tile.type.of(f"i{bits}")
        return b.map(lambda x: b.apply("addi", flipped(b.bitcast(x, type.element)), offset), type, tile)

    best = _reduced(b, op, integer_step, keys(values), keys(start))
    return b.map(
        lambda key: b.bitcast(flipped(b.apply("subi", key, offset)), start.type.element), start.type, best
    )


@rule("linalg.reduce")
def _reduce(b: Builder, op: Operation) -> Value | Sequence[Value] | None:
    """A plain sum, product or extreme of floats is taken in fp32, in any order that suits the vectors."""
    if len(op.results) > 1 or op.operands[-1].made_by("tensor.empty"):
        _start_from_first_elements(b, op)
        if 0 in op.operands[0].type.shape:
            return op.operands[len(op.results) :]
    step, *others = op.body.operations[:-1] or [op]
    is_plain = not others and len(op.results) == 1 and set(step.operands) == set(op.body.arguments)
    if not is_plain or step.name not in (*EXTREMES, "arith.addf", "arith.mulf"):
        return None
    values, start = (widened(b, operand) for operand in op.operands)
    if step.name in EXTREMES:
        result = _extreme(b, op, step.name, values, start)
    else:
        result = _reduced(b, op, step.name, values, start, "fastmath<reassoc,nsz>")
    return b.to_float(result, op.result.type.element)
