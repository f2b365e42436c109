"""The 950's loads, stores and atomics, in which each lane has an offset of its own."""

from collections.abc import Callable, Sequence

from foothill.triton.builder import I64, Builder
from foothill.triton.extensions import known, library_call
from foothill.triton.ir import NotBuiltError, Operation, Type, Value
from foothill.triton.memory import atomically

Lanes = tuple[Value, Value]  # the mask and the offsets


def _load(b: Builder, memory: Value, lanes: Lanes, other: Value) -> Value:
    values = b.copy_of(other)
    b.call("move_indexed", memory, values, b.buffer(lanes[0]), b.buffer(b.to_integer(lanes[1], "i64")))
    return b.contents(values, other.type)


def _store(b: Builder, memory: Value, lanes: Lanes, values: Value) -> Sequence[Value]:
    offsets = b.to_integer(lanes[1], "i64")
    b.call("move_indexed", memory, b.buffer(values), b.buffer(lanes[0]), b.buffer(offsets), writes=True)
    return []


def _given(b: Builder, offsets: Value, optional: list[Value]) -> Lanes:
    """Takes the mask out of the optional operands."""
    has_mask = optional and optional[0].type.element == "i1"
    return optional.pop(0) if has_mask else b.constant(1, offsets.type.of("i1")), offsets


@library_call("triton_indirect_load")
def _indirect_load(b: Builder, op: Operation) -> Value:
    memory, offsets, *optional = op.operands
    lanes = _given(b, offsets, optional)
    return _load(b, memory, lanes, optional[0] if optional else b.constant(0, op.result.type))


@library_call("triton_indirect_store")
def _indirect_store(b: Builder, op: Operation) -> Sequence[Value]:
    memory, offsets, values, *optional = op.operands
    return _store(b, memory, _given(b, offsets, optional), values)


@library_call("__builtin_indirect_atomic")
def _indirect_atomic(b: Builder, op: Operation) -> Value:
    memory, offsets, *operands, _ = op.operands
    kind = dict(item.strip().split("=") for item in op.string("extra_attr").split(","))["operate"]
    if len(operands) == (2 if kind == "cas" else 1):
        operands.append(b.constant(1, offsets.type.of("i8")))
    old = b.copy_of(b.constant(0, op.result.type))

    def lane(offset: Value, *elements: Value) -> Value:
        *values, wanted, kept = elements
        return b.either(
            b.compare("ne", wanted, 0), lambda: atomically(b, op, kind, memory, [offset], *values), kept
        )

    b.generic(lane, [b.buffer(each) for each in (offsets, *operands)], old)
    return b.contents(old, op.result.type)


def _computed(b: Builder, type: Type, lane: Callable[[list[Value]], Lanes]) -> Lanes:
    """`lane` gets a lane's place in the tile, as i64."""

    def part(which: int) -> Value:
        return lane([b.to_integer(b.position(axis), "i64") for axis in range(type.rank)])[which]

    return b.map(lambda: part(0), type.of("i1")), b.map(lambda: part(1), type.of("i64"))


def _strided(b: Builder, type: Type, offset: Value, *layout: Value) -> Lanes:
    if type.rank != 1:
        raise NotBuiltError("A strided access along several axes")
    stride, size = layout
    return _computed(
        b,
        type,
        lambda place: (
            b.compare("slt", place[0], size),
            b.apply("addi", offset, b.apply("muli", place[0], stride)),
        ),
    )


@library_call("triton_stride_load")
def _stride_load(b: Builder, op: Operation) -> Value:
    memory, offset, other, *layout = op.operands
    return _load(
        b, memory, _strided(b, op.result.type, offset, *layout), b.splat(other, op.result.type.shape)
    )


@library_call("triton_stride_store")
def _stride_store(b: Builder, op: Operation) -> Sequence[Value]:
    memory, values, *layout = op.operands
    return _store(b, memory, _strided(b, values.type, *layout), values)


def _indexed(b: Builder, type: Type, index: Value, limit: Value, axis: Value, layout: list[Value]) -> Lanes:
    """`index` replaces the place along `axis`. It is a tile of this type, or one row, which then ignores that
    axis's start. `layout` is the strides, the ends and the starts."""
    along, rank = known(axis), type.rank
    strides, ends, starts = (
        [b.to_integer(each, "i64") for each in layout[k * rank : (k + 1) * rank]] for k in range(3)
    )
    is_row = index.type.rank != rank

    def lane(place: list[Value]) -> Lanes:
        at = [b.position(along)] if is_row else [b.position(each) for each in range(rank)]
        chosen = b.to_integer(b.extract(index, at), "i64")
        wanted, offset = b.compare("ult", chosen, b.to_integer(limit, "i64")), b.constant(0, I64)
        for each, (stride, end, start) in enumerate(zip(strides, ends, starts)):
            inside = b.compare("slt", b.apply("addi", start, place[each]), end)
            step = chosen if each == along else place[each]
            step = step if each == along and is_row else b.apply("addi", start, step)
            wanted, offset = (
                b.apply("andi", wanted, inside),
                b.apply("addi", offset, b.apply("muli", step, stride)),
            )
        return wanted, offset

    return _computed(b, type, lane)


@library_call("triton__gather_out_to_ub")
def _gather_out(b: Builder, op: Operation) -> Value:
    (memory, index, limit, axis, *rest), type = op.operands, op.result.type
    other = b.splat(rest[-1], type.shape) if len(rest) > 3 * type.rank else b.constant(0, type)
    return _load(b, memory, _indexed(b, type, index, limit, axis, rest), other)


@library_call("triton_scatter_ub_to_out")
def _scatter_out(b: Builder, op: Operation) -> Sequence[Value]:
    memory, values, index, limit, axis, *layout = op.operands
    return _store(b, memory, _indexed(b, values.type, index, limit, axis, layout), values)


@library_call("triton_index_put")
def _index_put(b: Builder, op: Operation) -> Sequence[Value]:
    memory, index, values, axis, limit, *rest = op.operands
    ends_and_starts, strides = rest[: 2 * values.type.rank], rest[2 * values.type.rank :]
    return _store(b, memory, _indexed(b, values.type, index, limit, axis, strides + ends_and_starts), values)
