"""Each of these builds the whole project, and installs it into a new environment outside the checkout."""

import os
import shlex
import subprocess
import sys
import zipfile

import pytest

pytestmark = pytest.mark.slow


def run(*command):
    return subprocess.check_output(command, text=True)


@pytest.fixture
def pip(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    # The development environment must lend the build no tool.
    others = [folder for folder in os.get_exec_path() if not folder.startswith(sys.prefix)]
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path / "venv" / "bin"), *others]))
    run(sys.executable, "-m", "venv", "venv")
    return lambda *arguments: run("python", "-m", "pip", *arguments)


def check_installation(checkout):
    assert "not installed" in run("foothill", "doctor")
    assert "310P3" in run("foothill", "run", "--chip", "310p", "npu-smi", "info")
    run("g++", checkout / "examples" / "add.cpp", *shlex.split(run("foothill", "env", "--cflags", "--libs")))
    assert run("./a.out") == "Ascend910B4: 6 12 18 9 15 21\n"
    mend = run("python", "-c", "from foothill import clients; print(clients.install_command('mindiesd'))")
    run("sh", "-c", mend)
    assert "Ascend910B4" in run("foothill", "demo", "--steps", "5")  # it fails if a result is wrong


def test_wheel(pip, tmp_path, pytestconfig):
    pip("wheel", "--no-deps", pytestconfig.rootpath)
    (wheel,) = tmp_path.glob("foothill-*-py3-none-linux_*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert len(names) == len(set(names))
    assert "foothill/toolkit/share/licenses/onednn/THIRD-PARTY-PROGRAMS" in names
    pip("install", wheel)
    check_installation(pytestconfig.rootpath)


def test_git_url(pip, pytestconfig):
    pip("install", f"git+{pytestconfig.rootpath.as_uri()}")
    check_installation(pytestconfig.rootpath)
