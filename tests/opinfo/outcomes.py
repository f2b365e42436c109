"""What happened to an entry, and what known.toml says should happen."""

import fnmatch
import functools
from dataclasses import dataclass, field
from pathlib import Path

import tomllib

KNOWN = Path(__file__).with_name("known.toml")
# With its queue on, the client drops all further work after an error.
VARIABLES = {"TASK_QUEUE_ENABLE": "0"}


@dataclass
class Outcome:
    """A group is a form and a dtype, such as "out/float16"."""

    cases: int = 0
    failed: int = 0
    refused: int = 0
    groups: set = field(default_factory=set)
    failures: dict = field(default_factory=dict)  # the first of each group
    notes: set = field(default_factory=set)


@functools.cache
def known():
    return tomllib.loads(KNOWN.read_text())


def known_failures(name):
    """The patterns of the groups in which an entry is known to fail."""
    return [pattern for fault in known()["failures"] for pattern in fault["entries"].get(name, "").split()]


def known_names():
    return set().union(*known()["notes"].values(), *(fault["entries"] for fault in known()["failures"]))


def surprises(name, outcome):
    """Each way in which an outcome differs from what is known, for better or for worse."""
    expected = set()
    for pattern in known_failures(name):
        matching = set(fnmatch.filter(outcome.groups, pattern))
        if not matching:
            yield f"{name}: no group matches {pattern}"
        expected |= matching
    for group in sorted(expected ^ set(outcome.failures)):
        yield f"{name} {group}: {outcome.failures.get(group, 'passes, but is listed as a failure')}"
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
