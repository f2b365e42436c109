"""Layers whose operators hold a collective, run eagerly and from a graph, against one process in fp64."""

import os

import torch
import torch.distributed as dist
import torch_npu

TOKENS, WIDTH, EXPERTS_PER_RANK, CHOICES = 3, 256, 2, 2


def random(*shape):
    """Every product of these is exact in fp32, and every rank draws the same."""
    return torch.randint(-4, 5, shape).double() / 8


def rounded(values):
    return values.half().double()


def on_npu(values):
    return values.half().contiguous().npu()


class TensorParallel:
    """An MLP on a sequence that is split over the ranks, and then its second half on a whole one."""

    def __init__(self, group, rank, size):
        self.group, self.rank, self.size = group, rank, size
        self.up, self.down = random(size * WIDTH, WIDTH), random(WIDTH, size * WIDTH)
        self.own = on_npu(self.up.chunk(size)[rank]), on_npu(self.down.chunk(size, 1)[rank])

    def draw(self):
        x = random(self.size * TOKENS, WIDTH)
        y = rounded(x @ self.up.T).relu() @ self.down.T
        return [on_npu(x.chunk(self.size)[self.rank])], [y.chunk(self.size)[self.rank], y]

    def __call__(self, x):
        up, down = self.own
        hidden = torch_npu.npu_all_gather_base_mm(x, up.T, self.group, self.size)[0].relu()
        part = torch_npu.npu_mm_reduce_scatter_base(hidden, down.T, self.group, self.size)
        return part, torch_npu.npu_mm_all_reduce_base(hidden, down.T, self.group)


class ExpertParallel:
    def __init__(self, group, rank, size):
        self.rank, self.size = rank, size
        self.experts = random(size * EXPERTS_PER_RANK, WIDTH, WIDTH)
        self.own = on_npu(self.experts.chunk(size)[rank])
        self.deployment = group, size, rank, len(self.experts)

    def draw(self):
        x, weights = random(self.size, TOKENS, WIDTH)[self.rank], random(TOKENS, CHOICES)
        ids = torch.rand(self.size, TOKENS, len(self.experts)).argsort()[self.rank, :, :CHOICES]
        results = rounded(torch.einsum("th,tkhn->tkn", x, self.experts[ids]))
        return [on_npu(x), ids.int().npu(), weights.float().npu()], [(results * weights[..., None]).sum(1)]

    def __call__(self, x, ids, weights):
        rows, _, notes, counts, ends, *_ = torch_npu.npu_moe_distribute_dispatch_v2(x, ids, *self.deployment)
        grouping = {"group_list": counts, "group_list_type": 1, "group_type": 0, "split_item": 2}
        (results,) = torch_npu.npu_grouped_matmul([rows], [self.own], **grouping)
        return [torch_npu.npu_moe_distribute_combine_v2(results, ids, notes, ends, weights, *self.deployment)]


def expect(results, wanted):
    for result, values in zip(results, wanted, strict=True):
        torch.testing.assert_close(result.cpu(), values.half(), rtol=0, atol=0)


def check(layer):
    inputs, wanted = layer.draw()
    expect(layer(*inputs), wanted)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        results = layer(*inputs)
    for _ in range(2):
        fresh, wanted = layer.draw()
        for old, new in zip(inputs, fresh):
            old.copy_(new)
        graph.replay()
        expect(results, wanted)


def main(**rendezvous):
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl", **rendezvous)
    rank, size = dist.get_rank(), dist.get_world_size()
    group = dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
    torch.manual_seed(0)
    for layer in (TensorParallel, ExpertParallel):
        check(layer(group, rank, size))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
