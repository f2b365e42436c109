import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click
from click.core import ParameterSource

from foothill import checking
from foothill.launch import command_argument, launch, warn_of_conflict
from foothill.settings import (
    chip_option,
    devices_option,
    file_option,
    memory_option,
    read_settings,
    suppress_option,
)


def _is_watched_already() -> bool:
    """Whether the variables are those of an outer `foothill run`, which will collect the results."""
    source = click.get_current_context().get_parameter_source
    typed = ParameterSource.COMMANDLINE in map(source, ("check", "checks", "trace", "report"))
    return bool(os.environ.get(checking.JOURNAL)) and not typed


def _watch(
    command: Sequence[str], trace: Path | None, report: Path | None, suppress: Path | None
) -> NoReturn:
    from foothill import findings, journal, outputs, suppressions
    from foothill.report import as_json
    from foothill.supervision import end_as, supervise
    from foothill.trace import shared_file

    muted = suppressions.load(suppress)
    outputs.claim(report, "--report")
    os.environ.pop("FOOTHILL_REPORT", None)
    if suppress:
        os.environ["FOOTHILL_SUPPRESS"] = str(suppress.absolute())
    with shared_file(trace) if trace else contextlib.nullcontext(), checking.journal_folder() as folder:
        if not (report or checking.is_checking()):
            del os.environ[checking.JOURNAL]  # nobody would read it, and on a full disk it would complain too
        status = supervise(lambda: launch(command)).status
        merged = journal.read(folder)
    suppressed = suppressions.matched(muted, merged.findings)
    left = merged.findings - suppressed
    if report and not outputs.save(report, as_json(read_settings().chip, merged, suppressed)):
        status = status or 1
    if checking.is_checking():
        if left:
            click.echo(f"\n{findings.describe_all(left)}\n", err=True)
        calls = findings.counted(merged.operators.total(), "operator call")
        click.echo(f"foothill: checked {calls}: {findings.summary(left, suppressed)}", err=True)
        if any(finding.is_fault for finding in left):
            status = status or findings.FOUND_STATUS
    end_as(status)


@click.command(context_settings={"allow_interspersed_args": False})
@chip_option
@devices_option
@memory_option
@click.option("--check", is_flag=True, help="Find races, bad accesses and the like. [FOOTHILL_CHECK=1]")
@click.option("--checks", metavar="NAMES", help="Run these checks: race,nan or all. [FOOTHILL_CHECK]")
@suppress_option
@file_option("trace", "Write a trace that Perfetto opens.")
@file_option("report", "Write operator counts, peak memory and findings as JSON.")
@command_argument
def run(
    command: tuple[str, ...],
    check: bool,
    checks: str | None,
    suppress: Path | None,
    trace: Path | None,
    report: Path | None,
) -> None:
    """Run a script or a command with the CPU as its NPU.

    A .py file runs on the Python that holds Foothill. Arguments, signals, standard input and the exit status
    pass through, except that a finding of --check turns 0 into 3.
    """
    if check or checks is not None:
        checking.ask_for_checks(checks)
    read_settings()
    warn_of_conflict()
    if (checking.is_checking() or trace or report) and not _is_watched_already():
        _watch(command, trace, report, suppress)
    launch(command)
