"""SmolLM2 in vLLM with graphs, beside transformers on the CPU in the faster of fp32 and bf16."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from rich.console import Console

from bench import _environments
from bench._verdict import verdict

TARGET = 1.5


def _seconds_to_start(folder: str) -> float:
    command = ["vllm", "serve", _environments.VLLM_MODEL, "--host", "127.0.0.1", "--port", "0"]
    start = time.monotonic()
    with subprocess.Popen(
        command,
        env=_environments.vllm(),
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as server:
        is_up = any("startup complete" in line for line in server.stdout or [])
        seconds = time.monotonic() - start
        server.terminate()
        server.communicate()
    if not is_up:
        raise RuntimeError("The server ended before it was ready.")
    return seconds


def run(console: Console, only: str) -> bool:
    if only in "start":
        with tempfile.TemporaryDirectory() as folder:
            _seconds_to_start(folder)  # fills the caches of kernels and graphs
            console.print(f" With warm caches, the server starts in {_seconds_to_start(folder):.0f} s.")
    if only not in "smollm2":
        return True
    with tempfile.TemporaryDirectory() as folder:
        command = ["python", "-P", str(Path(__file__).with_name("_vllm_timing.py")), _environments.VLLM_MODEL]
        variables = _environments.vllm() | {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"}
        subprocess.run(command, env=variables, cwd=folder, capture_output=True, check=True)
        rows = json.loads(Path(folder, "rates.json").read_text())
    console.print(f" {'tokens a second':<18}{'npu':>8}{'cpu':>8}{'speed':>9}{'target':>8}")
    for batch, ours, theirs, is_right in rows:
        console.print(
            f" {f'batch {batch}':<18}{ours:>8.1f}{theirs:>8.1f}{ours / theirs:>8.2f}x{TARGET:>7.1f}x"
            f"  {verdict(ours / theirs >= TARGET, is_right)}"
        )
    return all(is_right for *_, is_right in rows)
