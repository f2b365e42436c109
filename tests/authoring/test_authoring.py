"""Source files in the vendor's style, compiled as their authors would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.processes import Worker

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "custom_operator"
HEADERS = """
    opdev/common_types opdev/make_op_executor opdev/op_def opdev/op_dfx opdev/op_executor opdev/op_log
    opdev/platform opdev/aicpu/aicpu_task aclnn_kernels/contiguous aclnn_kernels/slice
    aclnn_kernels/common/op_error_check level0/broadcast_to level0/squeeze level0/unsqueeze op_api/aclnn_util
    op_api/aclnn_check scatter register/op_def_registry graph/utils/type_utils
"""


def output_of(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert finished.returncode == 0, finished.stderr
    return finished


def flags(option):
    return output_of(sys.executable, "-m", "foothill", "env", option).stdout.split()


@pytest.fixture(scope="module")
def vendor_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vendor")
    library = folder / "op_api" / "lib" / "libcust_opapi.so"
    library.parent.mkdir(parents=True)
    options = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,--no-undefined"]
    output_of("g++", *options, *flags("--cflags"), HERE / "operators.cpp", "-o", library, *flags("--libs"))
    return folder


def in_worker(function, folder, **variables):
    worker = Worker(ASCEND_CUSTOM_OPP_PATH=folder, **variables)
    try:
        return worker.call(f"authoring.authored:{function}")
    finally:
        worker.close()


@pytest.mark.parametrize(
    "function",
    [
        "building_blocks",
        "chains_need_no_workspace",
        "slices_on_each_engine",
        "offsets_in_device_memory",
        "ignored_failures_reach_phase_two",
        "host_kernel_faults",
        "host_kernel_by_name",
        "host_kernel_never_runs_on_the_caller",
        "scatter_update",
        "repeated_at_other_addresses",
        "authors_checks",
        "registered_inference_replaces_the_built_in",
    ],
)
def test_authored(function, vendor_folder):
    in_worker(function, vendor_folder)


def test_a_host_kernel_saturates_only_what_it_writes(vendor_folder):
    in_worker("host_kernel_saturates_only_what_it_writes", vendor_folder, FOOTHILL_CHIP="310P")


def test_a_library_that_cannot_be_loaded_is_named(tmp_path):
    library = tmp_path / "op_api" / "lib" / "libcust_opapi.so"
    library.parent.mkdir(parents=True)
    source = """
        #include "register/op_def_registry.h"
        extern int missing;
        FOOTHILL_HOST_KERNEL(Abs, [](const foothill::KernelContext&) { ++missing; });
    """
    options = ["-shared", "-fPIC", *flags("--cflags"), "-xc++", "-", "-o", library, *flags("--libs")]
    output_of("g++", *options, input=source)
    in_worker("library_that_cannot_be_loaded", tmp_path)


@pytest.mark.parametrize(
    ("chip", "expected"),
    [
        ("310P", "Ascend310P"),
        ("910", "Ascend910"),
        ("910B", "Ascend910B bf16"),
        ("A3", "Ascend910_93 bf16"),
        ("950", "Ascend950 bf16 registers"),
    ],
)
def test_platform(chip, expected, vendor_folder):
    assert in_worker("platform", vendor_folder, FOOTHILL_CHIP=chip) == f"{expected} FRACTAL_NZ"


def test_each_header_brings_the_whole_interface():
    command = ["g++", "-std=c++17", "-MM", "-x", "c++", *flags("--cflags"), "-"]
    for header in HEADERS.split():
        assert "foothill/authoring.h" in output_of(*command, input=f'#include "{header}.h"').stdout, header


def test_the_example_is_called_from_pytorch(tmp_path):
    cmake = shutil.which("cmake", path=Path(sys.executable).parent)
    output_of(sys.executable, "-m", "foothill", "run", cmake, "-S", EXAMPLE, "-B", tmp_path)
    output_of(cmake, "--build", tmp_path)
    variables = os.environ | {
        "ASCEND_CUSTOM_OPP_PATH": str(tmp_path / "my_operators"),
        "ASCEND_GLOBAL_LOG_LEVEL": "1",
    }
    called = output_of(sys.executable, "-m", "foothill", "run", EXAMPLE / "call.py", env=variables)
    assert called.stdout == "[-1.5, -0.5, 0.0, 0.5, 1.5]\n"
    assert "call aclnnSoftshrink, as an author defines it" in called.stderr
