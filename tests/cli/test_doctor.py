import re
import shlex
import subprocess
import sys

import pytest

from foothill import clients

PIP = [sys.executable, "-m", "pip", "install"]
CPU_TORCH = ["torch==2.13.0+cpu", "--extra-index-url", "https://download.pytorch.org/whl/cpu"]


def finding(result, subject):
    """The verdict, the text and the words of the mending command."""
    verdict, text, mend = re.search(
        rf"^  (\w+) +{subject} +(.*)\n(?: +\$ (.*))?", result.stdout, re.M
    ).groups("")
    return verdict, text, shlex.split(mend)


def test_the_development_environment_is_healthy(foothill):
    result = foothill("doctor")
    assert result.returncode == 0
    for subject in ("libraries", "settings", "torch-npu", "mindiesd", "triton"):
        assert finding(result, subject)[0] == "ok"


@pytest.mark.parametrize(
    ("version", "fields", "cause"),
    [
        ("2.13.0", {"cuda": "13.0"}, "CUDA build"),
        ("2.13.0+rocm7.0", {"cuda": None, "hip": "7.0"}, "ROCm build"),
        ("2.14.1+cpu", {"cuda": None}, "does not match torch 2.14.1"),
    ],
)
def test_the_wrong_torch(site, version, fields, cause):
    site.add("torch", version, **fields)
    site.add("torch_npu", "2.13.0")
    result = site.foothill("doctor")
    verdict, text, mend = finding(result, "torch-npu")
    assert (result.returncode, verdict, mend) == (1, "fault", [*PIP, "torch-npu==2.13.0", *CPU_TORCH])
    assert cause in text


@pytest.mark.parametrize(
    ("torch", "client", "expected", "standing"),
    [
        ("2.7.1+cpu", "2.7.1.post2", "ok", "passes a short check"),
        ("2.12.1", "2.12.0", "ok", "passes a short check"),
        ("2.14.0+cpu", "2.14.0", "note", "has not been run"),
    ],
)
def test_other_releases(site, torch, client, expected, standing):
    site.add("torch", torch)
    site.add("torch_npu", client)
    verdict, text, _ = finding(site.foothill("doctor"), "torch-npu")
    assert verdict == expected and standing in text


def test_a_torch_with_another_pybind11(site):
    for module, library, abi in ("torch", "torch_python", "v11_gcc"), ("torch_npu", "torch_npu", "v12_gcc"):
        site.add(module, "2.13.0")
        (site.folder / module / "lib").mkdir()
        (site.folder / module / f"lib/lib{library}.so").write_text(f"\0__pybind11_internals_{abi}__\0")
    verdict, text, mend = finding(site.foothill("doctor"), "torch-npu")
    assert (verdict, mend) == ("fault", [*PIP, "torch-npu==2.13.0", *CPU_TORCH])
    assert "v11_gcc" in text and "v12_gcc" in text


def test_missing_clients_are_no_fault(site):
    result = site.foothill("doctor")
    assert result.returncode == 0
    assert finding(result, "torch-npu")[2] == [*PIP, "torch-npu==2.13.0", *CPU_TORCH]


def test_mindiesd_needs_what_it_does_not_declare(site):
    site.add("torch", "2.13.0+cpu")
    site.add("torch_npu", "2.13.0")
    site.add("mindiesd")
    verdict, _, mend = finding(site.foothill("doctor"), "mindiesd")
    assert (verdict, mend) == (
        "note",
        [*PIP, "torch-npu==2.13.0", "mindiesd==3.1.0", "einops", "safetensors"],
    )


@pytest.mark.parametrize(
    ("release", "library", "cause", "options"),
    [
        (None, "ours", "is not installed", []),
        ("3.2.0", "ours", "3.2.0 is not the release", []),
        (clients.TRITON_RELEASE, "another", "installed over", ["--force-reinstall", "--no-deps"]),
    ],
)
def test_a_triton_that_cannot_be_used(site, tmp_path, release, library, cause, options):
    site.add("triton")
    (site.folder / "triton/_C").mkdir()
    (site.folder / "triton/_C/libtriton.so").write_text(library)
    if release:
        (record := site.folder / f"triton_ascend-{release}.dist-info").mkdir()
        (record / "RECORD").write_text("triton/_C/libtriton.so,sha256=,4\n")
    verdict, text, mend = finding(site.foothill("doctor"), "triton")
    assert (verdict, mend) == ("note", [*PIP, *options, f"triton-ascend=={clients.TRITON_RELEASE}"])
    assert cause in text

    command = [sys.executable, "-S", "-m", "foothill.triton", "link", tmp_path / "kernel.o"]
    linked = subprocess.run(command, cwd=site.folder, capture_output=True, text=True)
    assert linked.returncode == 1 and cause in linked.stderr


def test_each_fault_of_an_environment_for_vllm(site):
    assert "vllm" not in site.foothill("doctor").stdout
    for module in "vllm_ascend", "vllm", "torchvision":
        site.add(module)
    (site.folder / "vllm/_C_stable_libtorch.abi3.so").touch()
    (site.folder / "torchvision/_C.so").write_bytes(b"\0libc10_cuda.so\0")
    result = site.foothill("doctor")
    faults = dict(re.findall(r"fault +vllm +(.*)\n +\$ (.*)", result.stdout))
    assert result.returncode == 1
    assert "VLLM_TARGET_DEVICE=empty" in faults.pop("vllm is built for a GPU")
    assert "torchvision==0.28.0+cpu" in faults.pop("torchvision is a CUDA build")
    assert list(faults) == ["triton-ascend is not installed"]


@pytest.mark.parametrize("variable", ["FOOTHILL_CHIP", "FOOTHILL_THREADS", "ASCEND_RT_VISIBLE_DEVICES"])
def test_a_malformed_variable(foothill, monkeypatch, variable):
    monkeypatch.setenv(variable, '[bold]"\udcff')
    result = foothill("doctor")
    verdict, text, mend = finding(result, "settings")
    assert (result.returncode, verdict, mend) == (1, "fault", ["unset", variable])
    assert '[bold]"' in text


def test_a_library_that_does_not_load(site):
    (site.toolkit / "lib64" / "libfoothill.so").unlink()
    result = site.foothill("doctor")
    verdict, text, _ = finding(result, "libraries")
    assert (result.returncode, verdict) == (1, "fault")
    assert "libfoothill.so" in text
    assert "foothill doctor" in site.foothill("run", "true").stderr


def test_users_are_told_to_install_the_versions_that_are_tested(pytestconfig):
    tested = (pytestconfig.rootpath / "requirements-dev.txt").read_text()
    for requirements in clients.REQUIREMENTS.values():
        assert all(requirement in tested for requirement in requirements.values())
