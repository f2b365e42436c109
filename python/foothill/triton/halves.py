"""On 950 the wheel may split a kernel into a cube half and a vector half, which run side by side.

They pass tiles through shared buffers, and poll words in the scalar buffer. Here the entry point runs once as
each. Both vector cores would do the same work, so only the first runs."""

from collections.abc import Sequence

from foothill.triton.accesses import STORE
from foothill.triton.builder import Builder, rule
from foothill.triton.ir import DYNAMIC, NotBuiltError, Operation, Value

SHARED = "hivm.tightly_coupled_buffer"
HARMLESS = ("dma_mode", "operandSegmentSizes", "channel_split")
PLAIN_MODES = ("NO_RELU", "NO_QUANT", "NO_DUAL", "F322F16", "F322BF16")


def word_of(memory: Value) -> Operation | None:
    """The operation that names it, if it is a word of the scalar buffer."""
    return memory.made_by("hivm.hir.pointer_cast") if memory.type.rank == 0 else None


def _is_half(op: Operation) -> bool:
    return op.name == "scope.scope" and "hivm.tcore_type" in op.attributes


def is_split(kernel: Operation) -> bool:
    return any(SHARED in op.attributes or any(map(word_of, op.results)) for op in kernel.walk())


def start(b: Builder, writes: list[Operation]) -> None:
    for write in writes:
        if not any(map(_is_half, write.ancestors())):
            raise NotBuiltError("A store outside both halves of a split kernel")
    b.is_cube = b.compare("ne", b.call("is_cube"), 0)


def is_on(b: Builder, core: str) -> Value:
    assert b.is_cube is not None
    return b.is_cube if core == "CUBE" else b.apply("xori", b.is_cube, 1)


def only_places_words(value: Value) -> bool:
    return all(
        only_places_words(user.result) if user.name.startswith("arith.") else any(map(word_of, user.results))
        for user in value.users
    )


def shared_buffer(b: Builder, alloc: Operation) -> Value | None:
    """Each half allocates it, under one number."""
    mark = next((user for user in alloc.result.users if SHARED in user.attributes), None)
    if mark is None:
        return None
    type = alloc.result.type
    if DYNAMIC in type.shape:
        raise NotBuiltError("A shared buffer of a varying size")
    found = b.call(
        "shared_buffer", number=int(mark.keyword(SHARED)), bytes=type.numel * max(type.bits // 8, 1)
    )
    view = f"memref.view {b.memory}[{b.to_integer(found, 'index')}][] : {b.memory.type} to {type}"
    return b.value(view, type)


@rule("hivm.hir.copy", "hivm.hir.fixpipe")
def _hand_over(b: Builder, op: Operation) -> Sequence[Value]:
    for name in op.attributes:
        if name not in HARMLESS and not name.startswith("ssbuffer.") and op.keyword(name) not in PLAIN_MODES:
            raise NotBuiltError(f"{op.name} with {name}")
    tile, target, *others = op.operands
    if others or (tile.type.kind, target.type.kind) != ("tensor", "memref") or b.is_global(target):
        raise NotBuiltError(f"This form of {op.name}")
    if tile.type.shape != target.type.shape or "nz2dn" in op.attributes.get("dma_mode", ""):
        raise NotBuiltError(f"{op.name} into another layout")
    tile = b.to_float(tile, target.type.element)
    b.write(f"{STORE} {tile} in writable {target} : ({tile.type}, {target.type}) -> ()")
    return []


@rule("hivm.hir.convert_layout")
def _from_fractals(b: Builder, op: Operation) -> Value:
    """The axes are the fractal's column and row, and then the row and column within it."""
    fractals = op.operands[0]
    if (op.keyword("srcLayout"), op.keyword("dstLayout"), fractals.type.rank) != ("nZ", "ND", 4):
        raise NotBuiltError(f"This form of {op.name}")

    def element(_: Value) -> Value:
        row, column = (
            [b.apply(name, b.position(axis), fractals.type.shape[2 + axis]) for name in ("divui", "remui")]
            for axis in (0, 1)
        )
        return b.extract(fractals, [column[0], row[0], row[1], column[1]])

    matrix = b.allocate(op.result.type)
    b.generic(element, [], matrix)
    return matrix
