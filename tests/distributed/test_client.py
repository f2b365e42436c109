"""Jobs of torch.distributed, through torch-npu."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from harness.hccl import VARIABLES, at_once
from harness.processes import Worker

HERE = Path(__file__).parent
SECONDS = 600
WAYS = ["ddp", "fsdp", "tensor_parallel", "pipeline"]


def run(*command, **variables):
    """Gives the status and the output. Whatever it starts ends with it."""
    environment = os.environ | {name: str(value) for name, value in (VARIABLES | variables).items()}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "env": environment}
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            output = process.communicate(timeout=SECONDS)[0]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)  # torchrun passes it on to its ranks
    return process.returncode, output


def foothill_run(*arguments):
    return [sys.executable, "-m", "foothill", "run", *arguments]


def torchrun(ranks, script, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    return [*launcher, f"--nproc-per-node={ranks}", HERE / script, *arguments]


def in_client(script, store, rank, *arguments):
    import runpy

    runpy.run_path(str(HERE / script))["main"](*arguments, init_method=store, rank=rank, world_size=2)


@contextlib.contextmanager
def two_ranks(**variables):
    """Gives a function that calls one of this file's in both, with the rank among its arguments."""
    workers = [Worker(LOCAL_RANK=rank, **VARIABLES | variables) for rank in range(2)]

    def call(function, script, store, *arguments):
        target = ("harness.processes:call_in_file", __file__, function.__name__)
        return at_once(
            *(
                partial(worker.call, *target, (script, store.as_uri(), rank, *arguments))
                for rank, worker in enumerate(workers)
            )
        )

    try:
        yield call
    finally:
        for worker in workers:
            worker.close()


def test_two_ranks_make_every_call_train_with_ddp_and_run_fused_layers(tmp_path):
    with two_ranks() as call:
        assert call(in_client, "client_calls.py", tmp_path / "calls") == [None, None]
        assert call(in_client, "training.py", tmp_path / "training", "ddp") == [None, None]
        assert call(in_client, "fused_layers.py", tmp_path / "fused") == [None, None]


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["910B", "950"])
def test_every_operator_that_holds_a_collective(chip, tmp_path):
    with two_ranks(FOOTHILL_CHIP=chip) as call:
        assert call(in_client, "client_table.py", tmp_path / "store") == [None, None]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["refused", "faulty"])
def test_one_bad_rank_leaves_none_waiting(kind, tmp_path):
    with two_ranks(TORCH_HCCL_ASYNC_ERROR_HANDLING=0) as call:
        assert call(in_client, "bad_rank.py", tmp_path / "store", kind) == [None, None]


@pytest.mark.slow
def test_checked_fused_layers_have_no_finding(tmp_path):
    report = tmp_path / "report.json"
    options = ["--check", "--devices=2", "--report", report]
    status, output = run(*foothill_run(*options, *torchrun(2, "fused_layers.py")))
    assert status == 0, output
    found = json.loads(report.read_text())
    assert [finding for finding in found["findings"] if finding["check"] != "unconfirmed"] == []
    assert found["operators"]["aclnnMoeDistributeCombineV4"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["A3", "950"])
def test_chips_on_which_the_client_takes_other_routes(chip, tmp_path):
    with two_ranks(FOOTHILL_CHIP=chip) as call:
        assert call(in_client, "client_calls.py", tmp_path / "calls") == [None, None]


@pytest.mark.slow
def test_four_ranks_train_in_every_way():
    status, output = run(*foothill_run("--devices=4", *torchrun(4, "training.py", *WAYS)))
    assert status == 0, output
    assert output.count("matches") == 4 * len(WAYS)


@pytest.mark.slow
def test_a_checked_job_has_no_finding_and_its_collectives_show(tmp_path):
    report, trace = tmp_path / "report.json", tmp_path / "trace.json"
    options = ["--check", "--devices=2", "--report", report, "--trace", trace]
    ways = [way for way in WAYS if way != "pipeline"]  # which infers its shapes by computing on torch.empty
    status, output = run(*foothill_run(*options, *torchrun(2, "training.py", *ways)))
    assert status == 0, output
    found = json.loads(report.read_text())
    assert [finding for finding in found["findings"] if finding["check"] != "unconfirmed"] == []
    for name in ["HcclAllReduce", "HcclBroadcast", "HcclAllGather", "HcclReduceScatter"]:
        assert found["operators"][name] > 0
        assert f'"{name}"' in trace.read_text()


# The script's own network has only a loopback, so a fixed port is free.
ALONE = ["unshare", "--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def needs_namespaces():
    status, output = run("sh", "-c", '"$@"', "-", *ALONE, "ip", "link", "add", "type", "veth")
    if status != 0:
        pytest.skip(f"This machine gives a user no network namespaces: {output}")


@pytest.mark.slow
def test_accelerate_launch():
    needs_namespaces()
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    job = foothill_run("--devices=2", *launch, HERE / "training.py", "accelerate")
    status, output = run(*ALONE, "sh", "-c", 'ip link set lo up && exec "$@"', "-", *job)
    assert status == 0, output
    assert output.count("matches") == 2


@pytest.mark.slow
@pytest.mark.parametrize("script", ["client_calls.py", "ports.py"])
def test_two_hosts(script):
    needs_namespaces()
    job = foothill_run("--devices=2", HERE / script)
    status, output = run(*ALONE, "bash", HERE / "two_hosts.sh", *job)
    assert status == 0, output
    assert output.count("all right") == 3


@pytest.mark.slow
def test_a_disagreement_ends_the_job_with_its_message():
    status, output = run(*foothill_run("--devices=2", *torchrun(2, "disagreement.py")))
    assert status != 0
    assert (
        "rank 0 called HcclAllReduce(count 4, DT_FLOAT, sum), but rank 1 called HcclAllReduce(count 5"
        in output
    )
