"""Lets arithmetic read a tile where it lies in global memory, and write one there.

A copy in, a computation and a copy out each wait for memory in turn, where one loop overlaps them. The
runtime decides at each access: it must be of a whole, dense tile, with no checker and no program waiting."""

from foothill.triton.accesses import SLICE, STORE, VIEWS
from foothill.triton.arithmetic import IN_THE_RUNTIME, INLINE
from foothill.triton.builder import Builder
from foothill.triton.ir import DYNAMIC, Operation, Type, Value

FEWEST_BYTES = 512  # smaller tiles live on the stack
LOOPS = ("scf.for", "scf.while")
# Their results are new buffers. MLIR may compute any other as late as its last use.
EAGER = ("linalg.matmul", "linalg.batch_matmul", *IN_THE_RUNTIME)


def _is_worth_it(type: Type) -> bool:
    return DYNAMIC not in type.shape and type.bits >= 8 and type.numel * type.bits >= 8 * FEWEST_BYTES


def _can_store(b: Builder, store: Operation) -> bool:
    """Whether a loop makes the tile for this store alone."""
    tile = store.operands[0]
    part = tile.made_by(SLICE)
    whole = part.operands[0] if part else tile
    producer = whole.producer.name if whole.producer else ""
    is_computed = producer in INLINE or (producer.startswith("arith.") and producer not in EAGER)
    is_plain = len(tile.users) == 1 and store not in b.accesses.masks
    return is_plain and is_computed and len(whole.users) == 1 and _is_worth_it(whole.type)


def _readers(tile: Value) -> set[Operation]:
    """Every operation that may read the tile's memory."""
    readers: set[Operation] = set()
    pending = [tile]
    while pending:
        for user in pending.pop().users:
            reader = next((outer for outer in user.ancestors() if outer.name.startswith("linalg.")), user)
            if reader in readers:
                continue
            readers.add(reader)
            owner = reader.parent if reader.parent and _is_terminator(reader) else reader
            arguments = [each for region in owner.regions for block in region for each in block.arguments]
            pending += [
                each for each in owner.results + arguments if each.type.kind and owner.name not in EAGER
            ]
    return readers


def _is_terminator(op: Operation) -> bool:
    return op.name in ("scf.yield", "scf.condition", "scope.return")


def _may_write(b: Builder, op: Operation) -> bool:
    harmless = (*VIEWS, "memref.dim", "memref.load", "arith.select", "annotation.mark")
    operands = op.operands[1:] if op.name == "memref.copy" else op.operands
    return any(map(b.is_global, operands)) and op.name not in harmless and not op.name.startswith("scf.")


def _is_read_before_any_write(b: Builder, load: Operation, tile: Value, writes: list[Operation]) -> bool:
    """But for a store that it is computed for, which the runtime keeps apart from it."""
    for reader in _readers(tile):
        if reader in writes and reader not in b.direct_stores:
            return False
        repeats = {loop for loop in reader.ancestors() if loop.name in LOOPS} - set(load.ancestors())
        if _is_terminator(reader):
            repeats.update(loop for loop in reader.ancestors() if loop.name in LOOPS)
        for write in writes:
            if load.number < write.number < reader.number or repeats.intersection(write.ancestors()):
                return False
    return True


def writes_of(b: Builder) -> list[Operation]:
    return [op for op in b.kernel.walk() if _may_write(b, op)]


def find_accesses(b: Builder) -> None:
    """Each load is noted with the operation that makes a tensor of its buffer."""
    operations, writes = list(b.kernel.walk()), writes_of(b)
    special = {*b.accesses.masks, *b.accesses.needless, *b.accesses.speculative, *b.accesses.atomic}
    b.direct_stores = {op for op in writes if op.name == STORE and _can_store(b, op)}
    for load in operations if len(b.kernel.regions[0]) == 1 else ():
        if load.name != "memref.copy" or not b.is_global(load.operands[0]) or load in special:
            continue
        part = load.operands[1].made_by("memref.subview")
        buffer = part.operands[0] if part else load.operands[1]
        if not buffer.made_by("memref.alloc") or not _is_worth_it(buffer.type) or buffer.type.layout:
            continue
        fills = [user for user in buffer.users if user.name == "linalg.fill" and user.number < load.number]
        others = [user for user in buffer.users if user not in (part, load, *fills)]
        if len(others) != 1 or (part and part.result.users != [load]):
            continue
        (tensor,) = others
        follows = tensor.parent is load.parent and tensor.number > load.number
        is_tensor = follows and tensor.name == "bufferization.to_tensor"
        if is_tensor and _is_read_before_any_write(b, load, tensor.result, writes):
            b.direct_loads[load] = tensor


def located(b: Builder, memory: Value, local: Value, **details: bool) -> tuple[Value, Value]:
    """The buffer to compute on, and whether that is `local`, which must then be copied."""
    address = b.to_integer(b.call("locate", memory, count=local.type.numel, **details), "index")
    there = b.value(f"memref.view {b.memory}[{address}][] : {b.memory.type} to {local.type}", local.type)
    is_local = b.compare("eq", address, 0)
    return b.value(f"arith.select {is_local}, {local}, {there} : {local.type}", local.type), is_local


def compute_into(b: Builder, tile: Value, buffer: Value) -> None:
    """MLIR would give a buffer of its own to a loop that ignores what its output held. It cannot see
    through `freeze`, and LLVM can."""
    always = b.value(f"llvm.freeze {b.constant(1, Type('i1'))} : i1", Type("i1"))
    start = b.value(f"bufferization.to_tensor {buffer} restrict writable : {buffer.type}", tile.type)
    (result,) = b.generic(lambda new, old: b.select(always, new, old), [tile], start)
    b.write(f"{STORE} {result} in writable {buffer} : ({result.type}, {buffer.type}) -> ()")
