"""The vendor's own operations, and the calls that the wheel leaves to the vendor's library."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from foothill.triton import halves, libdevice
from foothill.triton.arithmetic import constant_of, widened
from foothill.triton.builder import I64, Builder, rule
from foothill.triton.ir import NotBuiltError, Operation, Type, Value

Call = Callable[[Builder, Operation], Value | Sequence[Value]]
CALLS: dict[str, Call] = {}
# Hints that change a result, unlike the rest.
UNBUILT_HINTS = ("bind_buffer", "bitwise_mask")


def library_call(*names: str) -> Callable[[Call], Call]:
    def register(function: Call) -> Call:
        CALLS.update(dict.fromkeys(names, function))
        return function

    return register


def _callee(b: Builder, op: Operation) -> Operation:
    return b.functions[op.attributes["callee"].removeprefix("@").strip('"')]


def _name(b: Builder, op: Operation) -> str:
    """The wheel numbers a function that it declares again."""
    return re.sub(r"_\d+$", "", _callee(b, op).string("sym_name"))


def known(value: Value) -> int:
    number = constant_of(value)
    if number is None:
        raise NotBuiltError("An axis or a direction that is known only at run time")
    return number


@rule("func.call")
def _call(b: Builder, op: Operation) -> Value | Sequence[Value]:
    name = _name(b, op)
    if name.startswith("__hmf_"):
        return libdevice.apply(b, name, op.result.type, *op.operands)
    if name not in CALLS:
        raise NotBuiltError(f"The function {name}")
    return CALLS[name](b, op)


@rule("linalg.map")
def _map(b: Builder, op: Operation) -> Value:
    *steps, _ = op.body.operations
    if len(steps) != 1 or steps[0].operands != op.body.arguments:
        raise NotBuiltError("A linalg.map of several steps")
    return b.op(steps[0].name, *op.operands[:-1], type=op.result.type, **steps[0].attributes)


@rule("hivm.hir.custom")
def _custom(b: Builder, op: Operation) -> Value | Sequence[Value]:
    name, inputs = op.string("name"), op.integers("operandSegmentSizes")[0]
    if name in CALLS:
        return CALLS[name](b, op)
    if op.attributes.get("bitcode", '""') != '""' or name.startswith("__builtin") or len(op.results) != 1:
        raise NotBuiltError(f"The custom operation {name}")
    return libdevice.apply(b, name, op.result.type, *op.operands[:inputs])


@rule("annotation.mark")
def _hint(b: Builder, op: Operation) -> Sequence[Value]:
    for name in UNBUILT_HINTS:
        if name in op.attributes or f'"{name}"' in op.attributes.get("keys", ""):
            raise NotBuiltError(f"The hint {name}")
    return []


@rule("gpu.barrier", "hivm.hir.pipe_barrier", "hivm.hir.set_flag", "hivm.hir.wait_flag", "llvm.intr.assume")
def _within_a_core(b: Builder, op: Operation) -> Sequence[Value]:
    return []


@rule("hivm.hir.create_sync_block_lock", "hivm.hir.sync_block_lock", "hivm.hir.sync_block_unlock")
def _lock(b: Builder, op: Operation) -> Sequence[Value]:
    b.is_serial = True
    return op.results


@rule("hivm.hir.sync_block_set", "hivm.hir.sync_block_wait")
def _flag(b: Builder, op: Operation) -> Sequence[Value]:
    sets = op.name.endswith("set")
    from_cube = (op.keyword("tcore_type") == "CUBE") == sets
    static = op.attributes.get("static_flag_id", "").partition(" ")[0]
    number = b.constant(int(static), I64) if static else op.operands[0]
    with nullcontext() if b.is_cube is None else b.when(halves.is_on(b, op.keyword("tcore_type"))):
        b.call("set_flag" if sets else "wait_flag", number, flag="cube" if from_cube else "vector")
    return []


@rule("hivm.hir.sync_block")
def _barrier(b: Builder, op: Operation) -> Sequence[Value]:
    if op.keyword("sync_block_mode") != "ALL_SUB_VECTOR":
        b.is_serial = b.synchronizes = True
        b.call("barrier")
    return []


@rule("hivm.hir.get_sub_block_idx")
def _vector_core(b: Builder, op: Operation) -> Value:
    if b.kernel.string("mix_mode") != "aiv" and not halves.only_places_words(op.result):
        raise NotBuiltError("sub_vec_id beside tl.dot")
    return b.constant(0, op.result.type)


@library_call("triton_print")
def _print(b: Builder, op: Operation) -> Sequence[Value]:
    b.is_serial = True
    callee = _callee(b, op)
    b.call(
        "print",
        *map(b.buffer, op.operands),
        prefix=callee.string("prefix"),
        hex=callee.attributes["hex"] == "true",
    )
    return []


@library_call("triton_assert")
def _assert(b: Builder, op: Operation) -> Sequence[Value]:
    (holds,), message = op.operands, f"an assertion failed: {_callee(b, op).string('msg')}"

    def check(lane: Value) -> Value:
        b.require(b.compare("ne", lane, 0), message)
        return lane

    if holds.type.kind:
        b.generic(lambda lane, _: check(lane), [b.buffer(holds)], b.allocate(holds.type))
    else:
        check(holds)
    return []


def _positions(b: Builder, rank: int, axis: int, along: Callable[[Value], Value]) -> list[Value]:
    return [along(b.position(each)) if each == axis % rank else b.position(each) for each in range(rank)]


def _flipped(b: Builder, tile: Value, axis: int) -> Value:
    def mirrored(place: Value) -> Value:
        return b.apply("subi", b.constant(tile.type.shape[axis] - 1), place)

    return b.map(lambda: b.extract(tile, _positions(b, tile.type.rank, axis, mirrored)), tile.type)


@library_call("triton_flip")
def _flip(b: Builder, op: Operation) -> Value:
    return _flipped(b, op.operands[0], known(op.operands[1]))


@library_call("triton_gather")
def _gather(b: Builder, op: Operation) -> Value:
    """An index outside the tile gives 0, as lanes that are masked off may hold any."""
    tile, indices, axis = *op.operands[:2], known(op.operands[2])

    def element(index: Value) -> Value:
        place = b.to_integer(index, "index")
        outside = b.compare("uge", place, tile.type.shape[axis])
        found = b.extract(tile, _positions(b, tile.type.rank, axis, lambda _: b.select(outside, 0, place)))
        return b.select(outside, 0, found)

    return b.map(element, op.result.type, indices)


@library_call("triton_sort")
def _sort(b: Builder, op: Operation) -> Value:
    tile, axis, descending = op.operands
    if known(axis) % tile.type.rank != tile.type.rank - 1:
        raise NotBuiltError("A sort along another axis than the last")
    return b.computed("sort", tile.type, tile, descending=bool(known(descending)))


SCANS = {  # for floats, and for integers
    "triton_cumsum": ("addf", "addi"),
    "triton_cumprod": ("mulf", "muli"),
    "triton_cummax": ("maximumf", "maxsi"),
    "triton_cummin": ("minimumf", "minsi"),
}


@library_call(*SCANS)
def _scan(b: Builder, op: Operation) -> Value:
    """Loops over memrefs run in order, so each element can read the one before."""
    tile, axis, reverse = op.operands[0], known(op.operands[1]), known(op.operands[2])
    step = SCANS[_name(b, op)][not tile.type.is_float]
    if tile.type.is_float and len(op.operands) > 3 and not known(op.operands[3]):
        step = step.replace("imumf", "numf")  # NaN does not spread
    values = widened(b, _flipped(b, tile, axis) if reverse else tile)
    sums = b.allocate(values.type)

    def element(value: Value, _: Value) -> Value:
        first = b.compare("eq", b.position(axis % tile.type.rank), 0)
        before = _positions(
            b, tile.type.rank, axis, lambda place: b.select(first, 0, b.apply("subi", place, 1))
        )
        return b.select(first, value, b.apply(step, b.extract(sums, before), value))

    b.generic(element, [b.buffer(values)], sums)
    result = b.contents(sums, values.type)
    result = b.to_float(result, tile.type.element) if tile.type.is_float else result
    return _flipped(b, result, axis) if reverse else result


@rule("hfusion.histogram")
def _histogram(b: Builder, op: Operation) -> Value:
    return _histogram_of(b, op.result.type, *op.operands)


def _histogram_of(b: Builder, type: Type, values: Value, mask: Value | None = None) -> Value:
    counts = b.allocate(type)
    b.generic(lambda _: b.constant(0, Type(type.element)), [], counts)

    def count(value: Value, wanted: Value, _: Value) -> Value:
        place = b.to_integer(b.to_integer(value, "i64", signed=False), "index")
        with b.when(b.apply("andi", wanted, b.compare("ult", place, type.shape[0]))):
            count = b.apply("addi", b.extract(counts, [place]), 1)
            b.write(f"memref.store {count}, {counts}[{place}] : {counts.type}")
        return value

    lanes = mask or b.constant(1, values.type.of("i1"))
    b.generic(count, [b.buffer(values), b.buffer(lanes)], b.allocate(values.type))
    return b.contents(counts, type)


@library_call("__builtin_histogram")
def _builtin_histogram(b: Builder, op: Operation) -> Value:
    values, _, *mask = op.operands[:-1]
    return _histogram_of(b, op.result.type, values, *mask)
