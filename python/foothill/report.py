"""The JSON file of `foothill run --report`."""

import dataclasses
import json
from typing import Any

from foothill.findings import Findings
from foothill.journal import Journal

FORMAT = 1


def _listed(findings: Findings) -> list[dict[str, Any]]:
    listed = [dataclasses.asdict(finding) | {"count": count} for finding, count in findings.items()]
    return [{name: value for name, value in entry.items() if name != "variant"} for entry in listed]


def as_json(chip: str, journal: Journal, suppressed: Findings) -> str:
    report = {
        "format": FORMAT,
        "chip": chip,
        "operators": dict(sorted(journal.operators.items())),
        "peak_memory": journal.peak_memory,
        "findings": _listed(journal.findings - suppressed),
        "suppressed": _listed(suppressed),
    }
    return json.dumps(report, indent=2) + "\n"
