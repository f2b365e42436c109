"""A tensor goes to another process through torch.multiprocessing, which adds 1 to it and answers."""

from functools import partial
from typing import Any

import torch
from rich.console import Console

from bench._verdict import verdict
from foothill.demo.speed.timing import median_seconds

SIZES = {"4 KB": 1 << 10, "64 MB": 1 << 24}


def _serve(requests: Any, answers: Any) -> None:
    while (tensor := requests.get()) is not None:
        tensor += 1
        torch.npu.synchronize()
        del tensor
        answers.put(None)


def run(console: Console, only: str) -> bool:
    context = torch.multiprocessing.get_context("spawn")
    requests, answers = context.SimpleQueue(), context.SimpleQueue()
    server = context.Process(target=_serve, args=(requests, answers), daemon=True)
    server.start()

    def send(tensor: Any) -> Any:
        torch.npu.synchronize()
        requests.put(tensor)
        answers.get()
        return tensor

    def send_new(count: int, device: str) -> Any:
        return send(torch.ones(count, device=device))

    console.print(f" {'a round trip, in ms':<28}{'npu':>10}{'cpu':>10}{'speed':>9}")
    is_right = True
    for size, count in ((size, count) for size, count in SIZES.items() if only in size.lower()):
        agree = bool(send_new(count, "npu").eq(2).all())
        cases = {
            "a new tensor": [partial(send_new, count, device) for device in ("npu", "cpu")],
            "the same one": [partial(send, torch.ones(count, device=device)) for device in ("npu", "cpu")],
        }
        for name, sides in cases.items():
            ours, theirs = (1000 * seconds for seconds in median_seconds(sides))
            console.print(
                f" {f'{size}, {name}':<28}{ours:>10.2f}{theirs:>10.2f}{theirs / ours:>8.2f}x"
                f"  {verdict(ours <= theirs, agree)}"
            )
        is_right &= agree
    requests.put(None)
    server.join()
    return is_right
