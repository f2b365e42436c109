import re
from html import unescape
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from foothill import documented, matrix

JOB = (
    "half, short, double = (zeros(2, dtype=dtype) for dtype in (BFLOAT16, INT16, FLOAT64))",
    "run('Neg', half, half)",
    "run('Neg', short, short)",
    "run('Silu', double, double)",
    "print(acl.aclrtGetSocName().decode(), input())",
)


def rendered():
    return MarkdownIt().enable("table").render(Path("port.md").read_text())


def table():
    """The Markdown's rows as a reader sees them, by the first line of each."""
    rows = [re.findall("<t[hd]>(.*)</t[hd]>", row) for row in rendered().split("<tr>")[1:]]
    plain = [[unescape(re.sub("<.*?>", "", cell.replace("<br>", "\n"))) for cell in row] for row in rows]
    return {row[0].partition("\n")[0]: row for row in plain}


def port(foothill, *arguments, **options):
    return foothill("port", "--markdown", "port.md", *arguments, **options)


def test_each_line_gets_each_chips_verdict(foothill, script):
    Path("input").write_text("typed\n")
    with Path("input").open() as typed:
        result = port(foothill, "--chips", "310p, A2,910b4", script(*JOB), stdin=typed)
    assert result.returncode == 3
    assert result.stdout.startswith("Ascend310P3 typed\nAscend910B4 typed\n")
    assert [row[1:] for row in table().values()] == [
        ["310P3", "910B4"],
        ["refused: aclnnNeg [1]", "-"],
        ["-", "refused: aclnnNeg [2]"],
        ["-", "unconfirmed: aclnnSilu [3]"],
        ["fits: 48 B of 24 GiB", "fits: 48 B of 32 GiB"],
        ["finished: 3 operator calls"] * 2,
    ]
    assert table()["job.py:3"][0] == f"job.py:3\n{JOB[1]}"
    assert re.search(r"job.py:3 +refused: aclnnNeg \[1\] +-", result.stdout)
    assert re.search(r"\[1\] .*DT_BFLOAT16.*Ascend310P3; source: github.com/hiyouga", result.stdout)


def test_only_a_refusal_that_is_not_suppressed_fails(foothill, script):
    Path("muted.toml").write_text('format = 1\n[[suppress]]\ncheck = "refused"\noperator = "neg"\n')
    assert port(foothill, "--chips=910B", "--suppress=muted.toml", script(*JOB[:-1])).returncode == 0
    assert list(table()) == ["line", "job.py:5", "peak memory", "run"]
    assert table()["run"][1].endswith("1 suppressed")


def test_it_carries_on_past_the_cards_memory(foothill, script):
    job = script("first = allocate(48 << 20)", "second = allocate(48 << 20)", "third = allocate(32 << 20)")
    assert port(foothill, "--chips=310P", "--memory=64M", job).returncode == 3
    assert [(place, row[1]) for place, row in table().items()][1:] == [
        ("job.py:3", "out of memory [1]"),
        ("peak memory", "does not fit: 128 MiB of 64 MiB"),
        ("run", "finished: 0 operator calls"),
    ]


def test_a_rule_of_every_chip_stops_the_script(foothill, script):
    job = script(
        "x = zeros(2, dtype=COMPLEX64)",
        "run('InplaceNormal', x, c_float(0), c_float(1), c_int64(0), c_int64(0))",
    )
    assert port(foothill, "--chips=A3", job).returncode == 3
    assert table()["job.py:3"][1] == "refused: aclnnInplaceNormal [1]"
    assert table()["run"][1] == "exited with status 1 after 1 operator call; the rest was not tried"


def test_a_failing_command_is_not_a_clean_result(foothill):
    assert foothill("port", "false").returncode == 1
    assert foothill("port", "no-such-command").returncode == 127


@pytest.mark.parametrize("chips", ["310P,h100", ","])
def test_an_unknown_chip_runs_nothing(foothill, chips):
    result = foothill("port", "--chips", chips, "echo", "ran")
    assert (result.returncode, result.stdout) == (2, "")
    assert "910B4" in result.stderr


def test_users_text_stays_text(foothill, script):
    line = r"run('Abs', half, half)  # `a` | ``<img src=x> \| [red]*b*`"
    name = "<b>_x_|@all&amp;.py"
    result = port(foothill, "--chips=310P", script(JOB[0], line, name=name))
    assert table()[f"{name}:3"] == [f"{name}:3\n{line}", "refused: aclnnAbs [1]"]
    assert "<img" not in rendered() and "<b>" not in rendered()
    assert "[red]" in result.stdout


def test_a_name_need_not_fit_the_terminals_encoding(foothill, script, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert port(foothill, "--chips=310P", script(*JOB[:2], name="模型.py")).returncode == 3
    assert "模型.py:3" in table()


def test_the_documented_lists_name_known_dtypes_and_chips():
    for families, dtypes, _ in documented.listings().values():
        assert set(dtypes) <= set(matrix.DTYPES) and set(families) <= {"910B", "910_93", "950"}


@pytest.mark.slow
def test_memory_that_torch_npu_only_caches_is_not_counted(foothill):
    Path("job.py").write_text("import torch\nfor mib in (30, 40, 50): torch.empty(mib << 18, device='npu')\n")
    assert port(foothill, "--chips=910B", "--memory=64M", "job.py").returncode == 0
    assert re.fullmatch(r"fits: 5\d(\.\d+)? MiB of 64 MiB", table()["peak memory"][1])
