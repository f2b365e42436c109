import subprocess
import sys

import pytest

from foothill.environment import TOOLKIT
from foothill.settings import chip_names


def npu_smi(arguments):
    command = [sys.executable, TOOLKIT / "bin" / "npu-smi", *arguments.split()]
    return subprocess.run(command, capture_output=True, text=True)


def fields(arguments):
    pairs = (line.split(":") for line in npu_smi(arguments).stdout.splitlines() if line)
    return [(name.strip(), value.strip()) for name, value in pairs]


@pytest.mark.parametrize(("typed", "name"), [("a2", "910B4"), (" Ascend310p ", "310P3")])
def test_the_chip_is_where_llama_cpp_looks(foothill, typed, name):
    lines = foothill("run", "--chip", typed, "--memory", "1.5GiB", "npu-smi", "info").stdout.splitlines()
    assert lines[6].split()[2] == name
    assert "/ 1536" in lines[7]
    assert "Foothill" in lines[1]


@pytest.mark.parametrize("chip", chip_names())
def test_the_board_spells_the_soc_name(monkeypatch, chip):
    monkeypatch.setenv("FOOTHILL_CHIP", chip)
    board = dict(fields("info -t board -i 0 -c 0"))
    if "Chip Type" in board:
        assert board["Chip Type"] + board["Chip Name"] == chip
    else:
        assert board["Chip Name"] + "_" + board["NPU Name"] == chip


def test_every_device_is_listed(monkeypatch):
    monkeypatch.setenv("FOOTHILL_DEVICES", "3")
    assert [value for name, value in fields("info -l") if name == "NPU ID"] == ["0", "1", "2"]
    assert npu_smi("info -m").stdout.splitlines()[3].split() == ["2", "0", "2", "Ascend", "910B4"]


@pytest.mark.parametrize("arguments", ["info -t board -i 1", "info -t board", "info -t power -i 0", "set"])
def test_what_it_cannot_answer_fails(arguments):
    result = npu_smi(arguments)
    assert (result.returncode, result.stdout) == (2, "")


HOLD_MEMORY = """
import acl
acl.rt.set_device(0)
acl.rt.malloc(700 << 20, 0)
print(flush=True)
input()
"""


def test_a_process_and_its_memory_are_listed_while_it_lives(monkeypatch):
    monkeypatch.setenv("FOOTHILL_DEVICES", "16")  # other tests use the first ones
    monkeypatch.setenv("FOOTHILL_MEMORY", "1400M")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "15")
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_MEMORY], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        rows = [line.replace("|", " ").split() for line in npu_smi("info").stdout.splitlines()]
        (row,) = (row for row in rows if str(holder.pid) in row[2:3])
        assert (row[0], row[-1]) == ("15", "700")
        assert int(dict(fields("info -t usages -i 15"))["HBM Usage Rate(%)"]) >= 50
        assert f"Process id:{holder.pid}\t" in npu_smi("info -t proc-mem -i 15").stdout
        holder.kill()
    assert f"Process id:{holder.pid}\t" not in npu_smi("info -t proc-mem -i 15").stdout


def test_health_memory_and_topology(monkeypatch):
    monkeypatch.setenv("FOOTHILL_DEVICES", "2")
    monkeypatch.setenv("FOOTHILL_MEMORY", "3G")
    assert dict(fields("info -i 1 -t health"))["Health"] == "OK"
    assert dict(fields("info -t memory -i 0"))["HBM Capacity(MB)"] == "3072"
    assert npu_smi("info -t topo").stdout.splitlines()[2].split()[:3] == ["NPU1", "HCCS", "X"]
