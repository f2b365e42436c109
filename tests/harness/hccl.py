"""Ranks that call HCCL through its C interface, several to a process or one each."""

import ctypes
import functools
import inspect
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_uint32, c_uint64, c_void_p

import ml_dtypes
import numpy as np

from harness.device import DEVICE_TO_HOST, Buffer
from harness.library import acl, array, last_error, load
from harness.processes import Worker, run_fresh

BAD_PARAMETER, NULL_POINTER, NOT_SUPPORTED, TIMED_OUT, REMOTE = 1, 2, 5, 9, 21
SUM, PROD, MAX, MIN = range(4)
ROOT_INFO_BYTES = 4108

# In the order of HcclDataType.
DTYPES = [
    *map(np.dtype, ["i1", "i2", "i4", "f2", "f4", "i8", "u8", "u1", "u2", "u4", "f8", ml_dtypes.bfloat16])
]
FP32 = DTYPES.index(np.float32)

# No test can hang for longer than these, and none uses the network unless it says so.
VARIABLES = {
    "FOOTHILL_DEVICES": 8,
    "HCCL_CONNECT_TIMEOUT": 120,
    "HCCL_EXEC_TIMEOUT": 120,
    "HCCL_IF_IP": "",
    "HCCL_SOCKET_IFNAME": "",
}


def isolated(**variables):
    """Runs the test in a process of its own."""

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            run_fresh(test, *arguments.values(), **VARIABLES | variables)

        return test if test.__module__ == "fresh" else run

    return decorate


live_ranks = set()
shared_workers = []


def in_shared_process(test):
    """Runs the test in a process that others like it reuse, which saves a second each."""

    def run_and_clean_up(*arguments):
        test(*arguments)
        for rank in list(live_ranks):
            rank.destroy()

    @functools.wraps(test)
    def run(**arguments):
        worker = shared_workers.pop() if shared_workers else Worker(**VARIABLES)
        target = inspect.getfile(test), test.__name__, list(arguments.values())
        worker.call("harness.processes:call_in_file", *target)
        shared_workers.append(worker)  # but not after a failure, which may have left work queued

    return run_and_clean_up if test.__module__ == "fresh" else run


class Memory:
    """Device memory that holds a row."""

    def __init__(self, values):
        self.dtype, self.count = values.dtype, values.size
        self.buffer = Buffer(values.nbytes)
        self.buffer.write(np.ascontiguousarray(values))

    def at(self, element):
        return c_void_p(self.buffer.address + int(element) * self.dtype.itemsize)

    def read(self):
        values = np.empty(self.count, self.dtype)
        if self.count:
            acl.aclrtMemcpy(values.ctypes.data, values.nbytes, self.at(0), values.nbytes, DEVICE_TO_HOST)
        return values


def c_argument(value):
    if isinstance(value, Memory):
        return value.at(0)
    if isinstance(value, np.dtype):
        return c_int(DTYPES.index(value))
    if isinstance(value, list | np.ndarray):
        return array(c_uint64, list(value))
    return c_uint64(value) if isinstance(value, int | np.integer) else value


def hccl(name, *arguments):
    status = load("hccl")[f"Hccl{name}"](*map(c_argument, arguments))
    if status != 0:
        raise last_error(status)


class Item(ctypes.Structure):
    _fields_ = (
        ("receives", c_int),
        ("buffer", c_void_p),
        ("count", c_uint64),
        ("dtype", c_int),
        ("peer", c_uint32),
    )


def new_stream(device):
    acl.aclrtSetDevice(device)
    stream = c_void_p()
    acl.aclrtCreateStream(byref(stream))
    return stream


class Rank:
    def __init__(self, index, comm):
        self.index, self.comm = index, c_void_p(comm)
        self.stream = new_stream(index)
        live_ranks.add(self)

    def memory(self, values):
        acl.aclrtSetDevice(self.index)
        return Memory(np.asarray(values))

    def call(self, name, *arguments):
        hccl(name, *arguments, self.comm, self.stream)

    def wait(self):
        acl.aclrtSynchronizeStream(self.stream)

    def sum(self, value):
        memory = self.memory(np.float32([value]))
        self.call("AllReduce", memory, memory, 1, FP32, SUM)
        self.wait()
        return memory.read()[0]

    def destroy(self):
        hccl("CommDestroy", self.comm)
        live_ranks.remove(self)


def ranks_here(count):
    comms = (c_void_p * count)()
    hccl("CommInitAll", count, array(c_int, range(count)), comms)
    return [Rank(index, comm) for index, comm in enumerate(comms)]


def root_info():
    info = ctypes.create_string_buffer(ROOT_INFO_BYTES)
    hccl("GetRootInfo", info)
    return info.raw


def join(info, count, index):
    acl.aclrtSetDevice(index)
    comm = c_void_p()
    hccl("CommInitRootInfo", count, info, index, byref(comm))
    return Rank(index, comm.value)


class Config(ctypes.Structure):
    _fields_ = (("size", c_uint64), ("unused", ctypes.c_char * 24), ("name", ctypes.c_char * 128))


def join_as(name, info, count, index):
    """Joins on device 0, under a group name of this rank's own. Gives the communicator."""
    acl.aclrtSetDevice(0)
    comm, config = c_void_p(), Config(size=ctypes.sizeof(Config), name=name.encode())
    hccl("CommInitRootInfoConfig", count, info, index, byref(config), byref(comm))
    return comm


def at_once(*functions):
    """Runs each on a thread, and gives its result or its exception."""
    with ThreadPoolExecutor(len(functions)) as pool:
        futures = [pool.submit(function) for function in functions]
    return [future.exception() or future.result() for future in futures]


def wait(ranks):
    for rank in ranks:
        rank.wait()
