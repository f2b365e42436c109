import ast
import signal
import subprocess
import sys

import pytest

from foothill import __version__


def test_version(foothill):
    assert foothill("--version").stdout == f"foothill {__version__}\n"


def test_a_script_runs_on_this_python_with_its_arguments(foothill, tmp_path):
    (tmp_path / "my script.py").write_text("import sys; print([sys.executable, *sys.argv[1:]])")
    arguments = ["--chip", "none", "--help", "--", "two words", "", "*"]
    assert ast.literal_eval(foothill("run", "my script.py", *arguments).stdout) == [
        sys.executable,
        *arguments,
    ]


def test_input_and_status_pass_through(foothill):
    result = foothill("run", "sh", "-c", "cat; exit 42", input="typed")
    assert (result.returncode, result.stdout, result.stderr) == (42, "typed", "")


def test_it_becomes_the_command():
    command = [sys.executable, "-m", "foothill", "run", "sh", "-c", "echo $$; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
        process.terminate()
        assert (pid, process.wait()) == (process.pid, -signal.SIGTERM)


def test_no_signal_is_left_ignored(foothill):
    probe = ["grep", "SigIgn", "/proc/self/status"]
    assert foothill("run", *probe).stdout == subprocess.check_output(probe, text=True)


def test_options_become_variables_and_override_them(foothill, monkeypatch):
    monkeypatch.setenv("FOOTHILL_CHIP", "malformed")
    monkeypatch.setenv("FOOTHILL_DEVICES", "3")
    show = ["printenv", "FOOTHILL_CHIP", "FOOTHILL_DEVICES", "FOOTHILL_MEMORY"]
    assert foothill("run", "--chip", "a3", "--memory=1G", *show).stdout.split() == ["a3", "3", "1G"]


@pytest.mark.parametrize(
    ("option", "value", "explanation"),
    [
        ("--chip", "h100", "910B4"),
        ("--devices", "0", "from 1 to"),
        ("--devices", "1 2", "from 1 to"),
        ("--memory", "lots", "512M"),
    ],
)
def test_a_malformed_option_runs_nothing(foothill, option, value, explanation):
    result = foothill("run", option, value, "echo", "ran")
    assert (result.returncode, result.stdout) == (2, "")
    assert value in result.stderr and explanation in result.stderr


@pytest.mark.parametrize(("command", "status"), [("no-such-command", 127), ("", 127), ("./text", 126)])
def test_a_command_that_cannot_start_gets_a_shells_status(foothill, tmp_path, command, status):
    (tmp_path / "text").touch()
    result = foothill("run", command)
    assert result.returncode == status
    assert result.stderr.startswith(f"foothill: {command}: ")


def test_a_conflict_points_to_doctor_and_blocks_nothing(site):
    site.add("torch", "2.13.0+cu130", cuda="13.0")
    assert site.foothill("run", "true").stderr == ""
    site.add("torch_npu", "2.13.0")
    result = site.foothill("run", "echo", "ran")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "CUDA build" in result.stderr and "foothill doctor" in result.stderr


@pytest.mark.parametrize("ranks", ["1", "2", "4096"])
def test_ranks_on_one_host_share_its_cores(foothill, monkeypatch, ranks):
    def threads():
        probe = "from foothill.settings import read_settings; print(read_settings().threads)"
        return int(foothill("run", sys.executable, "-c", probe).stdout)

    alone = threads()
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
    assert threads() == max(alone // int(ranks), 1)
