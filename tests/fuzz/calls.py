"""Operator calls as plain data that is cheap to copy and change, and the valid ones of the table."""

import functools
import itertools
import json
import math
import operator
from dataclasses import dataclass

import numpy as np

from harness.cases import allocated_outputs, samples_of
from harness.catalog import TENSOR_KINDS, operators, toolkit
from harness.device import View
from harness.library import type_name
from harness.reference import map_tensors
from harness.tensors import bits_of, byte_count, put_bits

DETAILS = ("on_host", "strides", "offset", "format", "storage", "place", "over")
DESTROYED, FOREIGN = "a destroyed handle", "a handle of another type"


@dataclass(slots=True)
class Tensor:
    dtype: str | int  # a number is a code that names no dtype
    shape: tuple
    data: bytes  # repeated to fill the storage
    written: bool = False
    on_host: bool = False
    strides: tuple | None = None
    offset: int = 0
    format: int | None = None
    storage: tuple | None = None
    place: str | None = None  # one of arena.STRANGE_PLACES
    over: tuple | None = None  # the position of another tensor, and how many bytes into it this one starts

    def __repr__(self):
        details = (self.on_host, self.strides, self.offset, self.format, self.storage, self.place, self.over)
        shown = [f" {name}={value}" for name, value in zip(DETAILS, details) if value] if any(details) else ()
        return f"{self.dtype}{list(self.shape)}{''.join(shown)}"


fields_of = operator.attrgetter(*Tensor.__slots__)  # many times quicker than copy.copy


@dataclass(slots=True)
class Scalar:
    dtype: str | int
    data: bytes


@dataclass(slots=True)
class Argument:
    name: str
    kind: str
    value: object
    is_attribute: bool = False  # of a by-name operator
    handle: str | None = None  # DESTROYED or FOREIGN

    def __repr__(self):
        return f"{self.name}={self.handle or repr(self.value)}"


@dataclass(slots=True)
class Call:
    name: str
    arguments: list
    workspace: str | None = None  # one of arena.STRANGE_WORKSPACES

    def __repr__(self):
        workspace = f" with {self.workspace} workspace" if self.workspace else ""
        return f"{self.name}({', '.join(map(repr, self.arguments))}){workspace}"

    def tensors(self):
        found = []
        for argument in self.arguments:
            if type(argument.value) is Tensor:
                found.append(argument.value)
            elif argument.kind in TENSOR_KINDS and argument.value:
                found += filter(None, argument.value)
        return found

    def copy(self):
        arguments = [Argument(a.name, a.kind, copied(a.value), a.is_attribute) for a in self.arguments]
        return Call(self.name, arguments)


def as_list(value):
    return value if type(value) is list else [value]


def copied(value):
    if type(value) is Tensor:
        return Tensor(*fields_of(value))
    return [copied(item) for item in value] if type(value) is list else value


@functools.cache
def descriptors():
    """Unlike the catalog, this has the parameters of by-name operators too."""
    listing = json.loads((toolkit() / "share" / "operators.json").read_text())
    return {row["name"]: row["parameters"] for row in itertools.chain(*listing.values())}


def blank_call(name):
    """Every argument is None."""
    by_name = operators()[name].by_name
    arguments = [
        Argument(each["name"], each["kind"], None, by_name and each["role"] == "attribute")
        for each in descriptors()[name]
    ]
    return Call(name, arguments)


def tensor_of(parameter, source):
    shape = tuple(source.tensor.shape)
    image = np.zeros(byte_count(source.dtype, math.prod(shape)), np.uint8)
    if not parameter.is_output:
        put_bits(image, View(None, source.dtype, shape), bits_of(source.tensor))
    dtype = type_name(source.dtype)
    return Tensor(dtype, shape, image.tobytes(), parameter.is_written, source.on_host, format=source.format)


def plain(kind, value):
    if kind == "Type" and not isinstance(value, int | None):
        return type_name(value)
    return list(value) if isinstance(value, list | tuple) else value


def by_name_call(sample, values):
    """The table lists tensors by position, so each is a parameter of its own."""
    call = Call(sample.entry.name, [])
    for parameter, value in values.items():
        if isinstance(value, list | tuple):
            value = Tensor("int64", (len(value),), np.array(value, np.int64).tobytes(), on_host=True)  # noqa: PLW2901
        call.arguments.append(Argument(parameter.name, "Out" if parameter.is_output else "In", value))
    for place, position in enumerate(sample.entry.updates):
        updated = call.arguments[position].value
        result = copied(updated)
        result.over = ([id(each) for each in call.tensors()].index(id(updated)), 0)
        updated.written = False
        call.arguments.insert(len(sample.arguments) + place, Argument(f"output {place}", "Out", result))
    for attribute in blank_call(call.name).arguments:
        if attribute.is_attribute:
            attribute.value = plain(attribute.kind, sample.keywords.get(attribute.name))
            call.arguments.append(attribute)
    return call


def call_of(sample):
    values = dict(zip(sample.given, sample.arguments, strict=True)) | allocated_outputs(sample)
    values = {p: map_tensors(functools.partial(tensor_of, p), value) for p, value in values.items()}
    parameters = operators()[sample.entry.name].parameters
    if parameters is None:
        return by_name_call(sample, values)
    return Call(sample.entry.name, [Argument(p.name, p.kind, plain(p.kind, values[p])) for p in parameters])


class Corpus:
    """The small samples of one operator, each evaluated when it is first drawn."""

    def __init__(self, entries):
        self.entries = entries
        self.samples = functools.cache(lambda i, dtype: samples_of(entries[i], dtype, large=False))

    def draw(self, random):
        position = random.randrange(len(self.entries))
        dtypes = self.entries[position].dtypes
        samples = self.samples(position, random.choice((dtypes[0], random.choice(dtypes))))
        return call_of(random.choice(samples or self.samples(position, dtypes[0]))[1])
