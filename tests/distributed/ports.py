"""One of several ranks on two hosts: a port is open only while a communicator that spans them lives."""

import os
import time

import psutil
import torch
import torch.distributed as dist
import torch_npu  # noqa: F401


def ports():
    listeners = [each for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN]
    return {each.laddr.port for each in listeners} - {int(os.environ["MASTER_PORT"])}


def total(group=None):
    dist.all_reduce(value := torch.ones(100_000).npu(), group=group)
    return value[-1].item()


torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("hccl")
rank = dist.get_rank()
store = dist.distributed_c10d._get_default_store()
first_host = dist.new_group([0, 1])
if rank < 2:
    assert total(first_host) == 2
    assert not ports()
descriptors = []
for late in range(3):
    group = dist.new_group([0, 1, 2])
    assert total(group) == 3
    assert ports()
    time.sleep(3 * (rank == late))
    began = time.monotonic()
    dist.destroy_process_group(group)
    assert not ports()
    assert time.monotonic() - began < 2, "it waited for a rank that was busy"
    store.barrier(str(late), 3)
    time.sleep(0.5)
    descriptors.append(psutil.Process().num_fds())
assert descriptors[-1] <= descriptors[0], descriptors
assert total() == 3
dist.destroy_process_group()
assert not ports()
print("all right")
