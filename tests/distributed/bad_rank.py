"""Rank 1 gives a fused operator bad input. Rank 0 must get an error too, long before the timeout."""

import pytest
import torch
import torch.distributed as dist
import torch_npu


def dispatch(group, rank, ids):
    x = torch.ones(1, 32, dtype=torch.float16, device="npu")
    torch_npu.npu_moe_distribute_dispatch_v2(x, ids.npu(), group, 2, rank, 2)
    torch.npu.synchronize()


def main(kind, rank, **rendezvous):
    torch.npu.set_device(rank)
    dist.init_process_group("hccl", rank=rank, **rendezvous)
    group = dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
    bad, news = {
        "refused": (torch.tensor([[0]]), "Rank 1 has died or destroyed its communicator"),
        "faulty": (torch.tensor([[2]]).int(), "Rank 1 failed in aclnnMoeDistributeDispatchV4"),
    }[kind]
    with pytest.raises(RuntimeError, match="expertIds" if rank == 1 else news):
        dispatch(group, rank, bad if rank == 1 else torch.tensor([[0]]).int())
    dist.destroy_process_group()
