"""Whole programs that are interrupted, or that exit with work still queued."""

import re
import signal
import time

import pytest

from fuzz.programs import output_of, start

PROMPT_SECONDS = 30  # the jobs below would take hours, and a busy machine must pass too


def ended(script, interrupts=False, **variables):
    """Ctrl-C comes a second after the script's first line of output."""
    with start(script, **variables) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            if interrupts:
                time.sleep(1)
                process.send_signal(signal.SIGINT)
            began = time.monotonic()
            process.wait(timeout=PROMPT_SECONDS)
            print(f"ended {time.monotonic() - began:.1f} s later")
        finally:
            process.kill()
        return process.returncode, process.stdout.read(), process.stderr.read()


HANDLERS = """
import ctypes, signal
def handlers():
    actions = [ctypes.create_string_buffer(256) for _ in range(32)]
    for number, action in enumerate(actions):
        ctypes.CDLL(None).sigaction(number, None, action)
    return [action.raw[:8] for action in actions]
before = handlers()
from tiny_client import *
x = zeros(1 << 20)
run("Neg", x, x), synchronize()
print(handlers() == before)
"""


def test_no_signal_handler_is_installed():
    assert output_of(HANDLERS) == ["True"]


WAITS = """
from tiny_client import *
libc, done, statuses = CDLL(None), made(acl.aclrtCreateEvent), []
acl.aclrtLaunchHostFunc(None, libc.sleep, c_void_p(4))
acl.aclrtRecordEvent(done, None)
try:
    print("waiting")
    statuses.extend(map(lambda function, argument: function(argument), [{wait}], [{argument}]))
    libc.sleep(60)
except KeyboardInterrupt:
    print(acl.aclGetRecentErrMsg(), acl.aclrtSynchronizeStreamWithTimeout(None, 0))
"""


@pytest.mark.parametrize(
    ("wait", "argument"),
    [
        ("acl.aclrtSynchronizeStream", "None"),
        pytest.param("acl.aclrtSynchronizeEvent", "done", marks=pytest.mark.slow),
        pytest.param("acl.aclrtSynchronizeDevice", "None", marks=pytest.mark.slow),
    ],
)
def test_a_wait_outlasts_ctrl_c(wait, argument):
    assert ended(WAITS.format(wait=wait, argument=argument), interrupts=True) == (0, "None 0\n", "")


ENDLESS = """
from tiny_client import *
x, y = zeros(2048, 2048), zeros(2048, 2048)
print("working")
try:
    while True:
        run("Mm", x, x, y, 0)
except KeyboardInterrupt:
    synchronize()
    print("saved")
"""


def test_an_endless_loop_has_little_work_left_at_ctrl_c():
    assert ended(ENDLESS, interrupts=True) == (0, "saved\n", "")


LONG_JOB = """
import torch, torch_npu
x, steps = torch.eye(2048).npu(), torch.zeros(()).npu()
y = x @ x
y.cpu()
def work():
    torch.mm(x, x, out=y)
    steps.add_(y[7, 7])
graph = torch.npu.NPUGraph()
with torch.npu.graph(graph):
    work()
print("working")
try:
    for step in range(100_000):
        {step}
    steps.item()
except KeyboardInterrupt:
    print(steps.item() - step in (0, 1))
    raise
"""


@pytest.mark.slow
@pytest.mark.parametrize("queue", ["0", "1"])
@pytest.mark.parametrize("step", ["work()", "graph.replay()", "work(); torch.ones(9).npu()"])
def test_ctrl_c_stops_a_long_job_and_its_values_are_right(step, queue):
    status, output, errors = ended(LONG_JOB.format(step=step), interrupts=True, TASK_QUEUE_ENABLE=queue)
    assert (status, output) == (-signal.SIGINT, "True\n"), errors


UNRECORDED = """
from tiny_client import *
for layer in range(30):
    event = made(acl.aclrtCreateEventWithFlag, 0x20)
    check(acl.aclrtStreamWaitEvent(None, event))
print("exiting")
"""
UNRECORDED_IN_TORCH = """
import torch, torch_npu
torch.ones(1, device="npu")
for layer in range(30):
    torch.npu.ExternalEvent().wait()
print("exiting")
"""
DROPPED = "foothill: at exit, work that waits for an external event that nothing has recorded is dropped.\n"


@pytest.mark.parametrize(
    ("script", "errors"),
    [
        (UNRECORDED, ""),
        (UNRECORDED + "acl.aclFinalize()", DROPPED),
        pytest.param(UNRECORDED_IN_TORCH, DROPPED, marks=pytest.mark.slow),
    ],
    ids=["exit", "aclFinalize", "torch_npu"],
)
def test_an_exit_does_not_wait_for_an_event_that_nothing_can_record(script, errors):
    status, _, printed = ended(script)
    assert (status, re.findall("foothill: .*\n", printed)) == (0, errors.splitlines(True))


@pytest.mark.slow
def test_an_exit_that_takes_long_says_why():
    script = (
        "from tiny_client import *; print(); acl.aclrtLaunchHostFunc(None, CDLL(None).sleep, c_void_p(7))"
    )
    errors = "foothill: the exit is waiting for a host function.\n"
    assert ended(f"{script}; acl.aclFinalize()") == (0, "", errors)


def test_a_fault_that_nothing_waits_for_is_printed_at_exit():
    _, _, errors = ended("from tiny_client import *; print(); bad_index()")
    assert "nothing waited for it" in errors and "out of range" in errors
