"""Every call of torch.distributed that torch_npu gives to HCCL, checked on the host."""

import os

import torch
import torch.distributed as dist
import torch_npu  # noqa: F401

REDUCED = [torch.int8, torch.int16, torch.int32, torch.int64, torch.float16, torch.bfloat16, torch.float32]
MOVED = [*REDUCED, torch.uint8, torch.bool, torch.float64]


def values_of(rank, count=6, dtype=torch.float32):
    return ((torch.arange(count) + rank) % 3 + (rank == 0)).to(dtype)


def expect(result, wanted):
    torch.testing.assert_close(result.cpu(), wanted, rtol=0, atol=0)


def reductions(rank, size):
    folds = {"SUM": torch.sum, "PRODUCT": torch.prod, "MAX": torch.amax, "MIN": torch.amin}
    everyone = torch.stack([values_of(other, 2 * size) for other in range(size)])
    for dtype in [*REDUCED, torch.uint8]:
        for name, fold in folds.items():
            op, wanted = getattr(dist.ReduceOp, name), fold(everyone, 0).to(dtype)
            data = everyone[rank].to(dtype).npu()
            dist.all_reduce(data, op)
            expect(data, wanted)
            data = everyone[rank].to(dtype).npu()
            dist.reduce(data, 1, op)
            expect(data, wanted if rank == 1 else everyone[rank].to(dtype))
            if dtype in REDUCED:
                part = torch.empty(2, dtype=dtype, device="npu")
                dist.reduce_scatter_tensor(part, everyone[rank].to(dtype).npu(), op)
                expect(part, wanted.chunk(size)[rank])
    data = everyone[rank].npu()
    dist.all_reduce(data, dist.ReduceOp.AVG, async_op=True).wait()
    counts = torch.tensor([7, -7, 0], dtype=torch.int32).npu() * (dist.get_rank() == 0)
    dist.all_reduce(counts, dist.ReduceOp.AVG)
    assert counts.tolist() == [int(total / dist.get_world_size()) for total in (7, -7, 0)]
    torch.testing.assert_close(data.cpu(), everyone.mean(0))


def moves(rank, size):
    for dtype in MOVED:
        everyone = torch.stack([values_of(other, 2 * size, dtype) for other in range(size)])
        mine = everyone[rank].npu()
        whole = everyone.flatten().flip(0).npu()
        dist.all_gather_single(whole, mine)
        expect(whole, everyone.flatten())
        swapped = mine.clone()
        dist.all_to_all_single(swapped, mine)
        expect(swapped, everyone.view(size, size, 2)[:, rank].flatten())
        dist.broadcast(mine, 1)
        expect(mine, everyone[1])
    part = torch.empty(6, device="npu")
    dist.scatter(part, [values_of(other).npu() for other in range(size)] if rank == 1 else None, 1)
    expect(part, values_of(rank))
    parts = [torch.empty_like(part) for _ in range(size)]
    dist.gather(part, parts if rank == 0 else None, 0)
    if rank == 0:
        expect(torch.stack(parts), torch.stack([values_of(other) for other in range(size)]))
    objects = [None] * size
    dist.all_gather_object(objects, "x" * rank)
    assert objects == ["x" * other for other in range(size)]


def eight_bit_floats(rank):
    for dtype in [torch.float8_e4m3fn, torch.float8_e5m2]:
        data = values_of(rank, dtype=torch.uint8).npu()
        dist.broadcast(data.view(dtype), 1)
        expect(data, values_of(1, dtype=torch.uint8))


def uneven(rank, size):
    parts = [torch.empty(other + 1, device="npu") for other in range(size)]
    dist.all_gather(parts, values_of(rank, rank + 1).npu())
    expect(torch.cat(parts), torch.cat([values_of(other, other + 1) for other in range(size)]))
    dist.reduce_scatter(parts[rank], [part.clone() for part in parts])
    expect(parts[rank], size * values_of(rank, rank + 1))
    result = torch.empty(size * rank, device="npu")
    dist.all_to_all_single(result, values_of(rank, sum(range(size))).npu(), [rank] * size, list(range(size)))
    pieces = [values_of(other, sum(range(size))).split(list(range(size)))[rank] for other in range(size)]
    expect(result, torch.cat(pieces))


def pairs(rank, size):
    data = values_of(rank).npu()
    if rank < 2:
        (dist.recv if rank == 0 else dist.send)(data, 1 - rank)
        expect(data, values_of(1))
    ring = [
        dist.P2POp(dist.isend, values_of(rank).npu(), (rank + 1) % size),
        dist.P2POp(dist.irecv, data, (rank - 1) % size),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    expect(data, values_of((rank - 1) % size))


def groups(rank, size):
    members = [0, size - 1]
    group = dist.new_group(members)
    if rank in members:
        data = values_of(rank).npu()
        dist.all_reduce(data, group=group)
        expect(data, values_of(0) + values_of(size - 1))
        assert group._get_backend(data.device).get_hccl_comm_name(rank)
        dist.destroy_process_group(group)
    dist.barrier()


def peer_copies():
    there = (torch.npu.current_device() + 1) % torch.npu.device_count()
    expect((values_of(0).npu() + 1).to(f"npu:{there}", non_blocking=True) * 2, (values_of(0) + 1) * 2)


def main(**rendezvous):
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl", **rendezvous)
    rank, size = dist.get_rank(), dist.get_world_size()
    for check in (reductions, moves, uneven, pairs, groups):
        check(rank, size)
    eight_bit_floats(rank)
    peer_copies()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
    print("all right", flush=True)
