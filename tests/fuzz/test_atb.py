"""Calls of libatb, mutated on their way through torch_npu, whose own checks and queue they then meet."""

import contextlib
import random
from collections import Counter

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fuzz.mutations import REALS, integer
from harness.processes import announce, run_fresh
from operators.atb import attention_calls
from operators.atb.test_atb import ON_910B, ON_EVERY_CHIP, run

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.int8, torch.int32, torch.int64, torch.bool]
IN_GRAPHS = [attention_calls.decoding_in_a_graph, attention_calls.decoding_in_a_graph_by_device_lengths]
MOST_ELEMENTS = 1 << 24


def with_shape(tensor, shape):
    shape = torch.Size(shape)
    if shape.numel() > MOST_ELEMENTS or tensor.numel() == 0:
        return tensor
    values = tensor.cpu().flatten().repeat(shape.numel() // tensor.numel() + 1)
    return values[: shape.numel()].view(shape).to(tensor.device)


def mutated_tensor(draw, tensor):
    shape, how = list(tensor.shape), draw.randrange(6)
    at = draw.randrange(len(shape) or 1)
    if how == 0:
        return tensor.cpu().to(draw.choice(DTYPES)).to(tensor.device)
    if how == 1:
        return with_shape(tensor, draw.choice(([*shape, 1], [1, *shape], shape[1:], shape[::-1])))
    if how < 4 and tensor.dtype in (torch.int32, torch.int64) and tensor.numel():
        values = tensor.cpu().flatten().clone()
        values[draw.randrange(len(values))] = torch.tensor(integer(draw)).to(tensor.dtype)
        return values.view(shape).to(tensor.device)
    shape[at : at + 1] = [draw.choice((0, 1, 2, 17, sum(shape[at : at + 1]) + 1))]
    return with_shape(tensor, shape)


def mutated(draw, value):
    if isinstance(value, torch.Tensor):
        return mutated_tensor(draw, value)
    if isinstance(value, list) and value:
        return [mutated(draw, item) if draw.random() < 0.5 else item for item in value][draw.randrange(2) :]
    if isinstance(value, int):
        return not value if isinstance(value, bool) else integer(draw, value)
    return draw.choice(REALS) if isinstance(value, float) else value


def renamed(draw, values):
    """Every axis of one length gets another, which passes the checks that compare shapes."""
    tensors = {key: value for key, value in values.items() if isinstance(value, torch.Tensor)}
    old = draw.choice([length for tensor in tensors.values() for length in tensor.shape])
    new = draw.choice((0, 0, 1, 3, old + 1))
    return {key: with_shape(x, [new if n == old else n for n in x.shape]) for key, x in tensors.items()}


def summary(value):
    return f"{value.dtype}{list(value.shape)}".removeprefix("torch.") if torch.is_tensor(value) else value


class Mutator(TorchDispatchMode):
    """Each call of ATB is preceded by mutated ones, on copies of its tensors."""

    def __init__(self, cases):
        super().__init__()
        self.cases, self.draw, self.endings = cases, random.Random(0), Counter()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        for _ in range(self.cases if function.namespace == "atb" else 0):
            names = (parameter.name for parameter in function._schema.arguments)
            self.attempt(function, dict(zip(names, arguments)) | (keywords or {}))
        return function(*arguments, **keywords or {})

    def attempt(self, function, values):
        values = {key: value.clone() if torch.is_tensor(value) else value for key, value in values.items()}
        keys = self.draw.choices(list(values), k=self.draw.choice((0, 1, 1, 1, 2)))
        changes = {key: mutated(self.draw, values[key]) for key in keys} or renamed(self.draw, values)
        announce(f"{function} with { {key: summary(value) for key, value in changes.items()} }")
        try:
            function(**values | changes)
            torch.npu.synchronize()
            self.endings["ran"] += 1
        except (RuntimeError, IndexError) as error:
            assert "a bug in Foothill" not in str(error), error
            self.endings["refused"] += 1
            with contextlib.suppress(RuntimeError):  # the client's own operators may have faulted first
                torch.npu.synchronize()


def mutate_every_call(cases):
    with Mutator(cases) as mutator:
        run([call for call in ON_EVERY_CHIP + ON_910B if call not in IN_GRAPHS])
    return mutator.endings


@pytest.mark.slow
def test_mutated_calls_of_atb():
    endings = run_fresh(
        mutate_every_call, 200, FOOTHILL_CHIP="910B", FOOTHILL_MEMORY="1G", TASK_QUEUE_ENABLE=0
    )
    print(endings)
    assert min(endings["ran"], endings["refused"]) > 1000
