"""Rewrites the wheel's Linalg into upstream MLIR that calls Foothill's runtime, and describes it."""

from collections.abc import Iterator, Sequence
from typing import Any

from foothill.triton import direct, halves, indirect, memory, reductions  # noqa: F401
from foothill.triton.accesses import STORE, VIEWS
from foothill.triton.builder import BYTES, I32, I64, RULES, Builder, source_line
from foothill.triton.ir import (
    DYNAMIC,
    Block,
    NotBuiltError,
    Operation,
    Type,
    Value,
    lines_of,
    listed,
    parse_dictionaries,
    unquoted,
)

# MLIR's own passes lower these.
UPSTREAM_DIALECTS = ("arith.", "scf.", "tensor.", "affine.")
UPSTREAM = {
    *VIEWS,
    *(
        f"linalg.{name}"
        for name in ("generic", "fill", "broadcast", "transpose", "reduce", "copy", "index", "yield")
    ),
    *("memref.dim", "bufferization.alloc_tensor", "math.absi"),
    *("cf.br", "cf.cond_br", "func.return", "ub.poison"),
}
# The attributes that mean something to those operations. The rest are hints for the vendor's compiler.
INHERENT = {
    *("value", "predicate", "operandSegmentSizes", "dim", "map"),
    *("static_offsets", "static_sizes", "static_strides"),
    *("indexing_maps", "iterator_types", "dimensions", "permutation", "reassociation", "static_output_shape"),
    *("static_low", "static_high", "cases"),
}
# The operations that may be handed global memory without touching it.
PASS_POINTERS = (*VIEWS, "memref.dim", "arith.select")


def _afresh(b: Builder, tile: Value) -> Value:
    """Makes an empty or filled tensor again for each use. MLIR fuses only what is used once, and its
    bufferization has been seen to overwrite a zero tensor that a loop shares with other code."""
    source = tile.made_by("tensor.empty", "linalg.fill")
    if source is None or DYNAMIC in tile.type.shape:
        return tile
    fresh = b.splat(source.operands[0], tile.type.shape) if source.operands else b.empty(tile.type)
    fresh.producer = source
    return fresh


def _lower_block(b: Builder, block: Block) -> list[Operation]:
    lowered = Block()
    with b.inside(lowered):
        for op in block.operations:
            outer, b.location = b.location, op.location
            op.operands = [_afresh(b, b.current(operand)) for operand in op.operands]
            for old, new in zip(op.results, b.emit(op)):
                b.replacements[old] = new
                if b.is_global(old):
                    b.accesses.in_global_memory.add(new)
            b.location = outer
    return lowered.operations


def _inline(b: Builder, scope: Operation) -> Sequence[Value]:
    *inlined, end = scope.body.operations
    operations = _lower_block(b, Block(operations=inlined))
    if b.is_cube is None or "hivm.tcore_type" not in scope.attributes:
        b.operations += operations
    elif scope.results:
        raise NotBuiltError("A result of one half of a kernel")
    else:
        with b.when(halves.is_on(b, scope.keyword("hivm.tcore_type"))):
            b.operations += operations
    return [b.current(value) for value in end.operands]


def _lower(b: Builder, op: Operation) -> Value | Sequence[Value] | None:
    try:
        if op.name == "scope.scope":
            return _inline(b, op)
        replacement = RULES[op.name](b, op) if op.name in RULES else None
        if replacement is not None:
            return replacement
        if op.name not in RULES and op.name not in UPSTREAM and not op.name.startswith(UPSTREAM_DIALECTS):
            raise NotBuiltError(f"The operation {op.name}")
        if (
            any(map(b.is_global, op.operands))
            and op.name not in PASS_POINTERS
            and not op.name.startswith("scf.")
        ):
            raise NotBuiltError(f"{op.name} on global memory")
    except NotBuiltError as error:
        error.place = error.place or source_line(op.location)
        raise
    op.attributes = {
        name: text for name, text in op.attributes.items() if name in INHERENT or op.name == STORE
    }
    for region in op.regions:
        for block in region:
            block.operations = _lower_block(b, block)
    return None


def _wrapper(name: str, signature: tuple[Type, ...]) -> Iterator[str]:
    """Packs a call's operands into words. As a function of its own, it counts as a use of their buffers."""
    b = Builder()
    site, *operands = arguments = [Value(type) for type in signature]
    words: list[Value] = []
    for operand in operands:
        if not operand.type.kind:
            words.append(operand)
            continue
        words += b.write(
            f"memref.extract_aligned_pointer_as_index {operand} : {operand.type} -> index", Type("index")
        )
        words += memory.strided_metadata(b, operand)[1:]
    packed = b.value(f"memref.alloca() : memref<{len(words)}xi64>", Type("i64", "memref", (len(words),)))
    for place, word in enumerate(words):
        b.write(f"memref.store {b.to_integer(word, 'i64')}, {packed}[{b.constant(place)}] : {packed.type}")
    address = b.value(
        f"memref.extract_aligned_pointer_as_index {packed} : {packed.type} -> index", Type("index")
    )
    result = b.value(f"func.call @foothill_triton_call({site}, {address}) : (i64, index) -> i64", I64)
    b.write(f"return {result} : i64")
    yield f"func.func private @{name}({listed([f'{each}: {each.type}' for each in arguments])}) -> i64 {{"
    for op in b.operations:
        yield from lines_of(op)
    yield "}"


def _read_parameters(b: Builder, block: Value, parameters: list[Value], first_offset: int) -> list[int]:
    """Loads them from the launcher's block of arguments, and gives their offsets."""
    offsets, offset = [], first_offset
    for parameter in parameters:
        type = parameter.type
        stored = I64 if type.kind else I32 if type.element == "i1" else type
        offset += -offset % (8 if stored.bits == 64 else 4)
        offsets.append(offset)
        cell = stored.as_memref()
        value = b.extract(
            b.value(f"memref.view {block}[{b.constant(offset)}][] : {block.type} to {cell}", cell), []
        )
        if type.kind:
            value = memory.pointer_to(b, value, type)
            b.accesses.in_global_memory.add(value)
        b.replacements[parameter] = (
            b.compare("ne", value, 0) if type.element == "i1" and not type.kind else value
        )
        offset += stored.bits // 8
    return offsets


def lower(module: Operation) -> tuple[str, dict[str, Any]]:
    """The module that defines `foothill_entry`, and the manifest."""
    (kernel,) = (op for op in module.body.operations if "mix_mode" in op.attributes)
    chip = unquoted(module.keyword("hacc.target"))
    b = Builder(_lower, module, kernel)
    if halves.is_split(kernel):
        halves.start(b, direct.writes_of(b))
    else:
        direct.find_accesses(b)
    *parameters, x, y, z = kernel.body.arguments
    block = Value(BYTES)
    # Before the 950, the address for synchronizing cores comes first.
    offsets = _read_parameters(b, block, parameters, 0 if chip.startswith("Ascend950") else 8)
    start = b.operations
    for each in kernel.regions[0]:
        each.operations = _lower_block(b, each)
    kernel.body.operations[:0] = start
    kernel.body.arguments = [block, b.memory, x, y, z]
    signature = f"({listed([each.type for each in kernel.body.arguments])}) -> ()"
    entry = Operation(
        "func.func", [], [], {"sym_name": '"foothill_entry"', "function_type": signature}, kernel.regions
    )

    lines = [*lines_of(entry), "func.func private @foothill_triton_call(i64, index) -> i64"]
    for types, name in b.signatures.items():
        lines += _wrapper(name, types)
    kinds = parse_dictionaries(kernel.attributes.get("arg_attrs", "[]")) or [{}] * len(parameters)
    pointers = [
        {
            "name": unquoted(parameter.location.partition("(")[0])
            if '"(' in parameter.location
            else f"argument {place - 2}",
            "offset": offsets[place],
            "writes": not kinds[place].get("tt.tensor_kind", "").startswith("0"),
        }
        for place, parameter in enumerate(parameters)
        if parameter.type.kind and place >= 2  # after the locks and the workspace
    ]
    manifest = {
        "name": kernel.string("sym_name"),
        "chip": chip,
        "mix_mode": kernel.string("mix_mode"),
        "grid_offset": offsets[-3],
        "split": b.is_cube is not None,
        "serial": b.is_serial,
        "synchronizes": b.synchronizes,
        "pointers": pointers,
        "calls": b.calls,
    }
    return "\n".join(lines), manifest
