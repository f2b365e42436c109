"""Elementwise tasks that wait in one stream are run together, which must not change a bit."""

import random

import pytest
import torch

from harness import device
from harness.aclnn import AclnnCall
from harness.processes import run_fresh
from harness.tensors import download, upload

LENGTH = 150_001  # long enough to be chained, and no whole number of pieces


def random_places(draw, count):
    """Slices of equal length. Most are whole rows, and the rest straddle two, repeat or skip elements."""
    length = draw.choice([LENGTH] * 8 + [LENGTH // 2, 5])
    rows = draw.sample(range(7), count)
    if draw.random() < 0.9:
        return [(row * LENGTH, length, 1) for row in rows]
    first, *others = rows
    odd = (first * LENGTH + draw.randrange(LENGTH // 4), length // 4 + 1, draw.choice([0, 1, 2]))
    return [odd, *((row * LENGTH, odd[1], 1) for row in others)]


def wrong_elements(seed):
    draw = random.Random(seed)
    want = torch.randn(8 * LENGTH, generator=torch.Generator().manual_seed(seed))
    memory = upload(want)
    with device.stream_held():
        for _ in range(120):
            places = random_places(draw, 3)
            if draw.random() < 0.5:
                places[2] = places[1]
            x, y, out = (
                device.View(memory.buffer, torch.float32, (n,), (step,), at, memory.start)
                for at, n, step in places
            )
            a, b, result = (want.as_strided((n,), (step,), at) for at, n, step in places)
            name, arguments, values = draw.choice(
                [
                    ("aclnnSub", (x, y, 1, out), a - b),
                    ("aclnnMaximum", (x, y, out), torch.maximum(a, b)),
                    ("aclnnMuls", (x, -0.75, out), a * -0.75),
                ]
            )
            result.copy_(values)
            pending = AclnnCall(name, arguments)
            assert pending.prepare() == 0
            pending.launch(None, 0)
            pending.release()
    device.synchronize()
    return int((download(memory) != want).sum())


@pytest.mark.c_interface
@pytest.mark.parametrize("threads", [1, 3])
def test_waiting_tasks_give_the_results_of_running_in_order(threads):
    assert run_fresh(wrong_elements, threads, FOOTHILL_THREADS=threads) == 0
