"""Other releases of torch-npu than the one that the rest of the tests use. The slow tests download them."""

import asyncio
import ctypes
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from foothill import clients
from foothill.environment import LIBRARIES

HERE = Path(__file__).parent
ROOT = HERE.parents[3]

# What any of these wheels takes from CANN as it is loaded. One missing name makes `import torch` fail.
BOUND = set((HERE / "bound_at_load.txt").read_text().split())
NEEDED = {
    f"lib{name}.so"
    for name in ("acl_op_compiler", "acl_tdt_channel", "ascendcl", "ge_runner", "graph", "hccl")
}
CANN_SYMBOL = re.compile(r"acl|rt[A-Z]|Msprof|Hccl|hal[A-Z]|drv[A-Z]|_Z\w*?(2ge|4gert)\d")
NOT_CANN = re.compile(r"lib(torch|c10|tensorpipe|npu_profiler)|.*\.so\.\d")

# Each wheel, and the build of conda-forge's pytorch that it runs on. Its 2.14 has the wrong pybind11.
WHEELS = {
    "2.7.1": "==2.7.1 cpu_generic_*_2",
    "2.7.1.post11": "==2.7.1 cpu_generic_*_2",
    "2.9.0": "==2.9.1 cpu_generic_*",
    "2.9.0.post9": "==2.9.1 cpu_generic_*",
    "2.9.1": "==2.9.1 cpu_generic_*",
    "2.10.0": "==2.10.0 cpu_generic_*",
    "2.10.0.post7": "==2.10.0 cpu_generic_*",
    "2.12.0": "==2.12.1 cpu_*",
    "2.12.0.post3": "==2.12.1 cpu_*",
    "2.13.0": None,
    "2.14.0": None,
}
RUN = [version for version, pytorch in WHEELS.items() if pytorch]


def output_of(*command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def unpack_wheel(version, folder):
    output_of(sys.executable, "-m", "pip", "download", "--no-deps", "-d", folder, f"torch-npu=={version}")
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        # The headers are under a licence that forbids their use here.
        wheel.extractall(folder, [name for name in wheel.namelist() if "/include/" not in name])
    return folder


def install_pytorch(build, prefix):
    import rattler

    async def install():
        python = f"python {sys.version_info.major}.{sys.version_info.minor}.*"
        specs = [python, f"pytorch {build}", "numpy", "pyyaml"]
        found = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(found, prefix, show_progress=False)

    asyncio.run(install())
    # Before version 3, pybind11 keeps apart the modules of GCC 13 and of GCC 11, whose ABIs agree.
    bindings = prefix / "lib/libtorch_python.so"
    relabelled = bindings.read_bytes().replace(b"_cxxabi1018__", b"_cxxabi1016__")
    bindings.unlink()  # it is a link into the package cache
    bindings.write_bytes(relabelled)
    return prefix / "bin/python"


def demands(package):
    """The symbols and libraries of CANN that importing this torch_npu needs."""
    own = [package / f"lib/lib{name}.so" for name in ("torch_npu", "tensorpipe", "npu_profiler")]
    files = [*package.glob("_C.*.so"), *own]
    symbols = re.findall(r" U (\w+)", output_of("nm", "--dynamic", "--undefined-only", *files))
    libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", *files))
    return set(filter(CANN_SYMBOL.match, symbols)), {name for name in libraries if not NOT_CANN.match(name)}


def test_all_that_is_bound_at_load_exists():
    libraries = [ctypes.CDLL(LIBRARIES / name) for name in NEEDED]
    assert [name for name in BOUND if not any(hasattr(library, name) for library in libraries)] == []


def test_the_doctor_and_the_docs_name_the_releases_that_are_run():
    assert {clients.series(version) for version in RUN} == set(clients.ALSO_RUN)
    page = (ROOT / "docs/guide/pytorch.md").read_text()
    assert [version for version in WHEELS if version not in page] == []


@pytest.mark.slow
@pytest.mark.parametrize("version", WHEELS)
def test_the_record_covers_a_wheel(version, tmp_path):
    symbols, libraries = demands(unpack_wheel(version, tmp_path) / "torch_npu")
    assert symbols and symbols <= BOUND
    assert libraries == NEEDED


@pytest.fixture(scope="module")
def python_with(tmp_path_factory):
    installed = {}

    def python(build):
        if build not in installed:
            installed[build] = install_pytorch(build, tmp_path_factory.mktemp("pytorch"))
        return installed[build]

    return python


@pytest.mark.slow
@pytest.mark.parametrize("version", RUN)
def test_a_release_runs(version, python_with, tmp_path):
    path = os.pathsep.join([str(unpack_wheel(version, tmp_path)), str(ROOT / "python")])
    printed = output_of(python_with(WHEELS[version]), HERE / "workload.py", PYTHONPATH=path)
    assert f"torch-npu {version} agrees" in printed
