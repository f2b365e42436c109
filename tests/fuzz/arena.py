"""Lays a mutated call's tensors out in one allocation, and finds any byte that should not have changed."""

import bisect
import ctypes
import functools
import math
import random
from ctypes import byref, c_size_t, c_void_p

import numpy as np

from harness import device
from harness.library import STATUS, TYPES, bind

STRANGE_PLACES = ["null", "pageable", "pinned", "freed", "wild", "odd", "near the end"]
STRANGE_WORKSPACES = ["a null", "a short", "an odd", "a freed", *["an overlapping"] * 6]

GUARD = 128
SIZES = [1 << 13, 1 << 15, 1 << 17, 1 << 19, 1 << 21, 1 << 23]
MOST_STORAGE, UNFITTING_ROOM = 1 << 19, 1 << 12  # a view that claims more than the first gets the second
PRIVATE_FORMATS = {3, 4, 12, 29, 32, 33, 50, 51, 52, 53, 54}


def bits_in(dtype):
    return TYPES[dtype][1] if dtype in TYPES else 8


def width_of(dtype):
    return max(bits_in(dtype) // 8, 1)


@functools.cache
def allocation(size):
    return device.Buffer(size)


@functools.cache
def background(size):
    return random.Random(0).randbytes(size)


@functools.cache
def foreign_addresses():
    pinned = c_void_p()
    bind("ascendcl", "aclrtMallocHost", STATUS, c_void_p, c_size_t)(byref(pinned), MOST_STORAGE)
    for size in SIZES:
        allocation(size)  # or one of these could take the place of the freed block
    pageable = ctypes.cast(background(MOST_STORAGE), c_void_p).value
    freed = device.Buffer(MOST_STORAGE).address
    return {"null": 0, "pageable": pageable, "pinned": pinned.value, "freed": freed, "wild": 2**64 - 64}


@functools.cache
def poisoners():
    """In mapped memory, ASan sees a stray read only where it is told. Without ASan, these do nothing."""
    names = ("__asan_poison_memory_region", "__asan_unpoison_memory_region")
    prototype, process = ctypes.CFUNCTYPE(None, c_void_p, c_size_t), ctypes.CDLL(None)
    return [prototype((name, process)) if hasattr(process, name) else lambda *_: None for name in names]


class Placed:
    """A tensor as its descriptor gives it. It may touch the bytes `first` to `last` from its address."""

    __slots__ = ("address", "first", "format", "last", "offset", "room", "start", "strides", "tensor")

    def __init__(self, tensor, dense, grows):
        self.tensor, shape = tensor, tensor.shape
        self.strides = device.dense_strides(shape) if dense or tensor.strides is None else tensor.strides
        self.offset = 0 if dense else tensor.offset
        self.format = (
            device.FORMAT_BY_RANK.get(len(shape), device.ND) if tensor.format is None else tensor.format
        )
        self.first, self.last = self.reach(grows)

    def reach(self, grows):
        begin, end = self.offset, self.offset + 1
        for length, stride in zip(self.tensor.shape, self.strides):
            if length <= 0:
                return 0, 0
            if stride < 0:
                begin += (length - 1) * stride
            else:
                end += (length - 1) * stride
        if self.format in PRIVATE_FORMATS or grows:
            stated = () if grows else self.tensor.storage or ()
            begin, end = min(begin, 0), max(end, math.prod(stated) if len(stated) > 1 else 2 * SIZES[-1])
        bits = bits_in(self.tensor.dtype)
        return begin * bits // 8, (end * bits + 7) // 8

    def take_room(self, used):
        """Returns where the next tensor may start."""
        fits = self.first >= -MOST_STORAGE and self.last <= MOST_STORAGE and used < SIZES[-2]
        self.start = used - (self.first // GUARD * GUARD if fits and self.first < 0 else 0)
        self.room = max(self.last, 0) if fits else min(len(self.tensor.data), UNFITTING_ROOM)
        return self.start + (self.room // GUARD + 2) * GUARD


class Arena:
    def __init__(self, tensors, dense, grows):
        """A by-name call has no strides: it is `dense`. Tensors that grow are padded where they lie."""
        order, used = [Placed(tensor, dense, grows) for tensor in tensors], GUARD
        for placed in order:
            used = placed.take_room(used)
        self.placed = {id(placed.tensor): placed for placed in order}
        self.buffer = allocation(SIZES[bisect.bisect_left(SIZES, used)])
        self.before = bytearray(background(self.buffer.size))
        self.ranges = []  # the part of each device tensor that lies in the allocation
        self.lent = slice(0)
        for placed in order:
            self.put(placed, order)
        self.buffer.write(np.frombuffer(self.before, np.uint8))

    def put(self, placed, order):
        tensor, start, size = placed.tensor, placed.start, self.buffer.size
        if data := tensor.data:
            self.before[start : start + placed.room] = (data * (placed.room // len(data) + 1))[: placed.room]
        if tensor.over and tensor.over[0] < len(order):
            start = order[tensor.over[0]].start + tensor.over[1]
        start = {"odd": start + 1, "near the end": size - 16}.get(tensor.place, start)
        placed.address = foreign_addresses().get(tensor.place, self.buffer.address + start)
        start = placed.address - self.buffer.address
        begin, end = max(start + placed.first, 0), min(start + placed.last, size)
        if begin < end and not tensor.on_host:
            self.ranges.append((placed, begin, end))

    def poison_gaps(self):
        poison, unpoison = poisoners()
        poison(self.buffer.address, self.buffer.size)
        for _, begin, end in self.ranges:
            unpoison(self.buffer.address + begin, end - begin)

    def unpoison(self):
        poisoners()[1](self.buffer.address, self.buffer.size)

    def lend(self, size):
        """Room for a workspace, on top of the first tensors."""
        self.lent = slice(GUARD, GUARD + size)
        poisoners()[1](self.buffer.address + GUARD, size)
        return self.buffer.address + GUARD

    def allow_writes(self, after, placed, begin, end):
        """To its elements; or to all that it spans, where those are not whole bytes at fixed steps."""
        tensor = placed.tensor
        is_plain = placed.format not in PRIVATE_FORMATS and bits_in(tensor.dtype) >= 8
        if tensor.strides is None or not is_plain or end - begin != placed.last - placed.first:
            self.before[begin:end] = after[begin:end]
            return
        width = width_of(tensor.dtype)
        axes = [(n, step * width) for n, step in zip(tensor.shape, placed.strides) if n > 1 and step != 0]
        shape, strides = zip(*axes, (width, 1))
        first = placed.address - self.buffer.address + placed.offset * width
        old, new = (np.ndarray(shape, np.uint8, image, first, strides) for image in (self.before, after))
        old[...] = new

    def stray_write(self, launched):
        """The first byte that changed outside the outputs; or anywhere, if nothing was launched."""
        after = self.buffer.read().data
        self.before[self.lent] = after[self.lent]
        for placed, begin, end in self.ranges if launched else ():
            if placed.tensor.written:
                self.allow_writes(after, placed, begin, end)
        if self.before == after:
            return None
        address = self.buffer.address + next(i for i, byte in enumerate(after) if byte != self.before[i])
        nearest = min(self.placed.values(), key=lambda placed: abs(address - placed.address))
        return f"a stray write at byte {address - nearest.address} of {nearest.tensor}"
