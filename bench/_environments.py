"""Virtual environments for the clients that cannot share ours, for the benchmarks and the slow tests.

They are kept in build/environments. Needs Foothill's environment.
"""

import asyncio
import fcntl
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import rattler

ROOT = Path(__file__).parents[1]
VLLM_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# vLLM would otherwise report its use, and probe an outside address to learn its own.
ON_LOOPBACK = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
}


def _made(
    name: str, commands: str, finish: Callable[[Path], None] | None = None
) -> tuple[Path, dict[str, str]]:
    """Its folder, and the variables under which `python` is its own."""
    folder = ROOT / "build" / "environments" / name
    folder.mkdir(parents=True, exist_ok=True)
    variables = os.environ | {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamp = folder / "installed"
        if not stamp.exists() or stamp.read_text() != commands:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run(
                ["bash", "-ec", commands], env=variables | {"PIP_QUIET": "1"}, cwd=folder, check=True
            )
            if finish:
                finish(folder)
            stamp.write_text(commands)
    return folder, variables


def mindspore() -> dict[str, str]:
    """It is a download of 800 MB."""
    return _made("mindspore", 'pip install mindspore==2.10.0 "numpy<2"')[1]


async def _install_torchvision(prefix: Path) -> None:
    """conda-forge's CPU build, since not every machine reaches PyTorch's index."""
    specs = ["torchvision ==0.28.0 cpu*", f"python {sys.version_info.major}.{sys.version_info.minor}.*"]
    solution = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    wanted = [record for record in solution if record.name.normalized in ("torchvision", "libstdcxx")]
    await rattler.install(wanted, prefix, show_progress=False)


def _finish_vllm(folder: Path) -> None:
    # vLLM's own dependencies may have brought PyPI's.
    subprocess.run([folder / "bin/pip", "uninstall", "--quiet", "--yes", "torchvision"], check=True)
    asyncio.run(_install_torchvision(folder))
    files = ["--include", "*.json", "--include", "*.safetensors"]
    subprocess.run([folder / "bin/hf", "download", VLLM_MODEL, *files], check=True)


def vllm() -> dict[str, str]:
    """Made by the guide's commands."""
    commands = re.findall(
        r"```sh\n(pip install.*?)```", (ROOT / "docs/guide/vllm.md").read_text(), re.DOTALL
    )[0]
    folder, variables = _made("vllm", re.sub(r" torchvision==\S+", "", commands), _finish_vllm)
    own = {
        "FOOTHILL_PYTHON": str(folder / "bin/python"),
        "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{ROOT / 'python'}",
        "LD_LIBRARY_PATH": f"{os.environ['LD_LIBRARY_PATH']}:{folder / 'lib'}",
        "TRITON_CACHE_DIR": str(folder / "triton"),
        "VLLM_CACHE_ROOT": str(folder / "cache"),
    }
    return variables | ON_LOOPBACK | own
