"""Random programs through torch_npu, against the CPU: steps over overlapping views, on streams and in graphs.

All values are whole numbers, and sums stay small, so every result must be equal.
"""

import ctypes
import random
from dataclasses import dataclass

import pytest
import torch

from harness.journal import checked, records
from harness.processes import run_fresh

STREAMS = 3
# Run on the caller's thread; queued; and long enough to be shared among threads and chained.
SHAPES = [(1, 1), (3, 5), (8, 8), (16, 33), (96, 130), (257, 601)]


def small(x):
    return x.clamp(-8, 8)


def every_other_row(x):
    return torch.arange(len(x) - 1, -1, -2, device=x.device)


OUT_OF_PLACE = {
    "sub": torch.sub,
    "mul": lambda x, y: x * y.sign(),
    "where": lambda x, y: torch.where(x > y, x - 1, y.neg()),
    "casts": lambda x, y: small(x).half().int() + small(y).bfloat16().float(),
    "cat": lambda x, y: torch.cat([x, y], 1),
    "sum": lambda x, y: small(x).sum(0) + small(y).sum(1, keepdim=True),
    "cumsum": lambda x, _: small(x).cumsum(1),
    "mm": lambda x, y: small(x) @ small(y).T,
    "sort": lambda x, _: x.sort(1).values,
    "select": lambda x, _: x.index_select(0, every_other_row(x)),
    "clone": lambda x, _: x.T.clone(),
}
IN_PLACE = {
    "add_": lambda out, x, _: out.add_(x, alpha=-1),
    "neg_": lambda out, _, __: out.neg_(),
    "fill_": lambda out, _, __: out.fill_(3),
    "zero_": lambda out, _, __: out[::2].zero_(),
    "copy_": lambda out, x, _: out.copy_(x),
    "sub out": lambda out, x, y: torch.sub(x, y, out=out),
    "maximum out": lambda out, x, y: torch.maximum(x, y, out=out),
    "masked_fill_": lambda out, x, y: out.masked_fill_(x > y, -2),
    "index_add_": lambda out, x, _: out.index_add_(0, every_other_row(x), x[::2]),
    "foreach": lambda out, x, _: torch._foreach_sub_([out], [x]),
}


@dataclass(frozen=True)
class View:
    buffer: int
    shape: tuple
    strides: tuple
    offset: int

    def of(self, buffers):
        return buffers[self.buffer].as_strided(self.shape, self.strides, self.offset)


@dataclass(frozen=True)
class Step:
    name: str
    views: tuple  # the one that is written in place comes first
    stream: int
    written: int  # a buffer

    def run(self, buffers):
        tensors = [view.of(buffers) for view in self.views]
        if self.name in OUT_OF_PLACE:
            buffers[self.written] = OUT_OF_PLACE[self.name](*tensors).float().flatten()
            return
        if not tensors[0].is_cpu:
            try:
                IN_PLACE[self.name](*tensors)
                return
            except RuntimeError as error:  # torch_npu refuses some overlaps itself
                assert "refer to a single memory location" in str(error)
        # Foothill reads the inputs as they were, whatever they overlap.
        IN_PLACE[self.name](tensors[0], *(x.clone() for x in tensors[1:]))


def random_view(draw, buffers, shape, is_written):
    rows, columns = shape
    layouts = [(columns, 1)] * 4 + [(1, rows), (columns + 3, 1), (2 * columns, 2)]
    strides = draw.choice(layouts if is_written else [*layouts, (0, 1), (1, 0), (1, 1)])
    extent = (rows - 1) * strides[0] + (columns - 1) * strides[1] + 1
    buffer = draw.choice([number for number, held in buffers.items() if len(held) >= extent])
    room = len(buffers[buffer]) - extent
    offset = min(draw.choice([0, 0, 1, columns, rows * columns, draw.randint(0, room)]), room)
    return View(buffer, shape, strides, offset)


def random_step(draw, buffers, shapes, stream):
    name, shape = draw.choice([*OUT_OF_PLACE, *IN_PLACE, *IN_PLACE]), draw.choice(shapes)
    views = [random_view(draw, buffers, shape, is_written=False) for _ in range(2)]
    if name in OUT_OF_PLACE:
        return Step(name, tuple(views), stream, len(buffers))
    target = random_view(draw, buffers, shape, is_written=True)
    if draw.random() < 0.2:
        views[0] = target
    return Step(name, (target, *views), stream, target.buffer)


def run_on_streams(steps, buffers, streams):
    """Forks from the first stream and joins it again. Between, a step waits only where it must."""
    for stream in streams[1:]:
        stream.wait_stream(streams[0])
    earlier = []
    for step in steps:
        used = {view.buffer for view in step.views}
        for other, its_buffers, event in earlier:
            if other.stream != step.stream and (other.written in used or step.written in its_buffers):
                streams[step.stream].wait_event(event)
        with torch.npu.stream(streams[step.stream]):
            step.run(buffers)
        earlier.append((step, used, streams[step.stream].record_event()))
    for stream in streams[1:]:
        streams[0].wait_stream(stream)


def delay(stream):
    """Lets work pile up behind it."""
    launch = ctypes.CDLL("libascendcl.so").aclrtLaunchHostFunc
    assert launch(ctypes.c_void_p(stream.npu_stream), ctypes.CDLL(None).usleep, ctypes.c_void_p(2000)) == 0


def run_program(seed):
    draw, streams = random.Random(seed), [torch.npu.Stream() for _ in range(STREAMS)]
    shapes = draw.sample(SHAPES, 2)
    length = 3 * max(rows * (columns + 3) for rows, columns in shapes)
    torch.manual_seed(seed)
    want = {number: torch.randint(-9, 10, (length,)).float() for number in range(3)}
    program, graphs = [], []
    with torch.npu.stream(streams[0]):
        got = {number: values.npu() for number, values in want.items()}
        for _ in range(5):
            steps, stream = [], 0
            for _ in range(draw.randint(1, 12)):
                stream = draw.randrange(STREAMS) if draw.random() < 0.4 else stream
                steps.append(random_step(draw, want, shapes, stream))
                steps[-1].run(want)
            program += steps
            if draw.random() < 0.4:
                graphs.append((graph := torch.npu.NPUGraph(), steps))
                graph.capture_begin()
                run_on_streams(steps, got, streams)
                graph.capture_end()
                graph.replay()
            else:
                delay(draw.choice(streams))
                run_on_streams(steps, got, streams)
            for graph, captured in draw.choices(graphs, k=draw.randrange(3)) if graphs else []:
                graph.replay()
                for step in captured:
                    step.run(want)
        wrong = [number for number, values in want.items() if not torch.equal(got[number].cpu(), values)]
    assert not wrong, "\n".join([f"seed {seed}: buffers {wrong} differ after", *map(str, program)])
    return {step.name for step in program}, len(graphs)


def run_programs(seeds):
    import torch_npu  # noqa: F401

    names, graphs = zip(*map(run_program, seeds))
    assert set().union(*names) == {*IN_PLACE, *OUT_OF_PLACE}
    assert sum(graphs) > len(seeds)


@pytest.mark.parametrize("count", [30, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("queue", "threads"), [(0, 3), (1, 1)])
def test_programs_give_the_cpus_results(queue, threads, count):
    run_fresh(
        run_programs,
        range(queue * count, (queue + 1) * count),
        TASK_QUEUE_ENABLE=queue,
        FOOTHILL_THREADS=threads,
    )


def test_the_checker_finds_nothing_in_them(tmp_path):
    run_fresh(run_programs, range(-20, 0), **checked(tmp_path))
    assert records(tmp_path, "calls")
    assert records(tmp_path, "finding") == []
