"""What is installed of PyTorch and the Ascend clients, found without importing any of them."""

import importlib.util
import mmap
import re
import runpy
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

TORCH_VERSION = "2.13.0"
# These pass the short check in tests/clients/pytorch/releases.
ALSO_RUN = ("2.7", "2.9", "2.10", "2.12")
# Where this wheel keeps a kernel's Linalg, and what that holds, are not documented.
TRITON_RELEASE = "3.6.0.post4"
VLLM_RELEASE = "0.35.0"
TORCHVISION_VERSION = "0.28.0"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"

# Module names and their requirements. mindiesd imports einops and safetensors without declaring them.
REQUIREMENTS = {
    "torch_npu": {"torch_npu": f"torch-npu=={TORCH_VERSION}"},
    "mindiesd": {"mindiesd": "mindiesd==3.1.0", "einops": "einops", "safetensors": "safetensors"},
}
ACCELERATORS = {"cuda": "CUDA", "hip": "ROCm", "xpu": "XPU"}


def _folder(module: str) -> Path | None:
    spec = importlib.util.find_spec(module)
    return Path(spec.origin).parent if spec and spec.origin else None


def _version_file(module: str) -> dict[str, Any]:
    folder = _folder(module)
    return runpy.run_path(str(folder / "version.py")) if folder else {}


def _pybind11_abi(module: str, library: str) -> str | None:
    """The name under which a library shares its classes with others that pybind11 has wrapped."""
    folder = _folder(module)
    if folder is None:
        return None
    try:
        with (
            (folder / "lib" / library).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents,
        ):
            found = re.search(rb"__pybind11_internals_(v\d+_\w+?)__", contents)
            return found[1].decode() if found else None
    except (OSError, ValueError):
        return None


def series(version: str) -> str:
    """2.9.0.post2 and 2.9.1+cpu are both of series 2.9."""
    return ".".join(re.findall(r"\d+", version)[:2])


def version(module: str) -> str | None:
    """The installed version of torch or torch_npu."""
    return _version_file(module).get("__version__")


def triton_folder() -> Path | None:
    return _folder("triton")


class Problem(NamedTuple):
    cause: str
    command: str  # which mends it


def _triton_install(*options: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", *options, f"triton-ascend=={TRITON_RELEASE}"])


def triton_problem() -> Problem | None:
    """Why Triton kernels cannot be compiled, or None if nothing speaks against it."""
    folder = triton_folder()
    record = next(folder.parent.glob("triton_ascend-*.dist-info"), None) if folder else None
    if folder is None or record is None:
        return Problem("triton-ascend is not installed", _triton_install())
    release = record.name.removeprefix("triton_ascend-").removesuffix(".dist-info")
    if release != TRITON_RELEASE:
        cause = f"triton-ascend {release} is not the release that Foothill is tested with"
        return Problem(cause, _triton_install())
    # Both wheels own the package, and the one that is installed last wins.
    library = folder / "_C" / "libtriton.so"
    listed = f",{library.stat().st_size}" if library.exists() else "missing"
    entries = (record / "RECORD").read_text().splitlines()
    if not any(entry.startswith("triton/_C/libtriton.so,") and entry.endswith(listed) for entry in entries):
        cause = "another triton has been installed over triton-ascend"
        return Problem(cause, _triton_install("--force-reinstall", "--no-deps"))
    return None


def has_vllm_ascend() -> bool:
    return _folder("vllm_ascend") is not None


def vllm_problems() -> Iterator[Problem]:
    """Each thing that would stop vllm-ascend at its start."""
    pip = [sys.executable, "-m", "pip", "install"]
    vllm = _folder("vllm")
    if vllm is None or any(vllm.glob("_C*.so")):
        options = ["--force-reinstall", "--no-deps"] if vllm else []
        command = shlex.join(
            [*pip, *options, "--no-build-isolation", "--no-binary", "vllm", f"vllm=={VLLM_RELEASE}"]
        )
        variables = (
            f"TORCH_DEVICE_BACKEND_AUTOLOAD=0 VLLM_TARGET_DEVICE=empty VLLM_VERSION_OVERRIDE={VLLM_RELEASE}"
        )
        yield Problem(
            "vllm is built for a GPU" if vllm else "vllm is not installed", f"{variables} {command}"
        )
    vision = _folder("torchvision")
    if vision is None or any(b"libc10_cuda.so" in path.read_bytes() for path in vision.glob("_C*.so")):
        cause = "torchvision is a CUDA build" if vision else "torchvision is not installed"
        wanted = [f"torchvision=={TORCHVISION_VERSION}+cpu", "--extra-index-url", CPU_INDEX]
        yield Problem(cause, shlex.join([*pip, "--no-deps", *wanted]))
    if problem := triton_problem():
        yield problem


def is_installed(client: str) -> bool:
    """Whether "torch_npu" or "mindiesd" is installed, with the packages that it does not declare."""
    return all(_folder(module) for module in REQUIREMENTS[client])


def conflict() -> str | None:
    """Why torch_npu cannot be imported beside the installed torch, or None if nothing speaks against it."""
    torch, client = _version_file("torch"), version("torch_npu")
    if not torch:
        return f"torch-npu {client} is installed without torch" if client else None
    for field, accelerator in ACCELERATORS.items():
        if torch.get(field):
            return f"torch {torch['__version__']} is a {accelerator} build, but torch-npu needs the CPU build"
    if client and series(client) != series(torch["__version__"]):
        return f"torch-npu {client} does not match torch {torch['__version__']}: they must be of one series"
    return None


def binary_conflict() -> str | None:
    """Why importing torch_npu would crash beside a torch that others built. It reads both libraries."""
    client, torch = (
        _pybind11_abi("torch_npu", "libtorch_npu.so"),
        _pybind11_abi("torch", "libtorch_python.so"),
    )
    if client and torch and client != torch:
        return f"torch-npu needs a torch whose pybind11 ABI is {client}, but this build's is {torch}"
    return None


def install_command(client: str = "torch_npu") -> str:
    """The shell command that gives this Python a working "torch_npu" or "mindiesd"."""
    packages = list((REQUIREMENTS["torch_npu"] | REQUIREMENTS[client]).values())
    cpu_build = f"{TORCH_VERSION}+cpu"
    if version("torch") != cpu_build:
        # Left to itself, pip takes PyPI's torch, which is a CUDA build.
        packages += [f"torch=={cpu_build}", "--extra-index-url", CPU_INDEX]
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])
