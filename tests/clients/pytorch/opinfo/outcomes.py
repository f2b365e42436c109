"""What happened to an entry, and what known.toml says should happen."""

import fnmatch
import functools
import re
from dataclasses import dataclass, field
from pathlib import Path

import tomllib

KNOWN = Path(__file__).with_name("known.toml")
# With its queue on, the client drops all further work after an error.
VARIABLES = {"TASK_QUEUE_ENABLE": "0"}


@dataclass(frozen=True)
class Failure:
    group: str  # a form and a dtype, such as "out/float16"
    sample: str
    message: str
    error: float = 0  # where values differ: the largest difference, as a share of the largest element

    def __str__(self):
        return f"{self.group}, {self.sample}: {self.message}"


@dataclass
class Outcome:
    cases: int = 0
    refused: int = 0
    failures: list = field(default_factory=list)
    notes: set = field(default_factory=set)
    crash: str = ""


@functools.cache
def known():
    return tomllib.loads(KNOWN.read_text())


def known_failures(name):
    return [fault for fault in known()["failures"] if name in fault["cases"]]


def known_names():
    return set().union(*known()["notes"].values(), *(fault["cases"] for fault in known()["failures"]))


def explains(fault, failure):
    return (
        any(fnmatch.fnmatch(failure.group, pattern) for pattern in fault.get("groups", "*").split())
        and re.search(fault["message"], failure.message)
        and failure.error <= fault.get("error", 0)
    )


def surprises(name, outcome):
    """Each way in which an outcome differs from what is known, for better or for worse."""
    if outcome.crash:
        yield f"{name}: crashed: {outcome.crash}"
        return
    left = outcome.failures
    for fault in known_failures(name):
        rest = [failure for failure in left if not explains(fault, failure)]
        count, listed, left = len(left) - len(rest), fault["cases"][name], rest
        if count not in (listed if isinstance(listed, list) else [listed]):
            yield f"{name}: {count} cases fail, not {listed}, for this reason: {fault['why']}"
    for failure in {failure.group: failure for failure in reversed(left)}.values():
        yield f"{name} {failure}"
    notes = {note for note, names in known()["notes"].items() if name in names}
    if notes != outcome.notes:
        yield f"{name}: its notes are {sorted(outcome.notes)}, but it is listed under {sorted(notes)}"


def score(names):
    """What the known failures and notes come to, over all entries."""
    notes = {note: set(listed) for note, listed in known()["notes"].items()}
    counted = set(names) - notes["no_reference"]
    passed = {name for name in counted if not known_failures(name)}
    return {
        "entries": len(names),
        "counted": len(counted),
        "passed": len(passed),
        **{note: len(passed & listed) for note, listed in notes.items() if note != "no_reference"},
    }
