"""What would be a hang or a crash is a message."""

import ctypes
import os
import re
import signal
import threading
from ctypes import byref, c_int
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from harness.hccl import (
    BAD_PARAMETER,
    DTYPES,
    FP32,
    MAX,
    NOT_SUPPORTED,
    NULL_POINTER,
    REMOTE,
    ROOT_INFO_BYTES,
    SUM,
    TIMED_OUT,
    VARIABLES,
    at_once,
    hccl,
    in_shared_process,
    isolated,
    join,
    ranks_here,
    root_info,
)
from harness.library import AclError, acl
from harness.processes import Worker

INT32 = DTYPES.index(np.int32)
FP8 = 15


def failure_of(function, *arguments):
    with pytest.raises(AclError) as caught:
        function(*arguments)
    return caught.value


def async_error(rank):
    status = c_int(-1)
    hccl("GetCommAsyncError", rank.comm, byref(status))
    return status.value


def disagreements(m):
    """The calls of ranks 0 and 1, and how the message spells them."""
    usual, spelled = ("AllReduce", m, m, 4, FP32, SUM), "HcclAllReduce(count 4, DT_FLOAT, sum)"
    return [
        (usual, spelled, ("AllReduce", m, m, 5, FP32, SUM), "HcclAllReduce(count 5, DT_FLOAT, sum)"),
        (usual, spelled, ("AllReduce", m, m, 4, INT32, SUM), "HcclAllReduce(count 4, DT_INT32, sum)"),
        (usual, spelled, ("AllReduce", m, m, 4, FP32, MAX), "HcclAllReduce(count 4, DT_FLOAT, max)"),
        (usual, spelled, ("AllGather", m, m, 4, FP32), "HcclAllGather(count 4, DT_FLOAT)"),
        (usual, spelled, ("Recv", m, 4, FP32, 0), "HcclRecv(count 4 from rank 0, DT_FLOAT)"),
        (
            *(("Broadcast", m, 4, FP32, 0), "HcclBroadcast(count 4, DT_FLOAT, root 0)"),
            *(("Broadcast", m, 4, FP32, 1), "HcclBroadcast(count 4, DT_FLOAT, root 1)"),
        ),
        (
            *(("Send", m, 4, FP32, 1), "HcclSend(count 4 to rank 1, DT_FLOAT)"),
            *(("Send", m, 4, FP32, 0), "HcclSend(count 4 to rank 0, DT_FLOAT)"),
        ),
        (
            *(("Send", m, 8, FP32, 1), "HcclSend(count 8 to rank 1, DT_FLOAT)"),
            *(("Recv", m, 4, FP32, 0), "HcclRecv(count 4 from rank 0, DT_FLOAT)"),
        ),
        (
            ("AllGatherV", m, 1, m, [1, 2], [0, 4], FP32),
            "HcclAllGatherV(1 to rank 1 and 2 from it, DT_FLOAT)",
            ("AllGatherV", m, 3, m, [1, 3], [0, 4], FP32),
            "HcclAllGatherV(3 to rank 0 and 1 from it, DT_FLOAT)",
        ),
    ]


@in_shared_process
def test_a_disagreement_names_both_ranks_and_both_calls():
    values = np.arange(8, dtype=np.float32)
    memory = ranks_here(1)[0].memory(values)
    for first, first_spelled, second, second_spelled in disagreements(memory):
        ranks = ranks_here(2)
        assert async_error(ranks[0]) == 0
        ranks[0].call(*first)
        ranks[1].call(*second)
        message = f"rank 0 called {first_spelled}, but rank 1 called {second_spelled}"
        for rank in ranks:
            assert message in failure_of(rank.wait).message
        for rank in ranks:
            assert async_error(rank) == BAD_PARAMETER
            assert message in acl.aclGetRecentErrMsg().decode()
            assert message in failure_of(rank.sum, 1).message
            rank.destroy()
        assert (memory.read() == values).all()


@in_shared_process
def test_a_third_rank_learns_of_a_disagreement_between_two():
    ranks = ranks_here(3)
    data = [rank.memory(np.zeros(9, np.float32)) for rank in ranks]
    for rank, memory, counts in zip(ranks, data, [[1, 2, 1], [1, 1, 1], [1, 1, 1]]):
        rank.call("AllGatherV", memory, 1, memory, counts, [0, 3, 6], FP32)
    for rank in ranks:
        assert re.search("rank 0 called .* but rank 1 called", failure_of(rank.wait).message)


@isolated(HCCL_EXEC_TIMEOUT=" 1\r")
def test_ranks_that_never_call_are_named():
    ranks = ranks_here(3)
    message = (
        "Rank 1 waited 1 s (HCCL_EXEC_TIMEOUT) for ranks 0, 2 to join HcclAllReduce(count 1, DT_FLOAT, sum)"
    )
    failure = failure_of(ranks[1].sum, 1)
    assert message in failure.message
    assert "EI0002" in failure.message
    assert async_error(ranks[1]) == TIMED_OUT
    assert message in failure_of(ranks[0].sum, 1).message


@isolated(HCCL_CONNECT_TIMEOUT=1)
def test_ranks_that_never_join_are_named():
    failure = failure_of(join, root_info(), 3, 1)
    assert failure.status == TIMED_OUT
    assert "ranks 0, 2 did not join within 1 s (HCCL_CONNECT_TIMEOUT)" in failure.message


@in_shared_process
def test_ranks_that_disagree_on_who_they_are():
    for places, message in [
        ([(3, 0), (2, 1)], "expects . ranks, but"),
        ([(3, 1), (3, 1)], "claim to be rank 1"),
    ]:
        info = root_info()
        for failure in at_once(*(partial(join, info, *place) for place in places)):
            assert re.search(message, failure.message)


@in_shared_process
def test_a_rank_that_has_left_fails_only_the_calls_that_need_it():
    ranks = ranks_here(3)
    ranks[2].destroy()
    data = [rank.memory(np.float32([rank.index])) for rank in ranks]
    ranks[1].call("Send", data[1], 1, FP32, 0)
    ranks[0].call("Recv", data[0], 1, FP32, 1)
    ranks[0].wait()
    assert data[0].read() == [1]
    assert "Rank 2 has died or destroyed its communicator" in failure_of(ranks[0].sum, 1).message
    assert async_error(ranks[0]) == REMOTE


@in_shared_process
def test_bad_arguments_are_refused_and_change_nothing():
    ranks = ranks_here(2)
    rank, m = ranks[0], ranks[0].memory(np.zeros(4, np.float32))
    host = (ctypes.c_float * 4)()
    for status, message, *call in [
        (NULL_POINTER, "recvBuf is null", "AllReduce", m, None, 4, FP32, SUM),
        (NULL_POINTER, "counts is null", "AllGatherV", m, 1, m, None, [0, 1], FP32),
        (BAD_PARAMETER, "sendBuf", "AllReduce", host, m, 4, FP32, SUM),
        (BAD_PARAMETER, "recvBuf", "AllGather", m, m, 3, FP32),
        (BAD_PARAMETER, "address space", "AllGather", m, m, 2**63, FP32),
        (BAD_PARAMETER, "address space", "AllGatherV", m, 1, m, [1, 1], [0, 2**62], FP32),
        (BAD_PARAMETER, "two ranks' data at element 1", "AllGatherV", m, 2, m, [2, 2], [0, 1], FP32),
        (BAD_PARAMETER, "sends itself 1 elements, but expects 2", "AlltoAll", m, 1, FP32, m, 2, FP32),
        (BAD_PARAMETER, "must be the same", "AlltoAll", m, 1, FP32, m, 1, INT32),
        (BAD_PARAMETER, "no HcclDataType", "Broadcast", m, 4, 77, 0),
        (BAD_PARAMETER, "no HcclReduceOp", "AllReduce", m, m, 4, FP32, 4),
        (NOT_SUPPORTED, "A reduction of DT_FLOAT8_E4M3FN", "AllReduce", m, m, 4, FP8, SUM),
        (BAD_PARAMETER, "root is 2", "Broadcast", m, 4, FP32, 2),
        (BAD_PARAMETER, "destRank is 2", "Send", m, 4, FP32, 2),
        (BAD_PARAMETER, "to itself needs a receive", "Send", m, 4, FP32, 0),
    ]:
        failure = failure_of(rank.call, *call)
        assert (failure.status, message in failure.message) == (status, True), failure
    assert "is on device 1" in failure_of(hccl, "Send", m, 4, FP32, 1, rank.comm, ranks[1].stream).message
    assert "no HcclGroupStart" in failure_of(hccl, "GroupEnd").message
    assert "not from HcclGetRootInfo" in failure_of(join, bytes(ROOT_INFO_BYTES), 2, 0).message
    assert "must be below nRanks" in failure_of(join, root_info(), 2, 2).message
    assert at_once(*(partial(rank.sum, 2) for rank in ranks)) == [4, 4]
    rank.destroy()
    assert "not a live communicator" in failure_of(rank.sum, 1).message


def reduce_until_failure(info, index, victim, count):
    rank = join(info, 3, index)
    memory = rank.memory(np.zeros(count, np.float32))
    assert rank.sum(1) == 3
    if index == victim:
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGKILL]).start()
    try:
        while True:
            rank.call("AllReduce", memory, memory, count, FP32, SUM)
            rank.wait()
    except AclError as failure:
        rank.destroy()
        return failure.message


def shared_files(workers):
    """Those of UCX that still have a name."""
    maps = [Path(f"/proc/{worker.process.pid}/maps").read_text() for worker in workers if worker.alive]
    files = re.findall(r"/dev/shm/ucx.*", "".join(maps))
    assert files
    return [name for name in files if not name.endswith("(deleted)")]


@pytest.mark.parametrize(("victim", "count"), [pytest.param(0, 1, marks=pytest.mark.slow), (2, 2_000_000)])
def test_a_killed_rank_fails_the_others_and_leaves_no_file(victim, count):
    workers = [Worker(**VARIABLES) for _ in range(3)]
    try:
        info = workers[0].call("harness.hccl:root_info")
        call = ("harness.processes:call_in_file", __file__, "reduce_until_failure")
        outcomes = at_once(*(partial(w.call, *call, (info, i, victim, count)) for i, w in enumerate(workers)))
        assert "died with status -9" in str(outcomes.pop(victim))
        for message in outcomes:
            assert f"Rank {victim} has died" in message
        assert shared_files(workers) == []
    finally:
        for worker in workers:
            worker.close()
