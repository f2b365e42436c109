"""vLLM and vllm-ascend, in an environment that is made by the guide's commands and then kept."""

import asyncio
import fcntl
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import rattler

from harness.journal import checked, records

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
GUIDE = ROOT / "docs/guide/vllm.md"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# vLLM would otherwise report its use, and probe an outside address to learn its own.
ON_LOOPBACK = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
}


async def install_torchvision(prefix):
    """conda-forge's CPU build, since not every machine reaches PyTorch's index."""
    specs = ["torchvision ==0.28.0 cpu*", f"python {sys.version_info.major}.{sys.version_info.minor}.*"]
    solution = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    wanted = [record for record in solution if record.name.normalized in ("torchvision", "libstdcxx")]
    await rattler.install(wanted, prefix, show_progress=False)


@pytest.fixture(scope="session")
def environment(pytestconfig):
    folder = pytestconfig.cache.mkdir("vllm")
    variables = os.environ | {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
    commands = re.search(r"```sh\n(pip install.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    commands = re.sub(r" torchvision==\S+| --extra-index-url \S+", "", commands)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamp = folder / "installed"
        if not stamp.exists() or stamp.read_text() != commands:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run(["bash", "-ec", commands], env=variables, cwd=folder, check=True)
            asyncio.run(install_torchvision(folder))
            subprocess.run(
                [folder / "bin/hf", "download", MODEL, "--include", "*.json", "--include", "*.safetensors"],
                check=True,
            )
            stamp.write_text(commands)
    return (
        variables
        | ON_LOOPBACK
        | {
            "FOOTHILL_PYTHON": str(folder / "bin/python"),
            "LD_LIBRARY_PATH": f"{os.environ['LD_LIBRARY_PATH']}:{folder / 'lib'}",
            "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{ROOT / 'python'}",
            "TRITON_CACHE_DIR": str(folder / "triton"),
            "VLLM_CACHE_ROOT": str(folder / "cache"),
        }
    )


def error_of(scenario, folder, variables):
    command = ["python", HERE / "scenarios.py", scenario]
    variables = variables | {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"}  # as vllm-ascend's offline examples set
    done = subprocess.run(
        command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, done.stdout[-6000:]
    return max(json.loads((folder / "errors.json").read_text()))


# In log-probability. 16-bit logits of about 4 have a step of 0.004 in fp16, and of 0.03 in bf16.
FP16, BF16, INT8 = 0.03, 0.1, 0.25
TOLERANCES = {
    **dict.fromkeys(
        ["llama", "qwen3", "qwen3_moe", "qwen2_5_vl", "cached_and_chunked", "sleep", "lora"], FP16
    ),
    **dict.fromkeys(["speculative", "tensor_parallel", "expert_parallel"], FP16),
    "deepseek_v3": BF16,
    "w8a8": INT8,
    "w8a8_moe": INT8,
}


@pytest.mark.parametrize("scenario", TOLERANCES)
def test_a_small_model_agrees_with_transformers(environment, tmp_path, scenario):
    assert error_of(scenario, tmp_path, environment | {"FOOTHILL_DEVICES": "2"}) < TOLERANCES[scenario]


@pytest.mark.parametrize("scenario", ["qwen3", "qwen3_moe"])
def test_the_checker_finds_nothing(environment, tmp_path, scenario):
    assert error_of(scenario, tmp_path, environment | checked(tmp_path)) < FP16
    assert records(tmp_path, "finding") == []


def test_the_server_at_its_default_settings(environment, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with (tmp_path / "log").open("w") as log:
        command = ["vllm", "serve", MODEL, "--host", "127.0.0.1", "--port", port]
        server = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 1200
        while "startup complete" not in (text := (tmp_path / "log").read_text()):
            assert server.poll() is None and time.monotonic() < deadline, text[-6000:]
            time.sleep(1)
        subprocess.run(["python", HERE / "openai_client.py", port, MODEL], env=environment, check=True)
        family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
        assert sum(process.memory_info().rss for process in family) < 5 * 2**30
    finally:
        server.terminate()
        status = server.wait(60)
    assert status == 0
