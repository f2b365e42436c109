"""The table's client suite, for the operators whose samples are the calls of two ranks."""

import dataclasses
import os

import torch
import torch.distributed as dist

from harness import client, ranks
from harness.cases import Report
from harness.chips import current_chip
from harness.entries import table


def main(**rendezvous):
    client.start()
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl", **rendezvous)
    rank = dist.get_rank()
    ranks.client_seat[:] = rank, dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
    for name, entries in table().items():
        for entry in entries:
            if entry.no_client == ranks.IN_A_JOB and entry.chips[0] == current_chip():
                report = Report("client", name)
                client.check_client(dataclasses.replace(entry, no_client=None), report)
                assert not report.failures, report.text()
    dist.destroy_process_group()
