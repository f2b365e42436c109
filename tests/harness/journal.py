"""Runs processes under the checker, and reads what they wrote to their journals."""

import json
import re
from pathlib import Path

from harness.catalog import toolkit


def checked(folder, checks="1"):
    """The variables that `foothill run --check` sets."""
    return {
        "FOOTHILL_CHECK": checks,
        "FOOTHILL_JOURNAL": str(folder),
        "LD_PRELOAD": str(toolkit() / "lib64" / "libascend_kernel_hook.so"),
        "TASK_QUEUE_ENABLE": "0",
    }


def records(folder, kind):
    lines = [line for path in sorted(Path(folder).glob("*.jsonl")) for line in path.read_text().splitlines()]
    return [record for record in map(json.loads, lines) if record["kind"] == kind]


def marked_line(source, function, mark):
    """As file:line, the first line of that function whose comment is, or ends with, `mark`."""
    text = source.read_text()
    start = re.search(rf"^(def|void) {function}\(", text, re.MULTILINE).start()
    end = re.compile(rf"(#|//).*\b{mark}\b").search(text, start).end()
    return f"{source}:{len(text[:end].splitlines())}"


def expect_one(findings, source, function, check, operator, argument, shape, other):
    """The seeded function marks the lines that its finding must cite with `here` and `there`."""
    assert len(findings) == 1, findings
    finding = findings[0]
    assert [finding[key] for key in ("check", "operator", "argument", "shape")] == [
        check,
        operator,
        argument,
        shape,
    ]
    assert finding["where"] == marked_line(source, function, "here"), finding
    assert (finding["other"] or {}).get("what") == other
    if other:
        assert finding["other"]["where"] == marked_line(source, function, "there"), finding
    assert finding["message"]
    assert finding["advice"]
    return finding
