"""Two ranks on this machine: HCCL on Foothill's devices beside Gloo on PyTorch's CPU back end."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from rich import box
from rich.console import Console
from rich.table import Table

from bench._verdict import verdict
from foothill.demo.speed.timing import SETTLING_SECONDS, level_the_field

RANKS, ROUNDS = 2, 9
MB = 1 << 20

# Does the work once, and gives a result that both back ends must agree on.
Step = Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Case:
    build: Callable[[str, Any], Step]  # from a device and its process group
    calls: int
    target: float | None = None


def _all_reduce(size: int, dtype: torch.dtype, device: str, group: Any) -> Step:
    data = torch.full((size // dtype.itemsize,), dist.get_rank() + 1, dtype=dtype, device=device)

    def step() -> torch.Tensor:
        dist.all_reduce(data, group=group)
        return data

    return step


def _all_gather(size: int, device: str, group: Any) -> Step:
    whole = torch.zeros(size // 4, device=device)
    part = torch.full((size // 4 // RANKS,), dist.get_rank() + 1.0, device=device)

    def step() -> torch.Tensor:
        dist.all_gather_single(whole, part, group=group)
        return whole

    return step


def _ddp_step(device: str, group: Any) -> Step:
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    sizes = {"n_layer": 4, "n_embd": 384, "n_head": 6, "vocab_size": 4096, "n_positions": 128}
    config = GPT2Config(**sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, bos_token_id=0, eos_token_id=0)
    model = torch.nn.parallel.DistributedDataParallel(GPT2LMHeadModel(config).to(device), process_group=group)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(4096, (RANKS, 2, 128))[dist.get_rank()].to(device)

    def step() -> torch.Tensor:
        logits = model(tokens).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens.roll(-1, 1).flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


CASES = {
    "all-reduce 4 kb": Case(partial(_all_reduce, 4096, torch.float32), 100, target=2),
    "all-reduce 256 kb": Case(partial(_all_reduce, MB // 4, torch.float32), 40),
    "all-reduce 16 mb": Case(partial(_all_reduce, 16 * MB, torch.float32), 4, target=2),
    "all-reduce 16 mb, bf16": Case(partial(_all_reduce, 16 * MB, torch.bfloat16), 4),
    "all-gather 16 mb": Case(partial(_all_gather, 16 * MB), 4),
    "ddp step, 9m gpt-2, 2 x 128": Case(_ddp_step, 1, target=1),
}


def _seconds_per_call(step: Step, calls: int, wait: Callable[[], None], barrier: Callable[[], None]) -> float:
    """Waits after each call, as Gloo does."""
    time.sleep(SETTLING_SECONDS)
    barrier()
    start = time.perf_counter()
    for _ in range(calls):
        step()
        wait()
    return (time.perf_counter() - start) / calls


def _measure(rank: int, store: str, labels: list[str]) -> list[tuple[float, float, bool]]:
    level_the_field()
    torch.npu.set_device(rank)
    dist.init_process_group("hccl", init_method=store, rank=rank, world_size=RANKS)
    gloo = dist.new_group(backend="gloo")
    barrier = partial(dist.barrier, gloo)
    rows = []
    for label in labels:
        case = CASES[label]
        theirs, ours = case.build("cpu", gloo), case.build("npu", None)
        right = all(torch.allclose(ours().cpu(), theirs(), rtol=1e-3) for _ in range(2))
        turns = [(theirs, lambda: None), (ours, torch.npu.current_stream().synchronize)]
        times = [
            [_seconds_per_call(s, case.calls, wait, barrier) for s, wait in turns] for _ in range(ROUNDS)
        ]
        their_seconds, our_seconds = map(statistics.median, zip(*times))
        rows.append((their_seconds, our_seconds, right))
    dist.destroy_process_group()
    return rows


def run(console: Console, only: str) -> bool:
    labels = [label for label in CASES if only in label]
    threads = max(torch.get_num_threads() // RANKS, 1)
    variables = {"FOOTHILL_DEVICES": str(RANKS), "FOOTHILL_THREADS": str(threads), "GLOO_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, variables):
        jobs = [(rank, Path(folder, "store").as_uri(), labels) for rank in range(RANKS)]
        with get_context("spawn").Pool(RANKS) as pool:
            rows = pool.starmap_async(_measure, jobs, chunksize=1).get(timeout=600)[0]
    table = Table("case", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Gloo ms", "Foothill ms", "speed", "target"):
        table.add_column(heading, justify="right")
    for label, (theirs, ours, right) in zip(labels, rows):
        speed, target = f"[bold]{theirs / ours:.2f}x" if right else "[bold red]WRONG", CASES[label].target
        outcome = f"{target}x {verdict(theirs / ours >= target)}" if target else ""
        table.add_row(label, f"{theirs * 1e3:.3f}", f"{ours * 1e3:.3f}", speed, outcome)
    console.print(table)
    return all(right for _, _, right in rows)
