"""The three ways to build, as users would."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness.journal import checked, records
from harness.processes import run_fresh

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "ascendc_operator"
GUIDE = (HERE.parents[1] / "docs" / "guide" / "ascend-c.md").read_text()


def command(*words, **options):
    return subprocess.run(words, capture_output=True, text=True, **options)


def succeeds(*words):
    done = command(*words)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("a space") / "silu")
    succeeds("foothill", "build", folder)
    return folder


@pytest.fixture
def project(built, tmp_path):
    """A copy whose objects are cached, with a function that edits one of its sources and builds it."""

    def edit(side, pattern, replacement):
        path = built / side / "silu.cpp"
        kept = path.read_text()
        path.write_text(re.sub(pattern, replacement, kept))
        try:
            shutil.copytree(built / "build_out", tmp_path / "out")
            return command("foothill", "build", built, "--output", tmp_path / "out")
        finally:
            path.write_text(kept)

    return edit


def silu_in_every_way():
    import torch
    import torch_npu  # noqa: F401

    silu = torch.nn.functional.silu
    x = torch.linspace(-6, 6, 200_002)
    for given in x, x.half(), x[:3], x[:0]:
        torch.testing.assert_close(silu(given.npu()).cpu(), silu(given.double()).to(given.dtype))
    rows = x.npu().view(2, -1)
    torch.testing.assert_close(silu(rows.T[5:]).cpu(), silu(x.view(2, -1).T[5:]))
    graph, inputs = torch.npu.NPUGraph(), torch.zeros_like(x).npu()
    with torch.npu.graph(graph):
        outputs = silu(inputs)
    inputs.copy_(x)
    graph.replay()
    torch.testing.assert_close(outputs.cpu(), silu(x))
    with pytest.raises(
        RuntimeError, match=r"are \(DT_BFLOAT16, DT_BFLOAT16\), but its OpDef lists only \(DT_FLOAT,"
    ):
        silu(x.bfloat16().npu())


def test_an_operator_runs_from_pytorch(built, tmp_path):
    variables = {"ASCEND_CUSTOM_OPP_PATH": built / "build_out", **checked(tmp_path, "1,unconfirmed")}
    run_fresh(silu_in_every_way, **variables)
    assert records(tmp_path, "finding") == []


def test_an_unchanged_project_compiles_nothing(built):
    def objects():
        return {path: path.stat().st_mtime_ns for path in built.glob("build_out/**/*.o")}

    before = objects()
    succeeds("foothill", "build", built)
    assert before and objects() == before


def test_the_guides_race_is_found(project, built, tmp_path):
    assert project("op_kernel", r".*loaded\.(En|De)Que.*\n", "").returncode == 0
    variables = os.environ | {"ASCEND_CUSTOM_OPP_PATH": str(tmp_path / "out")}
    done = command("foothill", "run", "--check", "call.py", cwd=built, env=variables)
    assert (done.returncode, done.stdout) == (3, "True\n")
    shown = re.search(r"(?s)```text\n(.*?)\s*```", GUIDE)[1].splitlines()
    printed = " ".join(done.stderr.replace(f"{built}/", "").split())
    assert [line for line in shown if line.strip() not in printed] == []


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        (r"Sigmoid\(", "Sigmund(", "op_kernel/silu.cpp:28:"),
        (r"Sigmoid\(", "Mmad(", "Mmad is not built in Foothill"),
        (r"void silu", "void other", "has no __global__ function named silu"),
    ],
)
def test_a_build_that_fails_says_why_and_keeps_the_library(
    project, built, tmp_path, pattern, replacement, words
):
    done = project("op_kernel", pattern, replacement)
    assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr
    library = "op_api/lib/libcust_opapi.so"
    assert (tmp_path / "out" / library).read_bytes() == (built / "build_out" / library).read_bytes()


def test_bad_arguments(tmp_path):
    (tmp_path / "kernel.asc").write_text("int main() {}")
    for words, message in [
        (["foothill", "build", tmp_path], "has an op_host folder"),
        (["foothill", "build", EXAMPLE, "--chip", "950"], "not built in Foothill"),
        (["bisheng", "--npu-arch=dav-3510", "kernel.asc"], "not built in Foothill"),
        (["bisheng", "kernel.asc", "-o", "kernel.asc"], "cannot be the output"),
        (["bisheng", "missing.asc"], "No such file"),
    ]:
        done = command(*words, cwd=tmp_path)
        assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["kernel.asc"]


LIBRARY = {
    "CMakeLists.txt": f"""
        cmake_minimum_required(VERSION 3.20)
        project(Scaling CXX)
        include($ENV{{ASCEND_HOME_PATH}}/compiler/tikcpp/ascendc_kernel_cmake/ascendc.cmake)
        ascendc_library(kernels STATIC scale.cpp)
        ascendc_include_directories(kernels PRIVATE shared)
        ascendc_compile_definitions(kernels PRIVATE -DCOUNT=2)
        add_executable(program main.cpp)
        target_include_directories(program PRIVATE shared "{HERE}")
        target_link_libraries(program PRIVATE kernels)
        foothill_add_ascendc_operators(operators "{EXAMPLE}")
        set_target_properties(operators PROPERTIES EXCLUDE_FROM_ALL ON)""",
    "shared/line.h": "struct Line { float slope, offset; };",
    "scale.cpp": """
        #include "kernel_operator.h"
        #include "line.h"
        const char* text = "a<<<b>>>c }";
        extern "C" __global__ [aicore] void scale(GM_ADDR x, Line line,
                                                  uint32_t first) {
          auto* values = reinterpret_cast<__gm__ float*>(x) + first + AscendC::GetBlockIdx() * COUNT;
          for (int i = 0; i < COUNT; ++i) values[i] = values[i] * line.slope + line.offset + (text[1] != '<');
        }""",
    "main.cpp": """
        #include "aclrtlaunch_scale.h"
        #include "host.h"
        #include "line.h"
        int main() {
          aclrtStream stream = start();
          const Piped data;
          Line line{2, 0.5};
          check(ACLRT_LAUNCH_KERNEL(scale)(2, stream, data.at(), &line, 1));
        }""",
}


def test_a_library_of_kernels_builds_with_cmake(tmp_path):
    (tmp_path / "shared").mkdir()
    for name, text in LIBRARY.items():
        (tmp_path / name).write_text(text + "\n")
    succeeds("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja")
    succeeds("cmake", "--build", tmp_path / "build", "--target", "program", "operators")
    for variables in {}, checked(tmp_path):
        data = np.arange(6, dtype=np.float32).tobytes()
        done = subprocess.run(
            tmp_path / "build/program", input=data, capture_output=True, env=os.environ | variables
        )
        assert np.frombuffer(done.stdout, np.float32).tolist() == [0, 2.5, 4.5, 6.5, 8.5, 5]
    assert records(tmp_path, "finding") == []
    assert (tmp_path / "build/operators/op_api/include/aclnn_silu.h").exists()
