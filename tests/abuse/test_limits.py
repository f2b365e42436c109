"""Whole programs that run out of memory, are interrupted, or go on for long."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

CLIENT_FOLDER = Path(__file__).parents[1] / "product" / "site-packages"
PROMPT_SECONDS = 15  # the jobs below would take hours, and a busy machine must pass too


def start(script, **variables):
    path = os.pathsep.join(filter(None, [str(CLIENT_FOLDER), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, "-u", "-c", script],
        env=os.environ | variables | {"PYTHONPATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell makes its background jobs ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    )


def output_of(script):
    process = start(script)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output.splitlines()


MEMORY_TOOLS = """
import contextlib, resource

def megabytes(field):
    return int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize() / 2**20

@contextlib.contextmanager
def capped(spare):
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (int(megabytes(0) + spare) << 20, before[1]))
    try:
        yield
    except RuntimeError as error:
        print(type(error).__name__, "Failed to allocate memory" in str(error))
    resource.setrlimit(resource.RLIMIT_AS, before)
"""

STARVED = """
from tiny_client import *
x, y, order = zeros(1 << 23), zeros(1 << 23), zeros(1 << 23, dtype=9)
stream, small = new_stream(), zeros(1 << 16)
for job in (
    lambda: allocate(1 << 30),
    lambda: made(acl.aclrtMallocHost, c_size_t(1 << 30)),
    lambda: run("Neg", small, small, stream=stream),  # the stream's thread needs a stack
):
    with capped(1):
        job()
run("Neg", small, small, stream=stream)
with capped(1):
    run("Sort", x, 1, c_int64(0), 0, y, order, stream=stream)  # the kernel needs scratch memory
    synchronize()
run("Neg", small, small, stream=stream)
synchronize()
"""


def test_a_host_without_memory_gives_a_status_and_the_program_goes_on():
    assert output_of(MEMORY_TOOLS + STARVED) == ["RuntimeError True"] * 4


STARVED_TORCH = """
import torch, torch_npu
x = torch.ones(1 << 16).npu()
with capped(256):
    hoard = [torch.empty(1 << 24, device="npu") for _ in range(100)]
print(int((x + x).sum()))
"""


@pytest.mark.slow
def test_pytorch_sees_a_host_without_memory_as_a_full_device():
    first, second = output_of(MEMORY_TOOLS + STARVED_TORCH)
    assert first.startswith("OutOfMemoryError") and second == str(1 << 17)


TRAINING = """
import torch, torch_npu
from torch import nn
layers = nn.Embedding(32, 16), nn.LayerNorm(16), nn.GELU(), nn.Dropout(), nn.Linear(16, 32)
model = nn.Sequential(*layers).npu()
optimizer = torch.optim.AdamW(model.parameters())
for step in range(1, 100_001):
    tokens = torch.randint(32, (1 + step % 61,)).npu()
    loss = nn.functional.cross_entropy(model(tokens), tokens)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 5000 == 0:
        assert loss.item() < 3
        print(megabytes(1))
"""


@pytest.mark.slow
def test_resident_memory_is_flat_over_100_000_training_steps():
    first, *later = map(float, output_of(MEMORY_TOOLS + TRAINING))
    print(f"{first:.1f} MiB after 5,000 steps, and at most {max(later):.1f} after that")
    assert max(later) - first < 2


STEPS = """
from tiny_client import *
x, y, first, second = zeros(200, 200), zeros(200, 200), new_stream(), new_stream()
event = made(acl.aclrtCreateEvent)
for step in range(1, 6001):
    run("Neg", x, y, stream=first)
    acl.aclrtRecordEvent(event, first), acl.aclrtStreamWaitEvent(second, event)
    run("Softmax", y, c_int64(1), x, stream=second)
    acl.aclrtFree(allocate(4096))
    synchronize()
    if step in (1000, 6000):
        print(megabytes(1))
"""


def test_resident_memory_is_flat_over_a_few_thousand_steps():
    first, last = map(float, output_of(MEMORY_TOOLS + STEPS))
    assert last - first < 0.2


def interrupted(script, **variables):
    """Ctrl-C comes a second after the script's first line of output."""
    with start(script, **variables) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            began = time.monotonic()
            output, errors = process.communicate(timeout=PROMPT_SECONDS)
        finally:
            process.kill()
    print(f"ended {time.monotonic() - began:.1f} s after Ctrl-C")
    return process.returncode, output, errors


HELD = """
from tiny_client import *
libc, gate, done = CDLL(None), (c_int64 * 8)(), made(acl.aclrtCreateEvent)
libc.sem_init(gate, 0, 0)
acl.aclrtLaunchHostFunc(None, libc.sem_wait, gate)
acl.aclrtRecordEvent(done, None)
acl.aclrtLaunchHostFunc(None, libc.puts, message := c_char_p(b"the work ran"))
try:
    print("waiting")
    {wait}
except KeyboardInterrupt:
    libc.sem_post(gate)
    synchronize()
"""


@pytest.mark.parametrize(
    "wait",
    [
        "acl.aclrtSynchronizeStream(None)",
        pytest.param("acl.aclrtSynchronizeEvent(done)", marks=pytest.mark.slow),
        pytest.param("acl.aclrtSynchronizeDevice()", marks=pytest.mark.slow),
        "while True: acl.aclrtLaunchHostFunc(None, libc.free, None)",
    ],
    ids=["stream", "event", "device", "full queue"],
)
def test_ctrl_c_ends_a_wait_and_loses_no_work(wait):
    assert interrupted(HELD.format(wait=wait)) == (0, "the work ran\n", "")


LONG_JOB = """
import torch, torch_npu
x = torch.eye(4096).npu()
def work():
    for _ in range(500):
        torch.mm(x, x, out=y)
y = x @ x
y.cpu()
print("working")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "queue"),
    [
        ("while True: work()", "0"),
        ("work(); y.cpu()", "0"),
        ("work(); torch.npu.synchronize()", "1"),
        ("work()", "0"),
    ],
    ids=["queueing", "reading", "with the client's queue", "exiting"],
)
def test_ctrl_c_stops_a_long_job(ending, queue):
    status, _, errors = interrupted(LONG_JOB + ending, TASK_QUEUE_ENABLE=queue)
    assert status == -signal.SIGINT, errors
    assert "foothill: interrupted" in errors
