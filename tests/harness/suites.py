"""Runs one suite on the entries of one operator, in this process and with its settings."""

from harness import client, private_formats, refusals, repeated, values
from harness.cases import Report
from harness.chips import current_chip
from harness.entries import table


def check_refusals(entry, report):
    if entry.chips[0] == current_chip():
        refusals.check_generic(entry, report)
    refusals.check_listed(entry, report)


def on_primary_chip(check):
    """An entry must pass on the first of its chips."""
    return lambda entry, report: entry.chips[0] == current_chip() and check(entry, report)


def on_other_chips(check):
    """On its other chips, a clean refusal passes too."""
    return lambda entry, report: current_chip() in entry.chips[1:] and check(entry, report, may_refuse=True)


SUITES = {
    "values": on_primary_chip(values.check_usual),
    "values-full": on_primary_chip(values.check_all),
    "values-brief": on_primary_chip(values.check_brief),
    "values-large": on_primary_chip(values.check_large),
    "chip-full": on_other_chips(values.check_all),
    "chip-brief": on_other_chips(values.check_brief),
    "formats": on_primary_chip(private_formats.check_formats),
    "repeated": on_primary_chip(repeated.check_repeated),
    "refusals": check_refusals,
    "client": on_primary_chip(client.check_client),
}


def entries_of(name):
    assert name in table(), f"{name} has no entry under tests/operators/table"
    return table()[name]


def primary_chips(name, suite):
    """The chips on which a suite has something to check."""
    entries = [entry for entry in entries_of(name) if not (suite == "client" and entry.no_client)]
    chips = {entry.chips[0] for entry in entries}
    if suite == "refusals":
        chips |= {bad.chip for entry in entries for bad in refusals.bad_inputs(entry) if bad.chip}
    return sorted(chips)


def run(suite, name, only=""):
    """Returns the report of the failures, and a digest of each result that must be repeatable."""
    texts, digests = [], {}
    for position, entry in enumerate(entries_of(name)):
        report = Report(suite, name, only)
        SUITES[suite](entry, report)
        texts.append(report.text())
        if entry.repeatable:
            digests |= {f"entry {position}, case {label}": digest for label, digest in report.digests.items()}
    return "\n\n".join(filter(None, texts)), digests
