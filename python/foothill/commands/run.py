import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click
from click.core import ParameterSource

from foothill import checking
from foothill.launch import can_start, command_argument, launch, warn_of_conflict
from foothill.settings import (
    chip_option,
    devices_option,
    file_option,
    memory_option,
    read_settings,
    suppress_option,
)

if TYPE_CHECKING:
    from foothill.journal import Journal
    from foothill.supervision import Ending
    from foothill.suppressions import Suppression


def _is_watched_already() -> bool:
    """Whether the variables are those of an outer `foothill run`, which will collect the results."""
    source = click.get_current_context().get_parameter_source
    typed = ParameterSource.COMMANDLINE in map(source, ("check", "checks", "trace", "report"))
    return checking.outer_journal() is not None and not typed


def _print_results(
    merged: "Journal", muted: Sequence["Suppression"], ending: "Ending", is_whole: bool
) -> None:
    from foothill import findings, suppressions

    suppressed = suppressions.matched(muted, merged.findings)
    left = merged.findings - suppressed
    if left:
        click.echo(f"\n{findings.describe_all(left)}\n", err=True)
    for line in suppressions.unused(muted, merged.findings, read_settings().checks):
        click.echo(f"foothill: {line}", err=True)
    gaps = [findings.INCOMPLETE] * (not is_whole) + [f"the command {ending.describe()}"] * ending.was_killed
    calls = findings.counted(merged.operators.total(), "operator call")
    summary = findings.summary(left, suppressed, "nothing found in those" if gaps else "no findings")
    click.echo("; ".join([f"foothill: checked {calls}: {summary}", *gaps]), err=True)


def _watch(
    command: Sequence[str], trace_path: Path | None, report_path: Path | None, suppress: Path | None
) -> NoReturn:
    from foothill import findings, journal, report, suppressions, trace
    from foothill.outputs import Output
    from foothill.supervision import end_as, supervise

    muted = suppressions.load(suppress)
    output = Output(report_path, "--report", "report", report.is_report) if report_path else None
    if output:
        output.check()
    if trace_path:
        trace.check(trace_path)
    if trace_path and report_path and os.path.realpath(trace_path) == os.path.realpath(report_path):
        raise click.UsageError(f"The trace and the report cannot both be {trace_path}.")
    if not can_start(command):
        launch(command)  # which says why
    if output:
        output.claim()
    os.environ.pop("FOOTHILL_REPORT", None)
    if suppress:
        os.environ["FOOTHILL_SUPPRESS"] = os.path.realpath(suppress)
    tracing = trace.shared_file(trace_path) if trace_path else contextlib.nullcontext()
    with tracing, checking.journal_folder() as folder:
        if not (output or checking.is_checking()):
            del os.environ[checking.JOURNAL]  # nobody would read it, and on a full disk it would complain too
        ending = supervise(lambda: launch(command))
        merged, is_whole = journal.read(folder), journal.is_whole(folder)
    suppressed = suppressions.matched(muted, merged.findings)
    is_complete = is_whole and not ending.was_killed
    saved = not output or output.save(report.as_json(read_settings().chip, merged, suppressed, is_complete))
    if checking.is_checking():
        _print_results(merged, muted, ending, is_whole)
    elif not is_whole:
        click.echo("foothill: the report is incomplete: part of its record was lost.", err=True)
    found = checking.is_checking() and any(finding.is_fault for finding in merged.findings - suppressed)
    end_as(ending.status or (findings.FOUND_STATUS if found else int(not (saved and is_whole))))


@click.command(context_settings={"allow_interspersed_args": False})
@chip_option
@devices_option
@memory_option
@click.option("--check", is_flag=True, help="Find races, bad accesses and the like. [FOOTHILL_CHECK=1]")
@click.option("--checks", metavar="NAMES", help="Run these checks: race,nan or all. [FOOTHILL_CHECK]")
@suppress_option
@file_option("trace", "Write a trace that Perfetto opens.")
@click.option(
    "--trace-core",
    metavar="N",
    type=click.IntRange(0, 65535),
    help="Show that core's pipes in the trace of each Ascend C kernel. [FOOTHILL_TRACE_CORE]",
)
@file_option("report", "Write operator counts, peak memory and findings as JSON.")
@command_argument
def run(
    command: tuple[str, ...],
    check: bool,
    checks: str | None,
    suppress: Path | None,
    trace: Path | None,
    trace_core: int | None,
    report: Path | None,
) -> None:
    """Run a script or a command with the CPU as its NPU.

    A .py file runs on the Python that holds Foothill. Arguments, signals, standard input and the exit status
    pass through, except that a finding of --check turns 0 into 3.
    """
    if check or checks is not None:
        checking.ask_for_checks(checks)
    if check and not checking.is_checking():
        raise click.UsageError(f"--check asks for checks, but --checks {checks} names none.")
    if trace_core is not None:
        if not trace:
            raise click.UsageError("--trace-core needs --trace.")
        os.environ["FOOTHILL_TRACE_CORE"] = str(trace_core)
    read_settings()
    warn_of_conflict()
    if (checking.is_checking() or trace or report) and not _is_watched_already():
        _watch(command, trace, report, suppress)
    launch(command)
