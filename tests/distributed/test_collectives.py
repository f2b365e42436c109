"""Results against NumPy, with all ranks in one process."""

import ctypes
import itertools
import time

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness.hccl import (
    DTYPES,
    FP32,
    MAX,
    MIN,
    PROD,
    SUM,
    VARIABLES,
    Item,
    hccl,
    in_shared_process,
    isolated,
    new_stream,
    ranks_here,
    wait,
)
from harness.journal import records
from harness.library import AclError, acl, array, load
from harness.processes import run_fresh

REDUCTIONS = {SUM: np.add, PROD: np.multiply, MAX: np.maximum, MIN: np.minimum}
HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
GROUPS = [1, 2, 3, *(pytest.param(size, marks=pytest.mark.slow) for size in (4, 7))]
# Either side of where UCC and UCX change algorithm and protocol.
COUNTS = [0, 1, 5, 3001, 300_007]
UNTOUCHED = 99

random = np.random.default_rng(0)


def rows(ranks, count, dtype=np.float32):
    """Small whole numbers, so that the order of a reduction cannot matter."""
    return random.integers(-3, 4, (len(ranks), count)).astype(dtype)


def spread(ranks, values):
    return [rank.memory(row) for rank, row in zip(ranks, values)]


def blank(ranks, count, dtype=np.float32):
    return spread(ranks, np.full((len(ranks), count), UNTOUCHED, dtype))


def each(ranks, name, arguments):
    for rank in ranks:
        rank.call(name, *arguments(rank.index))
    wait(ranks)


def expect(memories, wanted):
    for memory, row in zip(memories, wanted):
        assert_array_equal(memory.read().astype(np.float64), row.astype(np.float64))


def scattered(counts):
    """Offsets that put the pieces in reverse order, with gaps; and the room that they need."""
    ends = np.cumsum(counts[::-1] + 2)
    return (ends - counts[::-1])[::-1], int(ends[-1])


def all_reduce(ranks, values, op=SUM):
    data = spread(ranks, values)
    each(ranks, "AllReduce", lambda r: (data[r], data[r], values.shape[1], values.dtype, op))
    return data


def check_reductions(ranks, count, dtype, op):
    size, root = len(ranks), len(ranks) - 1
    values = rows(ranks, count * size, dtype)
    wide = values.astype(np.float64) if dtype in HALVES else values
    total = REDUCTIONS[op].reduce(wide, dtype=wide.dtype).astype(dtype)
    expect(all_reduce(ranks, values, op), [total] * size)

    data, results = spread(ranks, values), blank(ranks, count, dtype)
    each(ranks, "Reduce", lambda r: (data[r], results[r], count, dtype, op, root))
    expect(results, [*np.full((root, count), UNTOUCHED), total[:count]])
    each(ranks, "AllReduce", lambda r: (data[r], results[r], count, dtype, op))
    expect(results, [total[:count]] * size)
    each(ranks, "ReduceScatter", lambda r: (data[r], results[r], count, dtype, op))
    expect(results, total.reshape(size, count))
    expect(data, values)

    each(ranks, "Reduce", lambda r: (data[r], data[r], count * size, dtype, op, 0))
    expect(data, [total, *values[1:]])


@pytest.mark.parametrize("size", GROUPS)
@in_shared_process
def test_reductions_of_every_size(size):
    ranks = ranks_here(size)
    for count, dtype in itertools.product(COUNTS, [np.dtype(np.float32), HALVES[1]]):
        check_reductions(ranks, count, dtype, SUM)


@pytest.mark.parametrize("size", [2, 3])
@in_shared_process
def test_reductions_of_every_dtype(size):
    ranks = ranks_here(size)
    for dtype, op in itertools.product(DTYPES, REDUCTIONS):
        check_reductions(ranks, 37, dtype, op)


@pytest.mark.parametrize("size", [2, 5])
@in_shared_process
def test_a_16_bit_sum_is_rounded_once_to_nearest(size):
    ranks = ranks_here(size)
    for dtype, count in itertools.product(HALVES, [100, 20_000]):
        values = random.uniform(1, 30, (size, count)).astype(dtype)  # fp32 holds their sums exactly
        expect(all_reduce(ranks, values), [values.astype(np.float64).sum(0).astype(dtype)] * size)


@pytest.mark.parametrize("size", [3, 4, 5])
@in_shared_process
def test_all_ranks_get_the_same_bits_every_time(size):
    ranks = ranks_here(size)
    for count in [100, 200_000]:
        values = random.standard_normal((size, count), np.float32)
        results = [memory.read() for _ in range(3) for memory in all_reduce(ranks, values)]
        assert len({result.tobytes() for result in results}) == 1
        np.testing.assert_allclose(results[0], values.sum(0, np.float64), atol=1e-5)


@in_shared_process
def test_nan_wins_on_every_rank():
    ranks = ranks_here(3)
    values = np.where(np.eye(3, 4), np.nan, np.float32([[1], [2], [3]]))
    expect(all_reduce(ranks, values, MAX), [np.float32([np.nan] * 3 + [3])] * 3)
    expect(all_reduce(ranks, values, MIN), [np.float32([np.nan] * 3 + [1])] * 3)


def check_moves(ranks, count, dtype):
    size, root = len(ranks), len(ranks) // 2
    values = rows(ranks, count * size, dtype)
    blocks = values.reshape(size, size, count)
    data, results = spread(ranks, values), blank(ranks, count * size, dtype)
    each(ranks, "AllGather", lambda r: (data[r], results[r], count, dtype))
    expect(results, [blocks[:, 0].ravel()] * size)
    each(ranks, "AlltoAll", lambda r: (data[r], count, dtype, results[r], count, dtype))
    expect(results, blocks.swapaxes(0, 1).reshape(size, -1))
    results = blank(ranks, count, dtype)
    each(ranks, "Scatter", lambda r: (data[r] if r == root else None, results[r], count, dtype, root))
    expect(results, blocks[root])
    expect(data, values)
    each(ranks, "Broadcast", lambda r: (data[r], count * size, dtype, root))
    expect(data, [values[root]] * size)


@pytest.mark.parametrize("size", GROUPS)
@in_shared_process
def test_moves(size):
    ranks = ranks_here(size)
    for count in COUNTS:
        check_moves(ranks, count, np.dtype(np.int16))
    for dtype in DTYPES:
        check_moves(ranks, 3, dtype)


def check_in_place(ranks, count):
    size = len(ranks)
    values = rows(ranks, count * size)
    blocks = values.reshape(size, size, count)
    data = spread(ranks, values)
    each(ranks, "AllGather", lambda r: (data[r].at(r * count), data[r], count, FP32))
    expect(data, [blocks[range(size), range(size)].ravel()] * size)
    data = spread(ranks, values)
    each(ranks, "AlltoAll", lambda r: (data[r], count, FP32, data[r], count, FP32))
    expect(data, blocks.swapaxes(0, 1).reshape(size, -1))
    data = spread(ranks, values)
    each(ranks, "ReduceScatter", lambda r: (data[r], data[r].at(r * count), count, FP32, SUM))
    assert_array_equal([memory.read().reshape(size, -1)[r] for r, memory in enumerate(data)], blocks.sum(0))
    data = spread(ranks, values)
    each(ranks, "AllReduce", lambda r: (data[r], data[r].at(1), count, FP32, SUM))
    assert_array_equal([memory.read()[1 : count + 1] for memory in data], [blocks[:, 0].sum(0)] * size)


@in_shared_process
def test_a_result_may_overlap_its_input():
    ranks = ranks_here(3)
    for count in [4, 50_000]:
        check_in_place(ranks, count)


def check_uneven(ranks, counts, dtype):
    """Rank a has counts[a, b] elements for rank b."""
    size, shares = len(ranks), counts[0]
    sent, received = [scattered(row) for row in counts], [scattered(column) for column in counts.T]
    room = max(room for _, room in sent + received)
    values = rows(ranks, room, dtype)
    data = spread(ranks, values)

    def landed(offsets, pieces):
        row = np.full(room, UNTOUCHED, dtype)
        for offset, piece in zip(offsets, pieces):
            row[offset : offset + len(piece)] = piece
        return row

    results = blank(ranks, room, dtype)
    each(
        ranks,
        "AlltoAllV",
        lambda r: (data[r], counts[r], sent[r][0], dtype, results[r], counts.T[r], received[r][0], dtype),
    )
    pieces = [[values[a, sent[a][0][b] :][: counts[a, b]] for a in range(size)] for b in range(size)]
    expect(results, [landed(received[b][0], pieces[b]) for b in range(size)])

    for offsets in [sent[0][0], np.cumsum(shares) - shares]:
        results = blank(ranks, room, dtype)
        each(ranks, "AllGatherV", lambda r: (data[r], shares[r], results[r], shares, offsets, dtype))  # noqa: B023
        expect(results, [landed(offsets, [row[:count] for row, count in zip(values, shares)])] * size)
        results = blank(ranks, room, dtype)
        each(ranks, "ReduceScatterV", lambda r: (data[r], shares, offsets, results[r], shares[r], dtype, SUM))  # noqa: B023
        total = values.sum(0)
        expect(results, [landed([0], [total[offset:][:count]]) for offset, count in zip(offsets, shares)])


@pytest.mark.parametrize("size", GROUPS)
@in_shared_process
def test_uneven_pieces_in_any_order(size):
    ranks = ranks_here(size)
    for dtype in [np.dtype(np.float32), HALVES[0]] * 6:
        check_uneven(ranks, random.choice([0, 0, 1, 7, 20_000], (size, size)), dtype)


@in_shared_process
def test_sends_match_receives_in_order_however_they_are_grouped():
    ranks = ranks_here(3)
    values = [rows(ranks, count)[0] for count in COUNTS]
    for sender, receiver in itertools.permutations(ranks, 2):
        data, results = [sender.memory(row) for row in values], [receiver.memory(row * 0) for row in values]
        hccl("GroupStart")
        for memory in data:
            sender.call("Send", memory, memory.count, FP32, receiver.index)
        hccl("GroupEnd")
        for memory in results:
            receiver.call("Recv", memory, memory.count, FP32, sender.index)
        wait(ranks)
        expect(results, values)


@pytest.mark.parametrize("size", [1, 2, 4])
@in_shared_process
def test_in_a_batch_every_rank_may_send_first(size):
    ranks, count = ranks_here(size), 40_000
    values = rows(ranks, count)
    data, results = spread(ranks, values), blank(ranks, count)
    for r, rank in enumerate(ranks):
        send = Item(0, data[r].at(0), count, FP32, (r + 1) % size)
        receive = Item(1, results[r].at(0), count, FP32, (r - 1) % size)
        rank.call("BatchSendRecv", array(Item, [send, receive]), 2)
    wait(ranks)
    expect(results, np.roll(values, 1, 0))


@in_shared_process
def test_a_nested_group_may_mix_calls_in_any_order():
    ranks = ranks_here(2)
    data, results, totals = spread(ranks, np.float32([[1], [2]])), blank(ranks, 1), blank(ranks, 1)
    hccl("GroupStart")
    for r, rank in enumerate(ranks):
        calls = [
            ("Send", data[r], 1, FP32, 1 - r),
            ("Recv", results[r], 1, FP32, 1 - r),
            ("AllReduce", data[r], totals[r], 1, FP32, SUM),
        ]
        for call in calls[r:] + calls[:r]:
            hccl("GroupStart")
            rank.call(*call)
            hccl("GroupEnd")
    hccl("GroupEnd")
    wait(ranks)
    expect(results + totals, np.float32([[2], [1], [3], [3]]))


@in_shared_process
def test_calls_keep_their_order_across_streams():
    ranks = ranks_here(2)
    libc, gate = ctypes.CDLL(None), (ctypes.c_int64 * 8)()
    libc.sem_init(gate, 0, 0)
    other = new_stream(0)
    acl.aclrtLaunchHostFunc(other, ctypes.cast(libc.sem_wait, ctypes.c_void_p), gate)
    first, second = spread(ranks, np.float32([[1], [2]])), spread(ranks, np.float32([[10], [20]]))
    hccl("AllReduce", first[0], first[0], 1, FP32, SUM, ranks[0].comm, other)
    for rank, memory in [(ranks[0], second[0]), (ranks[1], first[1]), (ranks[1], second[1])]:
        rank.call("AllReduce", memory, memory, 1, FP32, SUM)
    time.sleep(0.05)
    libc.sem_post(gate)
    wait(ranks)
    expect(first + second, np.float32([[3], [3], [30], [30]]))


@in_shared_process
def test_a_waiting_rank_sleeps_and_blocks_no_other_stream():
    waiting, others = ranks_here(2), ranks_here(2)
    data = spread(waiting, np.float32([[1], [2]]))
    waiting[0].call("AllReduce", data[0], data[0], 1, FP32, SUM)
    expect(all_reduce(others, np.float32([[5], [6]])), np.float32([[11], [11]]))
    before = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - before < 0.1
    waiting[1].call("AllReduce", data[1], data[1], 1, FP32, SUM)
    for rank in waiting:
        rank.destroy()  # lets the call end
    expect(data, np.float32([[3], [3]]))


@in_shared_process
def test_a_captured_collective_runs_at_each_replay():
    ranks, runtime = ranks_here(2), load("ascendcl")
    data, graph = spread(ranks, np.float32([[1], [2]])), ctypes.c_void_p()
    assert runtime.aclmdlRICaptureBegin(ranks[0].stream, 0) == 0
    ranks[0].call("AllReduce", data[0], data[0], 1, FP32, SUM)
    assert runtime.aclmdlRICaptureEnd(ranks[0].stream, ctypes.byref(graph)) == 0
    for total in [3, 6]:
        assert runtime.aclmdlRIExecuteAsync(graph, ranks[0].stream) == 0
        ranks[1].call("AllReduce", data[1], data[1], 1, FP32, SUM)
        wait(ranks)
        expect(data, np.float32([[total], [total]]))
    ranks[0].destroy()
    assert runtime.aclmdlRIExecuteAsync(graph, ranks[0].stream) == 0
    with pytest.raises(AclError, match="communicator has been destroyed"):
        ranks[0].wait()


def race_once():
    ranks = ranks_here(3)
    check_reductions(ranks, 5, HALVES[0], SUM)
    check_moves(ranks, 5, HALVES[0])
    check_in_place(ranks, 5)
    check_uneven(ranks, np.arange(9).reshape(3, 3), HALVES[0])
    data = blank(ranks, 1)
    for rank, memory in zip(ranks, data):
        rank.call("AllReduce", memory, memory, 1, FP32, SUM)
    data[0].read()
    wait(ranks)


def test_the_checker_finds_only_the_read_that_did_not_wait(tmp_path):
    run_fresh(race_once, **VARIABLES, FOOTHILL_CHECK=1, FOOTHILL_JOURNAL=tmp_path)
    found = [
        (f["check"], f["other"]["operator"], f["other"]["argument"]) for f in records(tmp_path, "finding")
    ]
    assert found == [("race", "HcclAllReduce", "recvBuf")]


@isolated(FOOTHILL_LOCAL_UCC_UCX_TLS="self,tcp", FOOTHILL_LOCAL_UCC_UCX_NET_DEVICES="lo")
def test_over_tcp_with_communicators_that_come_and_go():
    for size in [3, 2, 3]:
        ranks = ranks_here(size)
        check_reductions(ranks, 100_003, np.dtype(np.float32), SUM)
        check_moves(ranks, 100_003, np.dtype(np.int16))
        for rank in ranks:
            rank.destroy()
