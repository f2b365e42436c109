"""Writes operations, and passes each through the rule for its name."""

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from foothill.triton.accesses import STORE, analyze
from foothill.triton.ir import (
    DYNAMIC,
    STORED_AS,
    STRING,
    Block,
    NotBuiltError,
    Operation,
    Type,
    Value,
    listed,
    types_of,
    unquoted,
)

I32, I64, F32, INDEX = Type("i32"), Type("i64"), Type("f32"), Type("index")
BYTES = Type("i8", "memref", (DYNAMIC,))
# As aclDataType numbers them.
DTYPES = {
    "f32": 0,
    "f16": 1,
    "i8": 2,
    "i32": 3,
    "i16": 6,
    "i64": 9,
    "index": 9,
    "f64": 11,
    "i1": 12,
    "bf16": 27,
    "f8E5M2": 35,
    "f8E4M3FN": 36,
}
INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno"),
)

# A rule gives the values that replace an operation's results. None keeps the operation.
Rule = Callable[["Builder", Operation], Value | Sequence[Value] | None]
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def source_line(location: str) -> tuple[str, int] | None:
    """The innermost place that is not in Triton's own library."""
    places = [(unquoted(file), int(line)) for file, line in re.findall(rf"({STRING}):(\d+):\d+", location)]
    return next((place for place in places if "/triton/language/" not in place[0]), None)


def identity_map(rank: int) -> str:
    axes = listed([f"d{axis}" for axis in range(rank)])
    return f"affine_map<({axes}) -> ({axes})>"


class Builder:
    def __init__(
        self,
        lower: Rule = lambda b, op: None,
        module: Operation | None = None,
        kernel: Operation | None = None,
    ) -> None:
        self.lower = lower
        self.kernel = kernel or Operation("func.func", regions=[[Block()]])
        self.functions = {
            op.string("sym_name"): op
            for op in (module.body.operations if module else ())
            if op.name == "func.func"
        }
        self.accesses = analyze(self.kernel)
        self.direct_loads: dict[Operation, Operation] = {}  # direct.py finds these two
        self.direct_stores: set[Operation] = set()
        self.replacements: dict[Value, Value] = {}
        self.unrounded: dict[Value, Value] = {}  # the results of bf16 arithmetic, in fp32
        self.memory = Value(BYTES)  # all of it, as bytes from address 0
        self.operations: list[Operation] = []
        self.location = ""
        self.calls: list[dict[str, Any]] = []  # for the manifest; src/kernel/triton runs them
        self.signatures: dict[tuple[Type, ...], str] = {}
        self.is_cube: Value | None = None  # only in a kernel that is split into halves
        self.is_serial = False  # whether programs must run one at a time
        self.synchronizes = False  # whether they order their accesses among themselves

    def current(self, value: Value) -> Value:
        return self.replacements.get(value, value)

    def is_global(self, value: Value) -> bool:
        return value in self.accesses.in_global_memory

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.operations = self.operations, block.operations
        yield block
        self.operations = outer

    def emit(self, operation: Operation) -> Sequence[Value]:
        replacement = self.lower(self, operation)
        if replacement is None:
            self.operations.append(operation)
            return operation.results
        return [replacement] if isinstance(replacement, Value) else replacement

    def op(self, name: str, *operands: Value, type: Type | None = None, **attributes: str) -> Value:
        """One result, by default of the last operand's type."""
        operation = Operation(name, list(operands), attributes=attributes, location=self.location)
        operation.results = [Value(type or operands[-1].type, operation)]
        return self.emit(operation)[0]

    def write(self, text: str, *types: Type) -> list[Value]:
        """An operation in its custom form, which no rule sees."""
        self.operations.append(Operation("", results=[Value(each) for each in types], text=text))
        return self.operations[-1].results

    def value(self, text: str, type: Type) -> Value:
        return self.write(text, type)[0]

    # Scalars

    def constant(self, number: float, type: Type = INDEX) -> Value:
        if type.kind:
            scalar = self.constant(number, Type(type.element))
            return self.splat(scalar, type.shape)
        if type.element in ("f32", "f64"):
            bits = struct.pack(">f" if type.element == "f32" else ">d", number).hex()
            return self.value(f"arith.constant 0x{bits} : {type}", type)
        if type.is_float:
            return self.op("arith.truncf", self.constant(number, F32), type=type)
        return self.value(f"arith.constant {number} : {type}", type)

    def compare(self, predicate: str, left: Value, right: Value | float) -> Value:
        other = right if isinstance(right, Value) else self.constant(right, left.type)
        name, names = (
            ("arith.cmpf", FLOAT_PREDICATES) if left.type.is_float else ("arith.cmpi", INTEGER_PREDICATES)
        )
        return self.op(
            name, left, other, type=left.type.of("i1"), predicate=f"{names.index(predicate)} : i64"
        )

    def apply(self, name: str, left: Value, right: Value | float) -> Value:
        return self.op(
            f"arith.{name}", left, right if isinstance(right, Value) else self.constant(right, left.type)
        )

    def select(self, condition: Value, chosen: Value | float, otherwise: Value) -> Value:
        first = chosen if isinstance(chosen, Value) else self.constant(chosen, otherwise.type)
        return self.op("arith.select", condition, first, otherwise)

    def to_integer(self, value: Value, element: str, signed: bool = True) -> Value:
        type = value.type.of(element)
        if type == value.type:
            return value
        if "index" in (element, value.type.element):
            return self.op("arith.index_cast", value, type=type)
        if type.bits < value.type.bits:
            return self.op("arith.trunci", value, type=type)
        return self.op("arith.extsi" if signed and value.type.bits > 1 else "arith.extui", value, type=type)

    def to_float(self, value: Value, element: str) -> Value:
        type = value.type.of(element)
        if type == value.type:
            return value
        return self.op("arith.extf" if type.bits > value.type.bits else "arith.truncf", value, type=type)

    def bitcast(self, value: Value, element: str) -> Value:
        return (
            value
            if value.type.element == element
            else self.op("arith.bitcast", value, type=value.type.of(element))
        )

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.inside(Block()) as block:
            yield
            self.write("scf.yield")
        self.operations.append(Operation("scf.if", [condition], regions=[[block], []]))

    def either(self, condition: Value, compute: Callable[[], Value], otherwise: Value) -> Value:
        """As `select`, but it computes nothing unless the condition holds."""
        regions = []
        for branch in (compute, lambda: otherwise):
            with self.inside(Block()) as block:
                self.write(f"scf.yield {branch()} : {otherwise.type}")
            regions.append([block])
        self.operations.append(Operation("scf.if", [condition], [Value(otherwise.type)], regions=regions))
        return self.operations[-1].result

    # Tiles

    def empty(self, type: Type) -> Value:
        return self.value(f"tensor.empty() : {type}", type)

    def splat(self, scalar: Value, shape: tuple[int, ...]) -> Value:
        type = Type(scalar.type.element, "tensor", shape)
        return self.value(
            f"linalg.fill ins({scalar} : {scalar.type}) outs({self.empty(type)} : {type}) -> {type}", type
        )

    def generic(self, body: Callable[..., Value], inputs: Sequence[Value], output: Value) -> Sequence[Value]:
        """`body` gets an element of each input, and of the output. All have one shape."""
        operands, rank = [*inputs, output], output.type.rank
        with self.inside(Block([Value(Type(operand.type.element)) for operand in operands])) as block:
            element = body(*block.arguments)
            self.write(f"linalg.yield {element} : {element.type}")
        attributes = {
            "indexing_maps": f"[{listed([identity_map(rank)] * len(operands))}]",
            "iterator_types": f"[{listed(['#linalg.iterator_type<parallel>'] * rank)}]",
            "operandSegmentSizes": f"array<i32: {len(inputs)}, 1>",
        }
        results = [Value(output.type)] if output.type.kind == "tensor" else []
        self.operations.append(Operation("linalg.generic", operands, results, attributes, [[block]]))
        return results

    def map(self, function: Callable[..., Value], type: Type, *inputs: Value) -> Value:
        """Applies a function of scalars to scalars, or to each element of tensors."""
        if not type.kind:
            return function(*inputs)
        return self.generic(lambda *elements: function(*elements[:-1]), inputs, self.empty(type))[0]

    def position(self, axis: int) -> Value:
        """Inside `generic` or `map`."""
        return self.value(f"linalg.index {axis} : index", INDEX)

    def extract(self, tile: Value, indices: list[Value]) -> Value:
        name = "tensor.extract" if tile.type.kind == "tensor" else "memref.load"
        return self.value(f"{name} {tile}[{listed(indices)}] : {tile.type}", Type(tile.type.element))

    def size(self, tile: Value, axis: int) -> Value:
        if tile.type.shape[axis] != DYNAMIC:
            return self.constant(tile.type.shape[axis])
        return self.value(f"{tile.type.kind}.dim {tile}, {self.constant(axis)} : {tile.type}", INDEX)

    def allocate(self, type: Type, like: Value | None = None) -> Value:
        sizes = [self.size(like, axis) for axis, size in enumerate(type.shape) if like and size == DYNAMIC]
        return self.value(f"memref.alloc({listed(sizes)}) : {type.as_memref()}", type.as_memref())

    def buffer(self, value: Value, dense: bool = True) -> Value:
        """A memref to read a scalar or a tile from."""
        if value.type.kind == "memref":
            return value
        if not value.type.kind:
            cell = self.allocate(value.type)
            self.write(f"memref.store {value}, {cell}[] : {cell.type}")
            return cell
        type = Type(
            value.type.element, "memref", value.type.shape, "" if dense else value.type.as_strided().layout
        )
        return self.value(f"bufferization.to_memref {value} read_only : {type}", type)

    def copy_of(self, tile: Value) -> Value:
        """A memref to change."""
        local = self.allocate(tile.type, like=tile)
        self.write(f"{STORE} {tile} in writable {local} : ({tile.type}, {local.type}) -> ()")
        return local

    def contents(self, buffer: Value, type: Type) -> Value:
        """The scalar or tensor in a memref. It is not writable, since MLIR folds `buffer` of it to the
        memref, and would then overlook that read."""
        if not type.kind:
            return self.extract(buffer, [])
        return self.value(f"bufferization.to_tensor {buffer} restrict : {buffer.type}", type)

    # The runtime

    def call(self, name: str, *operands: Value, **details: object) -> Value:
        """Operands are memrefs and integers. The result is an i64."""
        passed, described = [], []
        for operand in operands:
            if operand.type.element not in DTYPES:
                raise NotBuiltError(f"The type {operand.type.element}")
            described.append({"dtype": DTYPES[operand.type.element]})
            if operand.type.kind:
                described[-1]["rank"] = operand.type.rank
                type = operand.type.as_strided()
                passed.append(self.value(f"memref.cast {operand} : {operand.type} to {type}", type))
            else:
                passed.append(self.to_integer(operand, "i64"))
        place = dict(zip(("file", "line"), source_line(self.location) or ()))
        passed.insert(0, self.constant(len(self.calls), I64))
        self.calls.append({"name": name, "operands": described, **place, **details})
        signature = tuple(
            each.type.of(STORED_AS.get(each.type.element, each.type.element)) for each in passed
        )
        callee = self.signatures.setdefault(signature, f"foothill_call_{len(self.signatures)}")
        return self.value(f"func.call @{callee}({listed(passed)}) : ({types_of(passed)}) -> i64", I64)

    def computed(self, name: str, type: Type, *inputs: Value, **details: object) -> Value:
        """The result of a call whose first operand it is. All its operands are dense."""
        result = self.allocate(type)
        self.call(name, result, *map(self.buffer, inputs), **details)
        return self.contents(result, type)

    def require(self, holds: Value, message: str, bounds: bool = False) -> None:
        with self.when(self.apply("xori", holds, 1)):
            self.call("fault", message=message, bounds=bounds)
