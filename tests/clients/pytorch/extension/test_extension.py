"""A C++ extension, built by torch-npu's own NpuExtension."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness.processes import run_fresh

HERE = Path(__file__).parent
SETUP = """
import os, sys, setuptools
from torch.utils.cpp_extension import BuildExtension
from torch_npu.utils.cpp_extension import NpuExtension

toolkit = os.environ["ASCEND_HOME_PATH"]
extension = NpuExtension(
    "binding",
    [sys.argv.pop(1)],
    include_dirs=[f"{toolkit}/include"],
    library_dirs=[f"{toolkit}/lib64", "."],
    libraries=["opapi", "nnopbase", "twice"],
    runtime_library_dirs=[os.getcwd()],
    extra_compile_args=["-O0", "-g0"],
)
setuptools.setup(name="binding", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""


def call_it(folder):
    import torch
    import torch_npu  # noqa: F401

    sys.path.insert(0, folder)
    import binding

    x = torch.arange(-128.0, 128.0)
    assert binding.twice_abs(x.npu() + 1).cpu().equal(2 * (x + 1).abs())


@pytest.mark.slow
def test_it_calls_an_operator_and_launches_a_kernel(tmp_path):
    subprocess.run(["bisheng", "-shared", HERE / "twice.asc", "-o", tmp_path / "libtwice.so"], check=True)
    build = [sys.executable, "-c", SETUP, HERE / "binding.cpp", "build_ext", "--inplace"]
    subprocess.run(build, cwd=tmp_path, check=True)
    run_fresh(call_it, str(tmp_path))
