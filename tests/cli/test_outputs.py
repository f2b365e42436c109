"""No output replaces anything but an earlier one of its kind."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from foothill.environment import variables

OPTIONS = {
    "trace": ["run", "--trace"],
    "report": ["run", "--report"],
    "markdown": ["port", "--chips=910B", "--markdown"],
}
each_output = pytest.mark.parametrize("kind", OPTIONS)
OTHER_FILES = [b"print('work')\n", b'{"format": 1}', b"[\n1]\n", b"### Notes\n", b"\xff\0"]


@each_output
def test_a_file_of_another_kind_is_left_alone(foothill, kind):
    for content in OTHER_FILES:
        Path("mine").write_bytes(content)
        result = foothill(*OPTIONS[kind], "mine", "echo", "ran")
        assert (result.returncode, result.stdout, Path("mine").read_bytes()) == (2, "", content)
        assert "would be lost" in result.stderr


@each_output
def test_only_its_own_kind_is_replaced(foothill, kind):
    for _ in range(2):
        assert foothill(*OPTIONS[kind], "out", "true").returncode == 0
    saved = Path("out").read_bytes()
    for other in set(OPTIONS) - {kind}:
        assert foothill(*OPTIONS[other], "out", "true").returncode == 2
    assert Path("out").read_bytes() == saved


@each_output
def test_nothing_is_written_for_a_command_that_is_not_found(foothill, kind):
    assert foothill(*OPTIONS[kind], "new", "config.yaml").returncode == 127
    assert not Path("new").exists()


@each_output
def test_a_file_that_the_command_itself_writes_is_kept(foothill, kind):
    foothill(*OPTIONS[kind], "out", "sh", "-c", "rm out; echo results >out")
    assert Path("out").read_text() == "results\n"


@pytest.mark.parametrize("name", ["FOOTHILL_TRACE", "FOOTHILL_REPORT"])
def test_a_variable_is_as_careful(foothill, monkeypatch, name):
    Path("mine").write_text("work")
    Path("link").symlink_to("mine")
    monkeypatch.setenv(name, "link")
    assert (foothill("run", "true").returncode, Path("mine").read_text()) == (2, "work")


def test_the_library_is_as_careful_without_foothill_run(script):
    Path("mine").write_text("work")
    environment = os.environ | variables() | {"FOOTHILL_TRACE": "mine"}
    result = subprocess.run([sys.executable, script()], env=environment, capture_output=True, text=True)
    assert "would be lost" in result.stderr
    assert Path("mine").read_text() == "work"


def test_a_steps_summary_is_added_to(foothill, monkeypatch):
    Path("summary").write_text("Earlier notes\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(Path("summary").absolute()))
    for _ in range(2):
        assert foothill(*OPTIONS["markdown"], "summary", "true").returncode == 0
    assert Path("summary").read_text().startswith("Earlier notes\n\n### foothill port")
    assert Path("summary").read_text().count("### foothill port") == 2


@pytest.mark.parametrize("value", ["0", " ", "Off\r"])
def test_a_variable_that_is_switched_off_names_no_file(foothill, monkeypatch, script, value):
    for name in "TRACE", "REPORT", "SUPPRESS", "JOURNAL":
        monkeypatch.setenv(f"FOOTHILL_{name}", value)
    assert foothill("run", "--check", script()).returncode == 0
    assert [path.name for path in Path().iterdir()] == ["job.py"]
