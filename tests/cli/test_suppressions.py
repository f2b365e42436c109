from collections import Counter
from pathlib import Path

import pytest

from foothill.findings import Finding, describe
from foothill.suppressions import SuppressionError, load, matched

WANTED = Finding("wrong-device", "", "aclnnAdd", "self", where="/src/net/my train.py:12")
OTHERS = [
    Finding("race", "", "aclnnAdd", "self", where=WANTED.where),
    Finding("wrong-device", "", "aclnnAdds", "self", where=WANTED.where),
    Finding("wrong-device", "", "aclnnAdd", "out", where=WANTED.where),
    Finding("wrong-device", "", "aclnnAdd", "self", where="/src/net/my train.py:120"),
    Finding("wrong-device", "", "aclnnAdd", "self", where="/src/subnet/my train.py:12"),
    Finding("wrong-device", "", "aclnnAdd", "self"),
]
CLEAN = """format = 1

[[suppress]]
check = "wrong-device"
where = "net/my train.py:12"
operator = "aclnnAdd"
argument = "self"
reason = "Zoë's kernel reads its peer"
"""


def muted(content):
    Path("muted.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return list(matched(load(Path("muted.toml")), Counter([WANTED, *OTHERS])))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.upper(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace('= "', '=\t" ').replace('"\n', '  "  # why\n').replace(":12", " : 12"),
        CLEAN.replace("wrong-device", "Wrong_Device").replace("aclnnAdd", "add").replace("= 1", '= "1"'),
        CLEAN.replace("net/", "./net/"),
        CLEAN.replace("net/", "/src/net/"),
        CLEAN.replace("my train", "*"),
    ],
)
def test_one_finding_is_muted_however_it_is_typed(content):
    assert muted(content) == [WANTED]


def test_what_is_left_out_matches_anything():
    assert muted("format = 1") == []
    assert muted('format = 1\n[[suppress]]\ncheck = "race"') == [OTHERS[0]]
    assert muted(CLEAN.replace(":12", "")) == [WANTED, OTHERS[3]]
    assert muted(CLEAN.replace(":12", ":*")) == [WANTED, OTHERS[3]]


def test_a_check_is_spelt_as_for_the_option():
    Path("muted.toml").write_text('format = 1\n[[suppress]]\ncheck = "Uninitialized"')
    assert matched(load(Path("muted.toml")), Counter([Finding("uninitialized", "")]))


@pytest.mark.parametrize(
    ("content", "explanation"),
    [
        ("", "must begin with the line `format = 1`"),
        (
            CLEAN.replace("= 1", "= 2") + "newer = true",
            "its format is 2, and this Foothill reads only format 1",
        ),
        (CLEAN.replace("[[suppress]]", "[suppress]"), "double brackets"),
        (CLEAN.replace("suppress", "supress"), "the key 'supress' is unknown"),
        (CLEAN.replace("where", "file"), "in entry 1, the key 'file' is unknown; the keys are check, where"),
        (CLEAN + 'CHECK = "race"', "also spelt another way"),
        (CLEAN + "[[suppress]]", "in entry 2, check is missing"),
        (CLEAN.replace("wrong-device", "races"), "check is 'races', but must be one of bounds, freed"),
        (CLEAN.replace('"self"', "3"), "argument is 3, but must be some text in quotes"),
        (CLEAN.replace('"self"', '" "'), "argument is ' '"),
        (CLEAN.replace('"self"', "self"), "line 7"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_explained(content, explanation):
    with pytest.raises(SuppressionError, match=r"muted\.toml") as caught:
        muted(content)
    assert explanation in caught.value.message


def test_a_source_line_cannot_steer_the_terminal():
    Path("job.py").write_text("x = '\x1b[2J'\n")
    assert "x = '\\x1b[2J'" in describe(Finding("nan", "", where=f"{Path.cwd()}/job.py:1"), 1)
