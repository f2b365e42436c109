"""What the checker costs: the tests' models, which are so small that calls take most of their time."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from rich.console import Console

from bench._verdict import verdict

MOST_RATIO = 1.5
ROUNDS, SECONDS_PER_TURN = 7, 0.05
CASES = [
    *(f"{model} train" for model in ("gpt2", "llama", "bert", "vit", "resnet", "whisper")),
    *(f"{model} generate" for model in ("gpt2", "llama")),
    "2x2 add",
]

steps: dict[str, Callable[[], object]] = {}


def _step_of(case: str) -> Callable[[], object]:
    name, task = case.split()
    if task == "add":
        x = torch.ones(2, 2, device="npu")
        return lambda: x + x
    zoo = resolve_name("clients.pytorch.models.zoo")
    model, batch = zoo.moved(*zoo.build(name, dropout=0.1), "npu")
    if task == "generate":
        prompt = batch["input_ids"][:1]
        return lambda: model.eval().generate(prompt, min_new_tokens=8, max_new_tokens=8, do_sample=False)
    optimizer = torch.optim.AdamW(model.parameters())

    def train() -> None:
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return train


def seconds_per_step(case: str) -> float:
    """Runs in a worker."""
    if case not in steps:
        resolve_name("torch_npu")
        steps[case] = _step_of(case)
    start, count = time.perf_counter(), 0
    while count == 0 or time.perf_counter() < start + SECONDS_PER_TURN:
        steps[case]()
        count += 1
    torch.npu.synchronize()
    return (time.perf_counter() - start) / count


def _measure(console: Console, case: str, workers: list[Any]) -> None:
    turns = [
        [each.call("bench.checker:seconds_per_step", case) for each in workers] for _ in range(1 + ROUNDS)
    ]
    plain, checked = (statistics.median(side) for side in zip(*turns[1:]))
    ratio = checked / plain
    times = f"{plain * 1e3:>10.3f}{checked * 1e3:>13.3f}"
    console.print(f" {case:<16}{times}{ratio:>7.2f}x  {verdict(ratio <= MOST_RATIO)}")


def run(console: Console, only: str) -> bool:
    sys.path.append(os.fspath(Path(__file__).parents[1] / "tests"))
    worker, journal = resolve_name("harness.processes:Worker"), resolve_name("harness.journal")
    console.print(f" {'':<16}{'plain, ms':>10}{'checked, ms':>13}{'ratio':>8}  target {MOST_RATIO}x")
    with tempfile.TemporaryDirectory() as folder:
        workers = [worker(TASK_QUEUE_ENABLE=0), worker(**journal.checked(folder))]
        for case in CASES:
            if only in case:
                _measure(console, case, workers)
        for each in workers:
            each.close()
        findings = journal.records(folder, "finding")
    for finding in findings:
        console.print(f" FALSE FINDING: {finding['message']}", markup=False)
    return not findings
