"""The runner of outside suites, on a small suite that goes wrong in every way."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib

from clients.outside.expected import unskipped
from clients.outside.runner import FORBIDDEN_LICENCE

HERE = Path(__file__).parent
SUITE = """
import os, subprocess, time, unittest

class Cases(unittest.TestCase):
    def test_a_crash(self): os.abort()
    def test_a_hang(self): time.sleep(600)
    def test_a_hoard(self):
        hoard = b"x" * (400 << 20)
        time.sleep(600)
    def test_a_swarm(self): [child.wait() for child in [subprocess.Popen(["sleep", "600"]) for _ in range(9)]]
    def test_known(self): raise ValueError("the known cause")
    def test_left_out(self): open("ran", "w")
    def test_mended(self): pass
    def test_mode(self): assert mode == "script"
    def test_other_cause(self): raise ValueError("something else")
    def test_skipped(self): self.skipTest("elsewhere")

if __name__ == "__main__":
    mode = "script"
    unittest.main()
"""
EXPECTED = """
folder = "."
passed = 2
limits = { seconds = 4, gigabytes = 0.3, processes = 8 }
[[failures]]
message = "ValueError: the known|Status"
tests = [
  "test_all::Cases.test_a_crash", "test_all::Cases.test_known", "test_all::Cases.test_mended",
  "test_all::Cases.test_other_cause", "test_all::Cases.test_gone",
]
[[not_run]]
tests = ["test_all::Cases.test_left_out"]
"""


def test_only_a_failure_with_the_listed_cause_is_expected(tmp_path):
    (tmp_path / "test_all.py").write_text(SUITE)
    (tmp_path / "test_broken.py").write_text("import no_such_module")
    (tmp_path / "test_forbidden.py").write_bytes(b"open('ran', 'w')  # " + FORBIDDEN_LICENCE)
    (tmp_path / "expected.toml").write_text(EXPECTED)
    command = [sys.executable, HERE.parents[1] / "run_suite.py", ".", "expected.toml", "--results=results"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert [text.split("\n")[0].split(", but is listed")[0] for text in done.stderr.split("\n\n")[1:]] == [
        "test_all::Cases.test_a_crash crashed",
        *(f"test_all::Cases.test_a_{name} stopped" for name in ("hang", "hoard", "swarm")),
        "test_all::Cases.test_mended passed",
        "test_all::Cases.test_other_cause failed",
        "test_broken::(loading) failed",
        "test_all::Cases.test_gone is listed, but is not in the suite",
        "1 tests pass, not 2",
    ]
    results = map(json.loads, (tmp_path / "results").read_text().splitlines())
    stops = [result["message"].split()[-1] for result in results if result["verdict"] == "stopped"]
    assert stops == ["seconds.", "GiB.", "processes."]
    assert not (tmp_path / "ran").exists()


FIXTURES = """
import unittest

class Broken(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise ValueError("before")
    def test_a(self): pass
    def test_b(self): pass

class Shared(unittest.TestCase):
    @classmethod
    def setUpClass(cls): cls.runs = []
    @classmethod
    def tearDownClass(cls): raise ValueError(cls.runs)
    def test_a(self): self.runs.append(1)
    def test_b(self): assert self.runs == [1]
"""


def test_a_class_is_set_up_once(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/test_all.py").write_text(FIXTURES)
    (tmp_path / "expected.toml").write_text('folder = "."\nfiles = ["*/test_*.py"]\npassed = 2')
    command = [sys.executable, HERE.parents[1] / "run_suite.py", ".", "expected.toml", "--results=results"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 1
    results = map(json.loads, (tmp_path / "results").read_text().splitlines())
    assert {result["test"].removeprefix("inner/test_all::"): result["verdict"] for result in results} == {
        "Broken.test_a": "failed",
        "Broken.test_b": "failed",
        "Shared.test_a": "passed",
        "Shared.test_b": "passed",
        "Shared.tearDownClass": "failed",
    }


PYTEST_SUITE = """
import os, pytest

@pytest.mark.parametrize("case", range(6))
def test_cases(case):
    if case == 2: os.abort()

@pytest.fixture
def broken():
    yield
    raise ValueError("afterwards")

def test_teardown(broken): pass
def test_skipped(): pytest.skip()
"""


@pytest.mark.parametrize("by_folder", ["false", "true"])
def test_a_sample_of_a_pytest_suite(tmp_path, by_folder):
    (tmp_path / "test_all.py").write_text(PYTEST_SUITE)
    (tmp_path / "test_broken.py").write_text("import no_such_module")
    (tmp_path / "expected.toml").write_text(f'folder = "."\nframework = "pytest"\nby_folder = {by_folder}')
    command = [sys.executable, HERE.parents[1] / "run_suite.py", ".", "expected.toml", "--results=results"]
    assert subprocess.run([*command, "--sample=2"], cwd=tmp_path, capture_output=True).returncode == 1
    results = map(json.loads, (tmp_path / "results").read_text().splitlines())
    assert {result["test"]: result["verdict"] for result in results} == {
        "test_all::test_cases[2]": "crashed",
        "test_all::test_cases[5]": "passed",
        "test_all::test_teardown": "failed",
        "test_all::test_skipped": "skipped",
        "test_broken::(loading)": "failed",
    }


@pytest.mark.parametrize("path", sorted(HERE.glob("*.toml")), ids=lambda path: path.stem)
def test_the_stated_scores_are_the_lists(path):
    expected = tomllib.loads(path.read_text())
    assert all(group["cause"] in ("ours", "client", "chip", "suite") for group in expected["failures"])
    page = (HERE.parents[2] / "docs/results.md").read_text()
    assert f"{expected['passed']:,} of {unskipped(expected):,}" in page
