import json
import subprocess
import sys
from pathlib import Path

import pytest

from harness.journal import checked, marked_line, records

SOURCE = Path(__file__).with_name("faults.py")

# What the error says, and the kernel and mark of the line that it cites.
ERRORS = {
    "wild_store": ("A store through out reaches its bytes 4294967296", "copy", "store"),
    "host_pointer": ("not device memory", "copy", "load"),
    "too_many_blocks": ("coreDim is 65536, but must be at most 65535", None, None),
    "buffer_overflow": ("ub overflow", None, None),
    "deadlock": ("waits for something", "hold_the_lock", "wait"),
    "failed_assertion": ("x must be positive", "positive", "assertion"),
    "element_outside_its_tile": ("outside its tile", "element", "element"),
    "inline_assembly": ("llvm.inline_asm in a Triton kernel is not built in Foothill", "clock", "assembly"),
}
# The check, the argument, and the mark of the line in the kernel.
BUGS = {
    "load_past_the_end": ("bounds", "x", "load"),
    "store_past_the_end": ("bounds", "out", "store"),
    "load_of_unwritten_memory": ("uninitialized", "x", "load"),
    "programs_overlap": ("race", "out", "store"),
}


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_names_its_cause(on, name):
    words, kernel, mark = ERRORS[name]
    message = on()("faults:error_of", name)
    assert words in message
    assert kernel is None or marked_line(SOURCE, kernel, mark) in message


@pytest.fixture(scope="module")
def findings(on, tmp_path_factory):
    folder = tmp_path_factory.mktemp("journal")

    def new_ones(function, *arguments):
        before = records(folder, "finding")
        on(**checked(folder))(function, *arguments)
        return [finding for finding in records(folder, "finding") if finding not in before]

    return new_ones


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_in_a_kernel_is_found_and_its_repair_is_not(findings, name):
    check, argument, mark = BUGS[name]
    assert findings("faults:run", name, True) == []
    (found,) = findings("faults:run", name, False)
    assert (found["check"], found["operator"], found["argument"]) == (check, "copy", argument)
    assert found["where"] == marked_line(SOURCE, "copy", mark)
    assert (found["other"]["what"], found["other"]["where"]) == (
        "launched",
        marked_line(SOURCE, name, "there"),
    )


def test_operators_know_what_a_kernel_wrote(findings):
    for name, check, other in [
        ("result_left_unwritten", "uninitialized", marked_line(SOURCE, "result_left_unwritten", "there")),
        ("other_stream", "race", marked_line(SOURCE, "copy", "store")),
    ]:
        assert findings("faults:run", name, True) == []
        (found,) = findings("faults:run", name, False)
        assert (found["check"], found["where"]) == (check, marked_line(SOURCE, name, "here"))
        assert found["other"]["where"] == other


@pytest.mark.parametrize(("name", "check"), [("wild_store", "bounds"), ("deadlock", "deadlock")])
def test_a_fault_is_a_finding(findings, name, check):
    (found,) = findings("faults:error_of", name)
    assert (found["check"], found["where"]) == (check, marked_line(SOURCE, *ERRORS[name][1:]))


@pytest.mark.parametrize(
    "name",
    [
        "masks_that_are_no_prefix",
        "gathered_rows",
        "atomics",
        "programs_that_wait",
        "pointers_and_scalars",
        "graphs",
    ],
)
def test_a_sound_kernel_has_no_finding(findings, name):
    assert findings(f"language:{name}") == []


def test_a_split_kernel_has_no_finding(on, tmp_path):
    on("950", **checked(tmp_path))("language:attention")
    assert records(tmp_path, "finding") == []


def test_a_kernel_prints_and_is_traced(variables, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(variables["TRITON_CACHE_DIR"]))
    monkeypatch.setenv("TRITON_DEVICE_PRINT", "1")
    script = "import faults; faults.printing(); print('after')"
    command = ["foothill", "run", "--trace", tmp_path / "trace.json", sys.executable, "-c", script]
    output = subprocess.run(command, cwd=SOURCE.parent, capture_output=True, text=True, check=True).stdout
    assert output.endswith(
        "pid (0, 0, 0) x: [0.000000, 1.000000]\npid (1, 0, 0) x: [2.000000, 3.000000]\nafter\n"
    )
    (event,) = (
        each for each in json.loads((tmp_path / "trace.json").read_text()) if each.get("cat") == "kernel"
    )
    assert (event["name"], event["args"]["blocks"]) == ("show", 2)
