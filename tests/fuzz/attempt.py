"""Makes one mutated call, and judges how it ended."""

import contextlib
import ctypes
import enum
import functools
import math
import re
import struct

from fuzz.arena import GUARD, Arena, bits_in, foreign_addresses, poisoners
from fuzz.calls import DESTROYED, FOREIGN, Scalar, Tensor, as_list
from harness import atb, device
from harness.aclnn import AclnnCall, create_scalar, created
from harness.by_name import HOST_LIST, HOST_SCALAR, ByNameCall
from harness.catalog import TENSOR_KINDS, operators
from harness.library import INTERNAL, OUT_OF_MEMORY, AclError, acl, type_code

# A call that asks for more is planned and not run: broadcasting lets a few bytes stand for hours of work.
MOST_ELEMENTS = 1 << 18
MOST_WORKSPACE = 32 << 20
WORKSPACE_BYTE = 0x7B
WRONG_SHAPE = re.compile(r"Tensor (\w+)\S* has shape \[(.*?)\], but must have shape \[(.*?)\]")


class Ending(enum.IntEnum):
    REFUSED = 0
    PLANNED = 1
    FAULTED = 2
    RAN = 3


class Misbehavior(Exception):
    pass


@functools.cache
def workspace_buffer():
    return device.Buffer(MOST_WORKSPACE + GUARD)


@functools.cache
def stranger():
    return acl.aclopCreateAttr()


def packed(numbers):
    """As int64. Dense strides of an absurd shape may not fit, and do not matter."""
    try:
        return struct.pack(f"{len(numbers)}q", *numbers)
    except struct.error:
        return bytes(8 * len(numbers))


class MutatedAclnnCall(AclnnCall):
    def __init__(self, call, arena):
        super().__init__(call.name, [argument.value for argument in call.arguments])
        self.call, self.arena = call, arena

    def scalar(self, number):
        if type(number) is Scalar:
            return created(acl.aclCreateScalar(number.data, type_code(number.dtype)))
        return create_scalar(number)

    def tensor(self, tensor):
        placed, storage = self.arena.placed[id(tensor)], tensor.storage or (1,)
        shape, strides = packed(tensor.shape), packed(placed.strides)
        view = shape, len(tensor.shape), type_code(tensor.dtype), strides, placed.offset, placed.format
        return acl.aclCreateTensor(*view, packed(storage), len(storage), placed.address)

    def convert(self, kind, value):
        if type(value) is Tensor:
            return self.own("Tensor", self.tensor(value))
        if value is None:
            return super().convert(kind, -1 if kind == "Type" else None)
        if kind == "Number":
            return self.own("Scalar", self.scalar(value))
        if kind == "Numbers":
            return self.own_array("ScalarList", ctypes.c_void_p, list(map(self.scalar, value)))
        if kind in ("Ins", "Outs", "InOuts"):
            return self.own_array(
                "TensorList", ctypes.c_void_p, [each and self.tensor(each) for each in value]
            )
        return super().convert(kind, value)

    def converted(self):
        values = super().converted()
        for at, argument in enumerate(self.call.arguments):
            if argument.handle == FOREIGN:
                values[at] = stranger()
            elif argument.handle == DESTROYED and values[at]:
                destroy, handle = self.owned.pop([each for _, each in self.owned].index(values[at]))
                destroy(handle)
        return values


class MutatedAtbCall(MutatedAclnnCall, atb.AtbCall):
    def host_copy(self, tensor):
        """The bounds of pageable memory cannot be checked, so the shape must be true."""
        if not 0 <= math.prod(tensor.shape) <= MOST_ELEMENTS:
            tensor.shape = (1,)
        size, data = 4 * math.prod(tensor.shape), tensor.data or b"\0"
        self.host_memory.append(
            ctypes.create_string_buffer((data * (size // len(data) + 1))[:size], size + 1)
        )
        return ctypes.addressof(self.host_memory[-1])

    def converted(self):
        self.host_memory = []
        return super().converted() if not self.takes_pack else AclnnCall.converted(self)

    def convert(self, kind, value):
        if self.takes_pack and kind in TENSOR_KINDS:
            return value
        return super().convert(kind, value)

    def tensor(self, tensor):
        # These functions take any address outside device memory for the host's.
        if not tensor.on_host and tensor.place is None:
            return super().tensor(tensor)
        address, shape = self.host_copy(tensor), packed(tensor.shape)
        view = shape, len(tensor.shape), type_code(tensor.dtype), None, 0, device.ND
        return acl.aclCreateTensor(*view, None, 0, address)

    def pack_tensor(self, tensor):
        placed = self.arena.placed[id(tensor)]
        address = {"host_data": self.host_copy(tensor)} if tensor.on_host else {"device_data": placed.address}
        return atb.Tensor.of(tensor.dtype, tensor.shape, placed.format, **address)


class MutatedByNameCall(ByNameCall):
    def __init__(self, call, arena):
        tensors = [each for each in call.arguments if not each.is_attribute]
        inputs, outputs = ([each for each in tensors if each.kind == kind] for kind in ("In", "Out"))
        attributes = {
            each.name: type_code(each.value) if each.kind == "Type" else each.value
            for each in call.arguments
            if each.is_attribute and each.value is not None
        }
        super().__init__(call.name, inputs, outputs, attributes, dynamic=True)
        self.arena = arena

    def describe(self, argument):
        tensor = argument.value
        if argument.handle or tensor is None:
            descriptor, buffer = super().describe(None)
            return (buffer, descriptor) if argument.handle else (descriptor, buffer)
        placed = self.arena.placed[id(tensor)]
        if tensor.on_host:  # the bounds of pageable memory cannot be checked, so its size must be true
            size = min(max(math.prod(tensor.shape), 0) * bits_in(tensor.dtype) // 8 + 1, 1 << 12)
            data = tensor.data or b"\0"
            self.constants.append(ctypes.create_string_buffer((data * (size // len(data) + 1))[:size], size))
            address = None if tensor.place == "null" else self.constants[-1]
        else:
            address, size = placed.address, 2**63
        plain = device.ND if tensor.storage else placed.format
        descriptor, buffer = self.pair(type_code(tensor.dtype), tensor.shape, plain, address, size)
        if tensor.on_host:
            acl.aclSetTensorPlaceMent(descriptor, HOST_LIST if tensor.shape else HOST_SCALAR)
        if tensor.storage:
            acl.aclSetTensorFormat(descriptor, placed.format)
            acl.aclSetTensorShape(descriptor, len(tensor.storage), packed(tensor.storage))
        return descriptor, buffer


class Attempt:
    def __init__(self, call):
        self.call = call
        self.operator = operators()[call.name]
        self.by_name = self.operator.by_name
        tensors = call.tensors()
        for tensor in tensors if self.operator.is_atb else ():
            tensor.storage = None  # ATB is never told it
        self.is_too_long = any(math.prod(each.shape) > MOST_ELEMENTS for each in tensors)
        self.arena = Arena(
            tensors, dense=not self.operator.takes_strides, grows=call.name == "aclnnTransMatmulWeight"
        )
        self.ending, self.error = Ending.REFUSED, None
        self.workspace_size = 0

    def launch(self, pending, size):
        """The workspace ends at a guard, unless it is a strange one."""
        buffer, how = workspace_buffer(), self.call.workspace
        if how == "an overlapping" and 0 < size <= self.arena.buffer.size - GUARD:
            return pending.launch(self.arena.lend(size), size)
        if size:
            buffer.fill(WORKSPACE_BYTE, size + GUARD)
            poisoners()[0](buffer.address + size, GUARD)
            self.workspace_size = size
        strange = {"a null": None, "an odd": buffer.address + 1, "a freed": foreign_addresses()["freed"]}
        return pending.launch(strange.get(how, buffer.address), size - (how == "a short" and size > 0))

    def make_call(self):
        kinds = {"aclnn": MutatedAclnnCall, "by_name": MutatedByNameCall}
        pending = kinds.get(self.operator.interface, MutatedAtbCall)(self.call, self.arena)
        try:
            size = pending.prepare()
            if not self.by_name and (self.is_too_long or size > MOST_WORKSPACE):
                self.ending = Ending.PLANNED
                return
            self.launch(pending, size)
            self.ending = Ending.FAULTED
            device.synchronize()
            self.ending = Ending.RAN
        finally:
            pending.release()
            if self.operator.is_atb and self.ending == Ending.REFUSED:
                with contextlib.suppress(AclError):  # a failed Execute also leaves a fault on the stream
                    device.synchronize()

    def check_error(self):
        error = self.error
        if not error.message or error.status == INTERNAL:
            raise Misbehavior(str(error))
        # A workspace that is too large is refused before it is touched, which costs nothing.
        if error.status == OUT_OF_MEMORY and " map " not in error.message:
            raise Misbehavior(f"runaway memory: {error}")

    def check_workspace(self):
        buffer = workspace_buffer()
        poisoners()[1](buffer.address + self.workspace_size, GUARD)
        if buffer.read(self.workspace_size, GUARD).tobytes().strip(bytes([WORKSPACE_BYTE])):
            raise Misbehavior("a stray write after the workspace")

    def run(self):
        self.arena.poison_gaps()
        try:
            self.make_call()
        except AclError as error:
            self.error = error
        self.arena.unpoison()
        if self.workspace_size:
            self.check_workspace()
        if self.error:
            self.check_error()
        # A by-name call that waits for its result's shape reports its own fault.
        if stray := self.arena.stray_write(self.ending >= Ending.FAULTED or self.waited_and_faulted()):
            raise Misbehavior(stray)
        return self.ending

    def waited_and_faulted(self):
        return self.by_name and self.error and self.error.message.count(f"{self.call.name}: ") > 1

    def repair(self):
        """Gives a tensor the shape that the refusal asks for, which takes the next attempt deeper."""
        if not (match := self.error and WRONG_SHAPE.search(self.error.message)):
            return False
        has, wants = (tuple(map(int, re.findall(r"-?\d+", text))) for text in match.groups()[1:])
        named = [
            leaf for each in self.call.arguments if each.name == match[1] for leaf in as_list(each.value)
        ]
        for tensor in reversed(named or self.call.tensors()):
            if type(tensor) is Tensor and tensor.shape == has:
                tensor.shape, tensor.strides, tensor.storage = wants, None, None
                return True
        return False
