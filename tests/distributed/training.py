"""Trains a small transformer in the ways named, and checks the losses against one process's on the CPU."""

import os
import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
import torch_npu  # noqa: F401
from torch import nn

WORDS, WIDTH, HEAD, BATCH, LENGTH, STEPS = 50, 32, 8, 8, 12, 4


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        normed = self.norm(x)
        heads = [
            f(normed).unflatten(2, (-1, HEAD)).transpose(1, 2) for f in (self.query, self.key, self.value)
        ]
        x = x + self.out(F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(F.silu(self.up(self.second_norm(x))))


def new_model(device="npu"):
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(WORDS, WIDTH), Block(), Block(), nn.Linear(WIDTH, WORDS)).to(device)


def new_optimizer(model):
    """Adam would hide a gradient of the wrong scale."""
    return torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9, foreach=False)


def batch(part=0, parts=1, device="npu"):
    tokens = torch.randint(WORDS, (BATCH, LENGTH + 1), generator=torch.Generator().manual_seed(1))
    tokens = tokens.chunk(parts)[part].to(device)
    return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()


def loss_of(logits, targets):
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def train(model, data, optimizer=None, backward=torch.Tensor.backward):
    optimizer, losses = optimizer or new_optimizer(model), []
    for _ in range(STEPS):
        loss = loss_of(model(data[0]), data[1])
        backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return torch.stack(losses)


def train_on_own_part(model, **options):
    losses = train(model, batch(dist.get_rank(), dist.get_world_size()), **options)
    dist.all_reduce(losses, dist.ReduceOp.AVG)
    return losses


def ddp():
    model = new_model()
    if dist.get_rank() != 0:
        nn.init.zeros_(model[0].weight)  # which rank 0's broadcast must mend
    return train_on_own_part(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.02))


def fsdp():
    from torch.distributed.fsdp import fully_shard

    model, mesh = new_model(), dist.init_device_mesh("npu", (dist.get_world_size(),))
    for module in (model[1], model[2], model):
        fully_shard(module, mesh=mesh)
    return train_on_own_part(model)


def tensor_parallel():
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    model, mesh = new_model(), dist.init_device_mesh("npu", (dist.get_world_size(),))
    styles = dict.fromkeys(["query", "key", "value", "up"], ColwiseParallel())
    for block in model[1:3]:
        parallelize_module(block, mesh, styles | dict.fromkeys(["out", "down"], RowwiseParallel()))
    return train(model, batch())


def pipeline():
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    group = dist.init_device_mesh("npu", (dist.get_world_size() // 2, 2)).get_group(1)
    index, (tokens, targets) = group.rank(), batch()
    half = new_model()[2 * index : 2 * index + 2]
    schedule = Schedule1F1B(PipelineStage(half, index, 2, tokens.device, group=group), 4, loss_fn=loss_of)
    optimizer, losses = new_optimizer(half), torch.zeros(STEPS, device="npu")
    for step in range(STEPS):
        if index == 0:
            schedule.step(tokens)
        else:
            schedule.step(target=targets, losses=(parts := []))
            losses[step] = torch.stack(parts).detach().mean()
        optimizer.step()
        optimizer.zero_grad()
    dist.broadcast(losses, group=group, group_src=1)
    return losses


def accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(), new_model("cpu")
    assert (accelerator.distributed_type, dist.get_backend()) == ("MULTI_NPU", "hccl")
    model, optimizer = accelerator.prepare(model, new_optimizer(model))
    return train_on_own_part(model, optimizer=optimizer, backward=accelerator.backward)


def main(*ways, **rendezvous):
    if "accelerate" not in ways:
        torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("hccl", **rendezvous)
    wanted = train(new_model("cpu").double(), batch(device="cpu"))
    assert wanted[-1] < wanted[0] - 0.5
    for way in ways:
        torch.testing.assert_close(globals()[way]().cpu().double(), wanted, rtol=0, atol=1e-5)
        print(way, "matches", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
