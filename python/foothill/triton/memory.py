"""Turns each access to global memory into a call of the runtime, which checks it, and keeps each access to a
local tile inside that tile."""

from collections.abc import Callable, Sequence

from foothill.triton import direct, halves
from foothill.triton.accesses import ATOMICS, SLICE, STORE, inserted_at
from foothill.triton.arithmetic import constant_of
from foothill.triton.builder import I64, Builder, rule
from foothill.triton.ir import DYNAMIC, STORED_AS, NotBuiltError, Operation, Type, Value, listed

COMBINERS = {  # for floats, and for integers
    "add": ("addf", "addi"),
    "max": ("maximumf", "maxsi"),
    "min": ("minimumf", "minsi"),
    **{kind: ("", f"{kind}i") for kind in ("and", "or", "xor")},
    **{f"u{kind}": ("", f"{kind}ui") for kind in ("max", "min")},
}


def _polls(b: Builder, op: Operation) -> bool:
    """For a load that orders programs: whether it may be how one waits for another."""
    b.is_serial = b.synchronizes = True
    return any(outer.name == "scf.while" for outer in op.ancestors())


def _how_to_load(b: Builder, op: Operation) -> dict[str, bool]:
    if op in b.accesses.atomic:
        return {"atomic": True, "polls": _polls(b, op)}
    return {"speculative": op in b.accesses.speculative}


def _same_part(b: Builder, view: Operation | None, tile: Value) -> Value:
    """The part of a tile that `view` takes of another."""
    if view is None:
        return b.buffer(tile, dense=False)
    whole = b.buffer(tile) if view.name == "memref.subview" else tile
    result = Value(view.result.type.of(tile.type.element))
    b.operations.append(Operation(view.name, [whole, *view.operands[1:]], [result], view.attributes))
    return b.buffer(result, dense=False)


def _staged(b: Builder, memory: Value, **details: bool) -> Value:
    local = b.allocate(memory.type, like=memory)
    b.call("move", memory, local, **details)
    return local


@rule("memref.copy")
def _copy(b: Builder, op: Operation) -> Sequence[Value] | None:
    source, target = op.operands
    if b.is_global(target):
        b.call("move", target, _staged(b, source) if b.is_global(source) else source, writes=True)
    elif not b.is_global(source):
        return None
    elif op in b.accesses.masks:
        mask = _same_part(b, target.made_by("memref.subview"), b.current(b.accesses.masks[op]))
        b.call("move_masked", source, target, mask)
    elif op in b.direct_loads:
        operands = b.direct_loads[op].operands
        operands[0], is_local = direct.located(b, source, b.current(operands[0]))
        with b.when(is_local):
            b.call("move", source, target)
    elif op not in b.accesses.needless:
        b.call("move", source, target, **_how_to_load(b, op))
    return []


@rule(STORE)
def _store(b: Builder, op: Operation) -> Sequence[Value] | None:
    tile, target = op.operands
    if not b.is_global(target):
        return None
    if op in b.accesses.masks:
        mask = _same_part(b, tile.made_by(SLICE), b.current(b.accesses.masks[op]))
        b.call("move_masked", target, b.buffer(tile, dense=False), mask, writes=True)
    elif op in b.direct_stores:
        part = tile.made_by(SLICE)
        whole = part.operands[0] if part else tile
        local = b.allocate(whole.type)
        buffer, is_local = direct.located(b, target, local, writes=True)
        direct.compute_into(b, whole, buffer)
        with b.when(is_local):
            b.call("move", target, _same_part(b, part, b.contents(local, whole.type)), writes=True)
    else:
        b.call("move", target, b.buffer(tile, dense=False), writes=True)
    return []


def _from_bits(b: Builder, bits: Value, type: Type) -> Value:
    return b.bitcast(b.to_integer(bits, f"i{type.bits}"), type.element)


@rule("memref.load")
def _load_scalar(b: Builder, op: Operation) -> Value | None:
    memory, *indices = op.operands
    if word := halves.word_of(memory):
        return _from_bits(b, b.call("load_word", word.operands[0]), op.result.type)
    if not b.is_global(memory):
        _check_indices(b, memory, indices)
        return None
    if op not in b.accesses.masks:
        bits = b.call("move_scalar", memory, *indices, **_how_to_load(b, op))
    else:
        mask = b.accesses.masks[op]
        wanted = b.extract(b.current(mask), [b.current(index) for index in inserted_at(op, mask)])
        bits = b.either(wanted, lambda: b.call("move_scalar", memory, *indices), b.constant(0, I64))
    return _from_bits(b, bits, op.result.type)


@rule("memref.store")
def _store_scalar(b: Builder, op: Operation) -> Sequence[Value] | None:
    value, memory, *indices = op.operands
    if word := halves.word_of(memory):
        b.call("store_word", word.operands[0], value)
        return []
    if not b.is_global(memory):
        _check_indices(b, memory, indices)
        return None
    b.call("move_scalar", memory, *indices, b.bitcast(value, f"i{value.type.bits}"), writes=True)
    return []


@rule("bufferization.to_tensor")
def _to_tensor(b: Builder, op: Operation) -> Value:
    (memory,) = op.operands
    if b.is_cube is not None and memory.made_by("memref.memory_space_cast") and not b.is_global(memory):
        shared, memory = memory, b.allocate(memory.type, like=memory)  # the other half will fill it again
        b.write(f"memref.copy {shared}, {memory} : {shared.type} to {memory.type}")
    return b.contents(_staged(b, memory) if b.is_global(memory) else memory, op.result.type)


@rule("bufferization.to_memref")
def _to_memref(b: Builder, op: Operation) -> Value:
    """A copy, since the kernel may write to it."""
    local, type = b.copy_of(op.operands[0]), op.result.type
    return b.value(f"memref.cast {local} : {local.type} to {type}", type)


@rule("memref.alloc")
def _allocate(b: Builder, op: Operation) -> Value:
    """Lanes that nothing loads are zeros, so that they are the same in every run."""
    if shared := halves.shared_buffer(b, op):
        return shared
    type = op.result.type
    local = b.value(f"memref.alloc({listed(op.operands)}) : {type}", type)
    fills = [user for user in op.result.users if user.name in ("linalg.fill", "memref.copy")]
    if not any(
        fill.operands[1] is op.result and fill not in b.accesses.masks and fill not in b.accesses.needless
        for fill in fills
    ):
        zero = b.constant(0, Type(STORED_AS.get(type.element, type.element)))
        b.write(f"linalg.fill ins({zero} : {zero.type}) outs({local} : {type})")
    return local


def pointer_to(b: Builder, address: Value, type: Type) -> Value:
    """Every pointer is a view of all memory, with a size that nothing uses."""
    whole = Type(type.element, "memref", (DYNAMIC,))
    shift, size = b.to_integer(address, "index"), b.constant(1)
    return b.value(f"memref.view {b.memory}[{shift}][{size}] : {b.memory.type} to {whole}", whole)


@rule("memref.extract_aligned_pointer_as_index")
def _address(b: Builder, op: Operation) -> Value:
    """MLIR would look through the view, and give 0."""
    return b.to_integer(b.call("address", op.operands[0]), "index")


def strided_metadata(b: Builder, view: Value) -> Sequence[Value]:
    """Its base, its offset, its sizes and its strides."""
    types = [Type(view.type.element, "memref"), *[Type("index")] * (1 + 2 * view.type.rank)]
    return b.write(f"memref.extract_strided_metadata {view} : {view.type} -> {listed(types)}", *types)


@rule("memref.extract_strided_metadata")
def _metadata(b: Builder, op: Operation) -> Sequence[Value]:
    """The wheel takes a pointer's offset so, where a branch chooses between pointers."""
    if op.results[0].users:
        raise NotBuiltError("The base of a view")
    return strided_metadata(b, op.operands[0])


@rule("hivm.hir.pointer_cast")
def _pointer_cast(b: Builder, op: Operation) -> Value:
    if halves.word_of(op.result):
        return op.result  # only its address is used
    if op.result.type.shape != (DYNAMIC,):
        raise NotBuiltError("A buffer at a fixed address")
    return pointer_to(b, op.operands[0], op.result.type)


def _combined(b: Builder, kind: str, old: Value, *operands: Value) -> Value:
    """The element that an atomic operation leaves."""
    if kind == "xchg":
        return operands[0]
    if kind == "cas":
        expected, new = (b.bitcast(each, f"i{old.type.bits}") for each in (operands[0], old))
        return b.select(b.compare("eq", expected, new), operands[1], old)
    if not COMBINERS.get(kind, ("", ""))[not old.type.is_float]:
        raise NotBuiltError(f"The atomic operation {kind} on {old.type.element}")
    return b.apply(COMBINERS[kind][not old.type.is_float], old, operands[0])


def atomically(
    b: Builder, op: Operation, kind: str, memory: Value, place: list[Value], *operands: Value
) -> Value:
    """Changes one element, and gives its old value. Programs take turns, so a load and a store suffice."""
    b.is_serial = True
    b.synchronizes |= kind == "xchg"
    polls = bool(op.results and op.result.users) and _polls(b, op)
    old = _from_bits(b, b.call("move_scalar", memory, *place, atomic=True, polls=polls), memory.type)
    new = b.bitcast(_combined(b, kind, old, *operands), f"i{old.type.bits}")
    b.call("move_scalar", memory, *place, new, writes=True, atomic=True)
    return old


@rule(*ATOMICS)
def _atomic(b: Builder, op: Operation) -> Sequence[Value]:
    *operands, memory = op.operands
    kind = op.keyword("atomic_kind") if "atomic_kind" in op.attributes else op.name.rpartition("_")[2]
    values = [b.buffer(operand, dense=False) for operand in operands]
    old = b.allocate(memory.type, like=memory)

    def lane_by_lane() -> None:
        place = range(memory.type.rank)
        b.generic(
            lambda *lanes: atomically(b, op, kind, memory, [*map(b.position, place)], *lanes[:-1]),
            values,
            old,
        )

    if op.results:
        lane_by_lane()
        return [b.contents(old, op.result.type)]
    shares = b.to_integer(b.call("overlaps_itself", memory), "i1")
    with b.when(shares):
        lane_by_lane()
    with b.when(b.apply("xori", shares, 1)):
        b.call("move", memory, old, atomic=True)
        b.generic(lambda *lanes: _combined(b, kind, lanes[-1], *lanes[:-1]), values, old)
        b.call("move", memory, old, writes=True, atomic=True)
    return []


def _check_indices(b: Builder, tile: Value, indices: Sequence[Value]) -> None:
    for axis, index in enumerate(indices):
        if (known := constant_of(index)) is None or not 0 <= known < tile.type.shape[axis]:
            b.require(
                b.compare("ult", index, b.size(tile, axis)), "an index lies outside its tile.", bounds=True
            )


@rule("tensor.extract", "tensor.insert")
def _element(b: Builder, op: Operation) -> None:
    tile, *indices = op.operands[op.name == "tensor.insert" :]
    _check_indices(b, tile, indices)


def _may_be_ragged(op: Operation) -> bool:
    """Whether it cuts a tile into pieces of a size that does not divide it."""
    whole, piece = op.operands[0].type.shape, op.result.type.shape
    if len(whole) != len(piece) or DYNAMIC in (*whole, *piece):
        return False
    return any(
        length % size != 0 if offset == DYNAMIC else offset + size > length
        for length, size, offset in zip(whole, piece, op.integers("static_offsets"))
    )


def _ragged_piece(b: Builder, tile: Value, offsets: list[Value], strides: list[Value], type: Type) -> Value:
    """vllm-ascend's last piece runs past the tile, and is stored with a mask. Those lanes repeat the last."""
    _check_indices(b, tile, offsets)

    def place(axis: int) -> Value:
        index = b.apply("addi", offsets[axis], b.apply("muli", b.position(axis), strides[axis]))
        return b.apply("minui", index, tile.type.shape[axis] - 1)

    return b.map(lambda: b.extract(tile, [place(axis) for axis in range(type.rank)]), type)


@rule(SLICE, "tensor.insert_slice", "memref.subview")
def _slice(b: Builder, op: Operation) -> Value | None:
    """The wheel's sizes are negative where a whole tile is masked off."""
    first = 2 if op.name == "tensor.insert_slice" else 1
    tile, places = op.operands[first - 1], iter(range(first, len(op.operands)))

    def numbers(attribute: str, adjust: Callable[[Value], Value] = lambda value: value) -> list[Value]:
        found = []
        for number in op.integers(attribute):
            if number == DYNAMIC:
                place = next(places)
                op.operands[place] = adjust(op.operands[place])
            found.append(op.operands[place] if number == DYNAMIC else b.constant(number))
        return found

    if op.name == SLICE and _may_be_ragged(op):
        return _ragged_piece(b, tile, numbers("static_offsets"), numbers("static_strides"), op.result.type)
    if len(op.operands) == first:
        return None
    offsets = numbers("static_offsets")
    sizes = numbers("static_sizes", lambda size: b.apply("maxsi", size, 0))
    strides = numbers("static_strides")
    for axis, (offset, size, stride) in enumerate(
        zip(offsets, sizes, strides) if not b.is_global(tile) else ()
    ):
        last = b.apply("addi", offset, b.apply("muli", b.apply("subi", size, 1), stride))
        inside = b.compare("ult", b.apply("maxui", offset, last), b.size(tile, axis))
        b.require(
            b.apply("ori", inside, b.compare("eq", size, 0)), "a slice reaches outside its tile.", bounds=True
        )
    return None
