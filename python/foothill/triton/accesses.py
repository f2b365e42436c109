"""Finds out which memrefs are global memory, and what the source meant by each access to it.

For 910B and 910_93 the wheel turns a mask that is not a prefix of its tile into an access of the whole tile
and a select. Taken literally, that would fault on lanes that are masked off, and make programs overwrite each
other."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from foothill.triton.ir import Operation, Value

VIEWS = (
    *("memref.reinterpret_cast", "memref.subview", "memref.cast", "memref.memory_space_cast"),
    *("memref.transpose", "memref.expand_shape", "memref.collapse_shape", "memref.reshape"),
)
ATOMICS = (
    "hivm.hir.store",
    *(f"hfusion.{op}" for op in ("store", "atomic_rmw", "atomic_xchg", "atomic_cas")),
)
STORE = "bufferization.materialize_in_destination"
SLICE = "tensor.extract_slice"


def _root(memref: Value) -> Value:
    while view := memref.made_by(*VIEWS):
        memref = view.operands[0]
    return memref


def _passed_on(op: Operation) -> Iterator[tuple[Value, Value]]:
    """The pairs of values where the second takes on the first."""
    if op.name in VIEWS:
        yield op.operands[0], op.result
    elif op.name == "arith.select":
        yield from ((operand, op.result) for operand in op.operands[1:])
    elif op.name in ("scf.for", "scf.while"):
        starts = op.operands[3:] if op.name == "scf.for" else op.operands
        yield from zip(reversed(starts), reversed(op.body.arguments))
    elif op.name == "scf.condition" and op.parent:
        yield from zip(op.operands[1:], op.parent.results)
        yield from zip(op.operands[1:], op.parent.regions[1][0].arguments)
    elif op.name in ("scf.yield", "scope.return") and op.parent and op.parent.name != "scf.while":
        yield from zip(op.operands, op.parent.results)


@dataclass
class Accesses:
    in_global_memory: set[Value] = field(default_factory=set)
    masks: dict[Operation, Value] = field(default_factory=dict)  # each has the shape of the whole local tile
    needless: set[Operation] = field(default_factory=set)  # the loads of what a masked store leaves alone
    speculative: set[Operation] = field(default_factory=set)  # masked loads whose mask is out of reach
    atomic: set[Operation] = field(default_factory=set)  # volatile loads, and those of an atomic's result


class _Analysis:
    def __init__(self, kernel: Operation) -> None:
        self.operations = list(kernel.walk())
        self.found = Accesses(
            {argument for argument in kernel.body.arguments if argument.type.kind == "memref"}
        )
        memory = self.found.in_global_memory
        for op in self.operations:
            if op.name == "hivm.hir.pointer_cast" and op.result.type.rank > 0:
                memory.add(op.result)
            memory.update(target for source, target in _passed_on(op) if source in memory)
        self.loads = [
            op
            for op in self.operations
            if op.name in ("memref.copy", "memref.load") and op.operands[0] in memory
        ]
        self.writes = [
            op
            for op in self.operations
            if op.name in (*ATOMICS, STORE, "memref.store", "memref.copy", "func.call")
            and op not in self.loads
            and memory.intersection(op.operands)
        ]

    def copies_into(self, tile: Value) -> list[Operation]:
        made = tile.made_by("bufferization.to_tensor")
        copies = (load for load in self.loads if load.name == "memref.copy")
        return [copy for copy in copies if made and _root(copy.operands[1]) is made.operands[0]]

    def loads_of(self, tile: Value) -> list[Operation]:
        """The loads that fill a tensor, which nothing but one operation uses."""
        if sum(user.name != "annotation.mark" for user in tile.users) != 1:
            return []
        if tile.made_by("bufferization.to_tensor"):
            return self.copies_into(tile)
        loop = tile.made_by("scf.for")
        if loop is None or "ExtractedLoadOrStore" not in loop.attributes:
            return []
        return [
            op
            for op in loop.walk()
            if op.name == "memref.load" and op in self.loads and inserted_at(op, tile)
        ]

    def find_masked_store(self, store: Operation) -> None:
        tile, target = store.operands
        part = tile.made_by(SLICE)
        select = (part.operands[0] if part else tile).made_by("arith.select")
        if select is None or not select.operands[0].type.kind or len(select.result.users) != 1:
            return
        loads = self.copies_into(select.operands[2])
        if (
            len(loads) != 1
            or not _same_view(loads[0].operands[0], target)
            or loads[0].parent is not store.parent
        ):
            return
        if not any(loads[0].number < write.number < store.number for write in self.writes):
            self.found.masks[store] = select.operands[0]
            self.found.needless.update(self.loads_of(select.operands[2]))

    def find_masked_load(self, select: Operation) -> None:
        mask, tile, _ = select.operands
        for load in self.loads_of(tile) if mask.type.kind else []:
            local = load.operands[1] if load.name == "memref.copy" else None
            view = local.producer if local else None
            is_plain = view is None or view.name == "memref.alloc" or view.operands[0].made_by("memref.alloc")
            if load.location == select.location and mask.number < load.number and is_plain:
                self.found.masks[load] = mask

    def run(self) -> Accesses:
        selects = [op for op in self.operations if op.name == "arith.select"]
        for select in selects:
            self.find_masked_load(select)
        for store in self.writes:
            if store.name == STORE:
                self.find_masked_store(store)
        selected = {select.location for select in selects if select.result.type.element != "index"}
        atomics = [op for op in self.writes if op.name in ATOMICS]
        for load in self.loads:
            is_result = any(
                load.operands[0] in atomic.operands and load.location == atomic.location for atomic in atomics
            )
            if is_result or _spins_on(load):
                self.found.atomic.add(load)
            elif (
                load not in self.found.masks
                and load.location in selected
                and "unknown" not in load.location[:8]
            ):
                self.found.speculative.add(load)
        return self.found


def inserted_at(load: Operation, tile: Value) -> list[Value]:
    """Where a loop over lanes puts the scalar that it loads, in a tensor of the tile's type."""
    users = load.result.users
    if len(users) == 1 and users[0].name == "tensor.insert" and users[0].result.type.shape == tile.type.shape:
        return users[0].operands[2:]
    return []


def _spins_on(load: Operation) -> bool:
    """The wheel drops `volatile`. But a loop that carries only what it loads ends only if memory changes."""
    loop = load.parent
    if loop is None or loop.name != "scf.while":
        return False
    return all(value.made_by("memref.load") for value in loop.regions[1][0].operations[-1].operands)


def _same_view(first: Value, second: Value) -> bool:
    one, other = first.made_by(*VIEWS), second.made_by(*VIEWS)
    if first is second or one is None or other is None:
        return first is second
    alike = (one.name, one.attributes, one.operands[1:]) == (other.name, other.attributes, other.operands[1:])
    return alike and _same_view(one.operands[0], other.operands[0])


def analyze(kernel: Operation) -> Accesses:
    return _Analysis(kernel).run()
