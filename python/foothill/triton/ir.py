"""MLIR's operations as objects. The wheel's bindings cannot change IR, so MLIR prints it in its generic form,
which is read here, and parses and verifies what is written back."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

# LLVM has no arithmetic for these that the host's libgcc can link, so they are kept as integers.
STORED_AS = {"bf16": "i16", "f8E4M3FN": "i8", "f8E5M2": "i8"}
FLOAT_BITS = {"f64": 64, "f32": 32, "f16": 16, "bf16": 16, "f8E4M3FN": 8, "f8E5M2": 8}
DYNAMIC = -(2**63)  # as ShapedType::kDynamic

_numbers = itertools.count()


class NotBuiltError(Exception):
    """The kernel uses something that Foothill cannot compile."""

    place: tuple[str, int] | None = None

    def __str__(self) -> str:
        where = " It is at {}:{}.".format(*self.place) if self.place else ""
        return f"{self.args[0]} in a Triton kernel is not built in Foothill.{where} A real card may run it."


@dataclass(frozen=True)
class Type:
    element: str
    kind: str = ""  # "tensor", "memref", or empty for a scalar
    shape: tuple[int, ...] = ()
    layout: str = ""

    def __str__(self) -> str:
        element = STORED_AS.get(self.element, self.element)
        if not self.kind:
            return element
        sizes = "".join("?x" if size == DYNAMIC else f"{size}x" for size in self.shape)
        return f"{self.kind}<{sizes}{element}{', ' + self.layout if self.layout else ''}>"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.element in FLOAT_BITS

    @property
    def bits(self) -> int:
        if self.element == "index":
            return 64
        if not self.is_float and not self.element[1:].isdigit():
            raise NotBuiltError(f"The type {self.element}")
        return FLOAT_BITS.get(self.element) or int(self.element[1:])

    def of(self, element: str) -> "Type":
        return replace(self, element=element)

    def as_memref(self) -> "Type":
        return Type(self.element, "memref", self.shape)

    def as_strided(self) -> "Type":
        """The memref type that every view of this rank can be cast to."""
        layout = f"strided<[{', '.join('?' * self.rank)}], offset: ?>"
        return Type(self.element, "memref", (DYNAMIC,) * self.rank, layout)


@dataclass(eq=False)
class Value:
    type: Type
    producer: "Operation | None" = None  # None for an argument of a block
    location: str = ""
    users: "list[Operation]" = field(default_factory=list)  # in the IR as it was read
    number: int = field(default_factory=_numbers.__next__)  # ascends through that IR

    def __str__(self) -> str:
        return f"%v{self.number}"

    def made_by(self, *names: str) -> "Operation | None":
        return self.producer if self.producer and self.producer.name in names else None


@dataclass(eq=False)
class Block:
    arguments: list[Value] = field(default_factory=list)
    operations: "list[Operation]" = field(default_factory=list)
    label: str = "^bb0"


@dataclass(eq=False)
class Operation:
    name: str
    operands: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)  # as MLIR prints them, properties too
    regions: list[list[Block]] = field(default_factory=list)
    successors: str = ""
    location: str = ""
    parent: "Operation | None" = None
    number: int = field(default_factory=_numbers.__next__)
    text: str = ""  # the whole operation in its custom form, in place of the members above

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def body(self) -> Block:
        return self.regions[0][0]

    def walk(self) -> "Iterator[Operation]":
        yield self
        for block in itertools.chain.from_iterable(self.regions):
            for operation in block.operations:
                yield from operation.walk()

    def ancestors(self) -> "Iterator[Operation]":
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()

    def string(self, attribute: str) -> str:
        return unquoted(self.attributes[attribute])

    def integers(self, attribute: str) -> list[int]:
        """Of a dense array, such as array<i64: 1, 2>."""
        return [int(item) for item in self.attributes[attribute][:-1].partition(":")[2].split(",") if item]

    def keyword(self, attribute: str) -> str:
        """Of an enumeration, such as #hivm.atomic_kind<add>."""
        return self.attributes[attribute].partition("<")[2][:-1]


def unquoted(literal: str) -> str:
    escapes = re.compile(rb"\\([0-9A-F]{2}|.)")
    raw = escapes.sub(
        lambda m: bytes.fromhex(m[1].decode()) if len(m[1]) == 2 else m[1], literal[1:-1].encode()
    )
    return raw.decode(errors="replace")


STRING = r'"(?:\\.|[^"\\])*"'
_DELIMITER = re.compile(STRING + r"|->|[()\[\]{}<>,\n]")
_NAME = re.compile(r"[%^][\w$.-]+(?:#\d+)?")
_SPACE = re.compile(r"\s*")


class _Reader:
    """Follows the grammar of generic operations in MLIR's language reference. Attributes stay text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.values: dict[str, Value] = {}

    def sees(self, token: str) -> bool:
        self.match(_SPACE)
        return self.text.startswith(token, self.at)

    def takes(self, token: str) -> bool:
        found = self.sees(token)
        self.at += len(token) if found else 0
        return found

    def expect(self, token: str) -> None:
        if not self.takes(token):
            raise ValueError(f"Expected {token} before {self.text[self.at : self.at + 60]!r}")

    def match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        if not found:
            raise ValueError(f"Cannot read {self.text[self.at : self.at + 60]!r}")
        self.at = found.end()
        return found[0]

    def item(self) -> str:
        """The text up to a comma, a line's end or a closing bracket, outside any brackets of its own."""
        start, depth = self.at, 0
        self.at = len(self.text)
        for token in _DELIMITER.finditer(self.text, start):
            if depth == 0 and token[0] in ",\n)]}>":
                self.at = token.start()
                break
            depth += (token[0] in "([{<") - (token[0] in ")]}>")
        return self.text[start : self.at].strip()

    def items(self, opening: str, closing: str) -> list[str]:
        found: list[str] = []
        self.expect(opening)
        while not self.takes(closing):
            found.append(self.item())
            self.takes(",")
        return found

    def dictionary(self, opening: str = "{", closing: str = "}") -> dict[str, str]:
        entries = self.items(opening, closing) if self.sees(opening) else []
        return {name: value or "unit" for name, _, value in (entry.partition(" = ") for entry in entries)}

    def block(self, parent: Operation) -> Block:
        block = Block()
        if self.sees("^"):
            block.label = self.match(_NAME)
            for argument in self.items("(", ")") if self.sees("(") else []:
                name, _, rest = argument.partition(": ")
                type_text, _, location = rest.partition(" loc(")
                block.arguments.append(Value(parse_type(type_text), location=location))
                self.values[name] = block.arguments[-1]
            self.expect(":")
        while not self.sees("^") and not self.sees("}"):
            block.operations.append(self.operation())
            block.operations[-1].parent = parent
        return block

    def operation(self) -> Operation:
        name = self.match(_NAME) if self.sees("%") else ""
        self.at = self.text.index('"', self.at)
        operation = Operation(unquoted(self.match(re.compile(STRING))))
        operation.operands = [self.values[operand] for operand in self.items("(", ")")]
        operation.successors = ", ".join(self.items("[", "]")) if self.sees("[") else ""
        operation.attributes = self.dictionary("<{", "}>")
        while self.takes("({") or (operation.regions and self.takes(", {")):
            operation.regions.append([])
            while not self.takes("}"):
                operation.regions[-1].append(self.block(operation))
        self.takes(")")
        operation.attributes |= self.dictionary()
        self.expect(":")
        self.items("(", ")")
        self.expect("->")
        types = self.items("(", ")") if self.sees("(") else []
        only, _, operation.location = self.item().partition("loc(")
        operation.results = [Value(parse_type(each.strip()), operation) for each in types or [only] if each]
        for place, result in enumerate(operation.results):
            self.values[name if len(operation.results) == 1 else f"{name}#{place}"] = result
        for operand in operation.operands:
            operand.users.append(operation)
        return operation


@cache
def parse_type(text: str) -> Type:
    """A memref's address space is left out, as the host has only one."""
    kind, _, rest = text.partition("<")
    if kind not in ("tensor", "memref"):
        return Type(text)
    shaped, *others = _Reader(f"<{rest}").items("<", ">")
    sizes = list(itertools.takewhile(lambda part: part == "?" or part.isdigit(), shaped.split("x")))
    shape = tuple(DYNAMIC if size == "?" else int(size) for size in sizes)
    layout = next((other for other in others if other.startswith(("strided", "affine_map"))), "")
    return Type(shaped.split("x", len(sizes))[-1], kind, shape, layout)


def parse_module(text: str) -> Operation:
    return _Reader(text).operation()


def parse_dictionaries(text: str) -> list[dict[str, str]]:
    return [_Reader(each).dictionary() for each in _Reader(text).items("[", "]")]


def listed(items: "list[Value] | list[Type] | list[str]") -> str:
    return ", ".join(map(str, items))


def types_of(values: list[Value]) -> str:
    return listed([value.type for value in values])


def _block_lines(block: Block) -> Iterator[str]:
    yield f"{block.label}({listed([f'{each}: {each.type}' for each in block.arguments])}):"
    for operation in block.operations:
        yield from lines_of(operation)


def lines_of(operation: Operation) -> Iterator[str]:
    head = f"{listed(operation.results)} = " if operation.results else ""
    if operation.text:
        yield head + operation.text
        return
    successors = f"[{operation.successors}]" if operation.successors else ""
    yield f'{head}"{operation.name}"({listed(operation.operands)}){successors}'
    for place, region in enumerate(operation.regions):
        yield ", {" if place else "({"
        for block in region:
            yield from _block_lines(block)
        yield "}"
    attributes = listed([f"{name} = {value}" for name, value in operation.attributes.items()])
    signature = f"({types_of(operation.operands)}) -> ({types_of(operation.results)})"
    yield f"{')' if operation.regions else ''} {{{attributes}}} : {signature}"
