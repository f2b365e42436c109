"""Each check, on seeded bugs in a C++ program and on their repairs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from foothill.environment import COMPILER_FLAGS, LINKER_FLAGS
from harness.journal import checked, expect_one, marked_line, records

SOURCE = Path(__file__).with_name("seeded.cpp")

# The check, operator, argument and shape of the finding, and what its other side did.
BUGS = {
    "overrun": ("bounds", "aclnnSqrt", "out", [8], "allocated"),
    "copy_overrun": ("bounds", "aclrtMemcpy", "src", None, "allocated"),
    "use_after_free": ("freed", "aclnnSqrt", "self", [8], "freed"),
    "workspace_freed_early": ("freed", "aclnnSort", "workspace", [16], "freed"),
    "replay_after_free": ("freed", "aclnnSqrt", "self", [8], "freed"),
    "half_written": ("uninitialized", "aclnnSqrt", "self", [8], "allocated"),
    "unordered_streams": ("race", "aclnnSqrt", "self", [8], "written"),
    "event_recorded_too_soon": ("race", "aclnnSqrt", "self", [8], "written"),
    "chain_of_streams": ("race", "aclrtMemsetAsync", "devPtr", [32], "read"),
    "interleaved_writes": ("race", "aclnnSqrt", "out", [3], "written"),
    "blocking_copy": ("race", "aclrtMemcpy", "src", [32], "written"),
    "pinned_source_freed": ("race", "aclrtMemcpyAsync", "src", [32], "freed"),
    "other_device": ("wrong-device", "aclnnSqrt", "self", [8], "allocated"),
    "host_reads_device": ("host-access", None, None, None, "allocated"),
    "never_freed": ("leak", "aclrtMalloc", None, None, None),
    "root_of_a_negative": ("nan", "aclnnSqrt", "out", [8], None),
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("it's $HOME") / "seeded"
    subprocess.run(["g++", "-g", *COMPILER_FLAGS, SOURCE, "-o", path, *LINKER_FLAGS], check=True)
    return path


@pytest.fixture
def run(program, tmp_path):
    def call(*arguments, checks="all", **variables):
        environment = os.environ | checked(tmp_path, checks) | {"FOOTHILL_DEVICES": "2", **variables}
        return subprocess.run(
            [program, *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True
        )

    return call


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_found_and_its_repair_is_not(run, tmp_path, name):
    assert run(name, "repaired").returncode == 0
    assert records(tmp_path, "finding") == []
    result = run(name)
    assert (result.returncode, result.stderr) == (-signal.SIGSEGV if name == "host_reads_device" else 0, "")
    finding = expect_one(records(tmp_path, "finding"), SOURCE, name, *BUGS[name])
    assert finding["count"] == (3 if name == "half_written" else 1)


@pytest.mark.parametrize(
    ("checks", "name", "found"),
    [
        ("1", "root_of_a_negative", False),
        ("1,nan", "root_of_a_negative", True),
        ("0", "overrun", False),
        ("race", "overrun", False),
        ("race", "host_reads_device", False),
        (" Race, WRONG_DEVICE\n", "other_device", True),
    ],
)
def test_only_the_checks_asked_for_are_made(run, tmp_path, checks, name, found):
    assert run(name, checks=checks).returncode == 0
    assert bool(records(tmp_path, "finding")) == found


@pytest.mark.parametrize("variable", ["FOOTHILL_CHECK", "FOOTHILL_JOURNAL"])
def test_a_malformed_variable_is_named(run, variable):
    result = run("overrun", **{variable: "races"})
    assert result.returncode == 1
    assert f"{variable} is 'races'" in result.stderr


def test_without_a_journal_a_finding_is_printed_once(run):
    printed = run("half_written", FOOTHILL_JOURNAL="").stderr
    assert printed.count("foothill: uninitialized: ") == 1
    assert f"  at {marked_line(SOURCE, 'half_written', 'here')}, aclnnSqrt, self [8]\n" in printed
    assert f"  allocated at {marked_line(SOURCE, 'half_written', 'there')}\n" in printed


def test_without_addr2line_a_finding_cites_the_binary(run, program, tmp_path):
    run("overrun", PATH="")
    assert records(tmp_path, "finding")[0]["where"].startswith(f"{program}+0x")


def test_another_crash_is_left_alone(run, tmp_path):
    assert run("null_pointer").returncode == -signal.SIGSEGV
    assert records(tmp_path, "finding") == []


def test_journals_are_whole_after_a_fork_and_a_crash(run, tmp_path):
    assert run("forks_and_crashes").returncode == -signal.SIGABRT
    assert len({record["pid"] for record in records(tmp_path, "process")}) == 2
    assert sorted(record["count"] for record in records(tmp_path, "calls")) == [1, 12]
    assert sorted(record["bytes"] for record in records(tmp_path, "peak_memory")) == [32, 64]
    assert [record["check"] for record in records(tmp_path, "finding")] == ["uninitialized"]


CTYPES_SCRIPT = """\
import ctypes
acl, memory = ctypes.CDLL("libascendcl.so"), ctypes.c_void_p()
def allocate():
    acl.aclrtSetDevice(0)
    acl.aclrtMalloc(ctypes.byref(memory), ctypes.c_size_t(8), 0)
list(map(lambda _: allocate(), [0]))
ctypes.string_at(memory, 8)
"""


# Frames lie differently in each version. OTHER_PYTHONS may list more interpreters to try.
@pytest.mark.parametrize("python", [sys.executable, *os.environ.get("OTHER_PYTHONS", "").split()])
def test_python_lines_are_read_from_the_interpreter(python, tmp_path):
    script = tmp_path / '脚本 "1".py'
    script.write_text(CTYPES_SCRIPT)
    result = subprocess.run(
        [python, "-X", "faulthandler", script],
        env=os.environ | checked(tmp_path),
        capture_output=True,
        cwd=tmp_path,
    )
    assert result.returncode == -signal.SIGSEGV
    assert b"Fatal Python error" in result.stderr
    [finding] = records(tmp_path, "finding")
    assert (finding["where"], finding["other"]["where"]) == (f"{script}:7", f"{script}:5")
