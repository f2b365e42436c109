"""Lays the tensors of one call out between guard bytes, runs the call, and checks what it touched."""

import dataclasses
import functools
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from harness import device, layouts
from harness.aclnn import AclnnCall
from harness.atb import AtbCall
from harness.by_name import ByNameCall, Constant
from harness.catalog import operators
from harness.library import acl, type_bits
from harness.reference import map_tensors
from harness.tensors import bits_of, byte_count, from_bits, get_bits, put_bits

GUARD = 256
# Only touched pages cost memory. It ends inside a large page, so no other allocation can begin at its end.
POOL_BYTES = (1 << 30) - (1 << 16)
LAUNCH_SECONDS = 60

# NaN in every float type. They differ, so that copying one guard onto another shows.
INPUT_POISON, OUTPUT_POISON = 0xFFF5, 0xFFFA
WORKSPACE_POISON = 0xFF


@functools.cache
def pool(_purpose):
    return device.Buffer(POOL_BYTES)


@functools.cache
def other_thread():
    return ThreadPoolExecutor(1, initializer=acl.aclrtSetDevice, initargs=(0,))


@dataclass
class Operand:
    name: str
    view: device.View
    end: int  # of its storage and the guard after it, in bytes
    bits: np.ndarray | None  # None for an output
    written: bool
    layout: str


class Stage:
    """Without a seed every tensor is dense. With one, each takes a layout drawn from it."""

    def __init__(self, name, seed=None, alias=False):
        self.operator = operators()[name]
        self.random = None if seed is None else random.Random(seed)
        self.alias = alias
        self.operands = []
        self.size = 0
        self.arguments, self.outputs, self.attributes = [], [], {}
        self.call = None
        self.workspace_size = 0

    def __str__(self):
        return "; ".join(
            f"{o.name} {o.layout}, strides {list(o.view.strides)}, offset {o.view.offset}"
            for o in self.operands
        )

    def choose_layout(self, source, bits, written):
        shape = tuple(source.tensor.shape)
        # Such a call gives an address and no offset, so it cannot start within a byte.
        if (
            self.random is None
            or source.dense
            or (not self.operator.takes_strides and type_bits(source.dtype) == 4)
        ):
            layout = layouts.dense
        elif not self.operator.takes_strides:
            layout = layouts.offset
        elif not written and (strides := layouts.expanded(bits)):
            return "expanded", strides, 0
        else:
            layout = self.random.choice(layouts.VARIED)
        return layout.__name__, *layout(shape, self.random)

    def add(self, parameter, source):
        if source.on_host:
            return Constant(bits_of(source.tensor), source.dtype)
        bits = None if parameter.is_output else bits_of(source.tensor)
        layout, strides, offset = self.choose_layout(source, bits, parameter.is_written)
        shape, start = tuple(source.tensor.shape), self.size + GUARD
        view = device.View(pool("tensors"), source.dtype, shape, strides, offset, start, source.format)
        self.size = start + (byte_count(view.dtype, view.span) // GUARD + 2) * GUARD
        self.operands.append(Operand(parameter.name, view, self.size, bits, parameter.is_written, layout))
        return view

    def place(self, parameter, value):
        """Gives the tensors in `value` their storage, and returns it with Views in their place."""
        return map_tensors(functools.partial(self.add, parameter), value)

    def alias_an_input(self):
        """Moves one output onto the very elements of an input, if some pair is alike."""
        inputs = [o for o in self.operands if not o.written and o.layout != "expanded"]
        pairs = [
            (output, source)
            for output in self.operands
            if output.bits is None
            for source in inputs
            if (source.view.dtype, source.view.shape) == (output.view.dtype, output.view.shape)
        ]
        if pairs:
            output, source = self.random.choice(pairs)
            output.layout = f"aliases {source.name}"
            for field in ("start", "strides", "offset"):
                setattr(output.view, field, getattr(source.view, field))

    def arrange(self, values, attributes):
        """Takes (parameter, value) pairs in the order of the call."""
        for parameter, value in values:
            placed = self.place(parameter, value)
            if not (self.operator.by_name and parameter.is_output):
                self.arguments.append(placed)
            if self.operator.by_name and parameter.is_written:
                self.outputs.append(placed)
        self.attributes = attributes
        if self.alias:
            self.alias_an_input()
        self.image = np.empty(self.size, np.uint8)
        begin = 0
        for operand in self.operands:
            self.image[begin : operand.end].view(np.uint16)[:] = (
                OUTPUT_POISON if operand.written else INPUT_POISON
            )
            if operand.bits is not None:
                put_bits(self.image, operand.view, operand.bits)
            begin = operand.end
        return self

    def new_call(self, dynamic=False):
        if self.operator.by_name:
            return ByNameCall(self.operator.name, self.arguments, self.outputs, self.attributes, dynamic)
        return (AtbCall if self.operator.is_atb else AclnnCall)(self.operator.name, self.arguments)

    def prepare(self, dynamic=False):
        """Runs phase one on poison, and only then fills the inputs."""
        self.call = self.new_call(dynamic)
        pool("tensors").fill(WORKSPACE_POISON, max(self.size, 1))
        self.workspace_size = self.call.prepare()
        pool("tensors").write(self.image)
        if self.workspace_size:
            pool("workspace").fill(WORKSPACE_POISON, self.workspace_size + 2 * GUARD)

    def launch(self, shortfall=0):
        workspace = pool("workspace").address + GUARD if self.workspace_size else None
        self.call.launch(workspace, self.workspace_size - shortfall)

    def launch_as_torch_npu(self):
        """Phase two runs on another thread, and the descriptors are gone before the work starts."""
        with device.stream_held():
            other_thread().submit(self.launch).result(LAUNCH_SECONDS)
            self.call.release()

    def run(self, held=False, dynamic=False):
        """Returns each written tensor, after checking that no other byte changed."""
        views = [operand.view for operand in self.operands if operand.written]
        results = views
        try:
            self.prepare(dynamic)
            if held and not dynamic:
                self.launch_as_torch_npu()
            else:
                self.launch()
            device.synchronize()
            if dynamic:
                results = [self.shrunk(view) for view in views]
        finally:
            self.call.release()
        after = pool("tensors").read(0, self.size)
        self.assert_untouched(after, views)
        return [from_bits(get_bits(after, view), view.dtype) for view in results]

    def shrunk(self, view):
        result = dataclasses.replace(view, shape=self.call.shape_of(view), strides=None)
        assert result.numel <= view.numel, f"shape {result.shape} does not fit in {view.shape}"
        return result

    def assert_untouched(self, after, but=()):
        allowed = self.image.copy()
        for view in but:
            put_bits(allowed, view, get_bits(after, view))
        if not np.array_equal(allowed, after):
            byte = int(np.flatnonzero(allowed != after)[0])
            owner = next(operand for operand in self.operands if byte < operand.end)
            raise AssertionError(
                f"stray write at byte {byte - owner.view.start} of the storage of {owner.name}"
            )
        if self.workspace_size:
            for start in (0, GUARD + self.workspace_size):
                guard = pool("workspace").read(start, GUARD)
                assert (guard == WORKSPACE_POISON).all(), "stray write beside the workspace"
