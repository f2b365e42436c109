"""Device memory, views of it, and the harness's stream."""

import contextlib
import ctypes
import functools
import math
from ctypes import byref, c_void_p
from dataclasses import dataclass

import numpy as np

from harness.library import acl

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
ND = 2
FORMAT_BY_RANK = {3: 47, 4: 0, 5: 30}  # the labels that torch_npu gives: NCL, NCHW and NCDHW


@functools.cache
def stream():
    acl.aclInit(None)  # refused, harmlessly, where torch_npu has already started the runtime
    acl.aclrtSetDevice(0)
    handle = c_void_p()
    acl.aclrtCreateStream(byref(handle))
    return handle


awaited = []  # functions that wait for what other ranks do alongside the stream


def synchronize():
    try:
        acl.aclrtSynchronizeStream(stream())
    finally:
        while awaited:
            awaited.pop()()


@functools.cache
def semaphore():
    libc, memory = ctypes.CDLL(None), (ctypes.c_int64 * 8)()
    libc.sem_init(memory, 0, 0)
    return libc, memory


@contextlib.contextmanager
def stream_held():
    """Nothing that is queued inside the block starts before the block ends."""
    libc, memory = semaphore()
    acl.aclrtLaunchHostFunc(stream(), ctypes.cast(libc.sem_wait, c_void_p), memory)
    try:
        yield
    finally:
        libc.sem_post(memory)


class Buffer:
    """One device allocation, freed with the object."""

    address = None

    def __init__(self, size):
        stream()
        pointer = c_void_p()
        acl.aclrtMalloc(byref(pointer), max(size, 1), 0)
        self.address, self.size = pointer.value, size
        self.free = acl.aclrtFree  # the module's globals may be gone when the object goes

    def __del__(self):
        if self.address:
            self.free(self.address)

    def write(self, data, start=0):
        """Copies in a contiguous NumPy array."""
        if data.nbytes:
            room = self.size - start
            acl.aclrtMemcpy(self.address + start, room, data.ctypes.data, data.nbytes, HOST_TO_DEVICE)

    def read(self, start=0, size=None):
        data = np.empty(self.size - start if size is None else size, np.uint8)
        if data.size:
            acl.aclrtMemcpy(data.ctypes.data, data.size, self.address + start, data.size, DEVICE_TO_HOST)
        return data

    def fill(self, byte, size):
        acl.aclrtMemset(self.address, self.size, byte, size)


def dense_strides(shape):
    strides, step = [], 1
    for length in reversed(shape):
        strides.append(step)
        step *= max(length, 1)
    return tuple(reversed(strides))


@dataclass
class View:
    """What a tensor descriptor holds. The storage begins `start` bytes into the buffer."""

    buffer: Buffer
    dtype: object
    shape: tuple
    strides: tuple | None = None  # in elements, like the offset; dense by default
    offset: int = 0
    start: int = 0
    format: int | None = None
    storage_shape: tuple | None = None
    plain_format: int | None = None  # what the axes mean, if `format` is a private one

    def __post_init__(self):
        if self.strides is None:
            self.strides = dense_strides(self.shape)
        if self.format is None:
            self.format = FORMAT_BY_RANK.get(len(self.shape), ND)

    @property
    def numel(self):
        return math.prod(self.shape)

    @property
    def span(self):
        """How many elements of storage the view reaches."""
        reach = sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True) if step > 0)
        return self.offset + (reach + 1 if self.numel else 0)
