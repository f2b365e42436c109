"""What the table cannot show of the operators that hold a collective: waiting, order, and ranks at fault."""

import ctypes
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from harness.aclnn import AclnnCall
from harness.catalog import operators
from harness.device import Buffer
from harness.hccl import FP32, SUM, hccl, in_shared_process, new_stream, ranks_here, wait
from harness.library import AclError, acl, load
from harness.quantized import UNSET
from harness.tensors import download, upload

WIDTH = 32


def halves(*shape, value=0):
    return torch.full(shape, value, dtype=torch.float16)


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


def start(rank, operator, stream=None, **given):
    """Queues one rank's call. Gives its tensors on the device, which must outlive it."""
    acl.aclrtSetDevice(rank.index)
    name = ctypes.create_string_buffer(128)
    hccl("GetCommName", rank.comm, name)
    values = dict.fromkeys(("group", "groupEp"), name.value.decode()) | {"epRankId": rank.index}
    values |= {key: upload(value) if torch.is_tensor(value) else value for key, value in given.items()}
    parameters = operators()[operator].parameters
    call = AclnnCall(operator, [values.get(each.name, UNSET.get(each.kind)) for each in parameters])
    try:
        workspace = Buffer(call.prepare())
        call.launch(workspace.address, workspace.size, stream or rank.stream)
    finally:
        call.release()
    return SimpleNamespace(**values, workspace=workspace)


def all_reduce(rank, rows=1, stream=None, **changes):
    """Adds 2 for each rank."""
    usual = {"x1": halves(rows, 2, value=1), "x2": halves(2, 2, value=1), "output": halves(rows, 2)}
    return start(rank, "aclnnMatmulAllReduce", stream, reduceOp="sum", **usual | changes)


TWO_EXPERTS = {"epWorldSize": 2, "moeExpertNum": 2, "commAlg": ""}


def dispatch(rank, experts=(0, 1), **changes):
    room = 2 * len(experts)
    usual = {"x": halves(len(experts), WIDTH), "expertIds": ints(experts)[:, None]}
    usual |= {"expandX": halves(room, WIDTH), "assistInfoForCombine": ints([0] * room)}
    usual |= {"expertTokenNums": torch.tensor([0]), "epRecvCounts": ints([0, 0])}
    return start(rank, "aclnnMoeDistributeDispatchV2", **TWO_EXPERTS | usual | changes)


def combine(rank, experts=(0, 1), ends=(1, 2), turns=(0, 0)):
    given = {"expandX": halves(4, WIDTH), "expertIds": ints(experts)[:, None], "xOut": halves(2, WIDTH)}
    given |= {"assistInfoForCombine": ints(turns), "epSendCounts": ints(ends)}
    return start(rank, "aclnnMoeDistributeCombineV2", expertScales=torch.ones(2, 1), **TWO_EXPERTS | given)


def expect_failures(calls, *messages):
    """Each rank makes its call, and must then hear of the failure."""
    ranks = ranks_here(2)
    _alive = [call(rank) for call, rank in zip(calls, ranks)]
    for rank, message in zip(ranks, messages):
        with pytest.raises(AclError, match=message):
            rank.wait()
    for rank in ranks:
        rank.destroy()


@in_shared_process
def test_bad_data_on_one_rank_fails_all_and_names_it():
    for usual, mutated, cause in [
        (dispatch, lambda rank: dispatch(rank, experts=[0, 2]), "expertIds"),
        (lambda rank: dispatch(rank, experts=[1] * 3), lambda rank: dispatch(rank, experts=[1]), "are left"),
        (combine, lambda rank: combine(rank, experts=[-1, 0]), "expertIds"),
        (combine, lambda rank: combine(rank, ends=[2, 1]), "must not fall"),
        (combine, lambda rank: combine(rank, ends=[1, 2**31 - 1]), "are left"),
        (combine, lambda rank: combine(rank, turns=[0, 1]), "as dispatch gave it"),
    ]:
        expect_failures([usual, mutated], f"Rank 1 failed in aclnnMoeDistribute.*{cause}", cause)


@in_shared_process
def test_ranks_that_differ_disagree():
    def plain(rank):
        memory = rank.memory(np.zeros(2, np.float32))
        rank.call("AllReduce", memory, memory, 2, FP32, SUM)
        return memory

    def weighted(rank):
        return dispatch(rank, expertScales=torch.ones(2, 1), expandScales=torch.zeros(4))

    for first, second, message in [
        (all_reduce, lambda rank: all_reduce(rank, rows=2), r"MatmulAllReduce\(1 .*MatmulAllReduce\(2"),
        (all_reduce, plain, "MatmulAllReduce.*HcclAllReduce"),
        (dispatch, combine, "MoeDistributeDispatch.*MoeDistributeCombine"),
        (dispatch, weighted, "DT_FLOAT16.*DT_FLOAT"),
        (combine, lambda rank: combine(rank, ends=[2, 3]), "32 from it.*64 to rank 0"),
    ]:
        expect_failures([first, second], *[f"The ranks disagree: .*{message}"] * 2)


@in_shared_process
def test_a_refused_rank_may_try_again_or_leave():
    ranks = ranks_here(2)
    first = all_reduce(ranks[0])
    with pytest.raises(AclError, match="x2"):
        all_reduce(ranks[1], x2=halves(3, 2))
    with pytest.raises(AclError, match="communicator was made on device 1"):
        all_reduce(ranks[1], stream=ranks[0].stream)
    _second = all_reduce(ranks[1])
    wait(ranks)
    assert download(first.output).tolist() == [[4, 4]]
    _unanswered = all_reduce(ranks[0])
    ranks[1].destroy()
    with pytest.raises(AclError, match=r"Rank 1 has died .* needs it for MatmulAllReduce"):
        ranks[0].wait()


@in_shared_process
def test_calls_on_different_streams_keep_their_order():
    ranks = ranks_here(2)
    streams = [new_stream(rank.index) for rank in ranks]
    calls = [
        all_reduce(rank, rows, [rank.stream, streams[rank.index]][rows % 2])
        for rank in ranks
        for rows in range(1, 7)
    ]
    wait(ranks)
    assert all((download(call.output) == 4).all() for call in calls)


@in_shared_process
def test_a_barrier_holds_the_stream_and_not_the_caller():
    ranks, status = ranks_here(2), ctypes.c_int()
    _first = start(ranks[0], "aclnnDistributeBarrier", xRef=halves(1), worldSize=2)
    time.sleep(0.05)
    assert load("ascendcl").aclrtStreamQuery(ranks[0].stream, ctypes.byref(status)) == 0
    assert status.value == 1  # not ready
    _second = start(ranks[1], "aclnnDistributeBarrier", xRef=halves(1), worldSize=2)
    wait(ranks)


@in_shared_process
def test_a_captured_operator_meets_the_others_at_each_replay():
    ranks, runtime, graph = ranks_here(2), load("ascendcl"), ctypes.c_void_p()
    relaxed = 2
    assert runtime.aclmdlRICaptureBegin(ranks[0].stream, relaxed) == 0
    captured = all_reduce(ranks[0])
    assert runtime.aclmdlRICaptureEnd(ranks[0].stream, ctypes.byref(graph)) == 0
    for value in (2, 3):
        assert runtime.aclmdlRIExecuteAsync(graph, ranks[0].stream) == 0
        _eager = all_reduce(ranks[1], x1=halves(1, 2, value=value))
        wait(ranks)
        assert (download(captured.output) == 2 + 2 * value).all()
    ranks[0].destroy()
    assert runtime.aclmdlRIExecuteAsync(graph, ranks[0].stream) == 0
    with pytest.raises(AclError, match="communicator has been destroyed"):
        ranks[0].wait()
