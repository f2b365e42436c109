import contextlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from foothill import checking
from foothill.launch import NOT_EXECUTABLE, NOT_FOUND, can_start, command_argument, launch, warn_of_conflict
from foothill.settings import (
    Chip,
    devices_option,
    file_option,
    find_chip,
    memory_option,
    read_settings,
    suppress_option,
)

if TYPE_CHECKING:
    from foothill.porting import Outcome
    from foothill.suppressions import Suppression


def _chips(typed: str) -> list[Chip]:
    names = [name for name in re.split("[,;]", typed) if name.strip()] or [typed]
    chips = list(dict.fromkeys(map(find_chip, names)))
    os.environ["FOOTHILL_CHIP"] = chips[0].name
    memory = read_settings().memory_bytes
    is_given = os.environ.get("FOOTHILL_MEMORY", "").strip()
    return [chip._replace(memory_bytes=memory) for chip in chips] if is_given else chips


@contextlib.contextmanager
def _rewound_input() -> Iterator[None]:
    """Gives the next chip's run the same standard input, if that is a file."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            stack.callback(os.lseek, 0, os.lseek(0, 0, os.SEEK_CUR), os.SEEK_SET)
        yield


def _run_on_each(
    chips: Sequence[Chip], command: Sequence[str], muted: Sequence["Suppression"]
) -> Iterator["Outcome"]:
    from foothill import journal, suppressions
    from foothill.porting import Outcome
    from foothill.supervision import end_as, supervise

    for chip in chips:
        click.secho(f"foothill: running as {chip.name}", bold=True, err=True)
        os.environ["FOOTHILL_CHIP"] = chip.name
        with checking.journal_folder() as folder, _rewound_input():
            ending = supervise(lambda: launch(command))
            merged, is_whole = journal.read(folder), journal.is_whole(folder)
        if ending.interrupted or (ending.status in (NOT_EXECUTABLE, NOT_FOUND) and not merged.operators):
            end_as(ending.status or 1)
        suppressed = suppressions.matched(muted, merged.findings)
        calls = merged.operators.total()
        yield Outcome(
            chip, ending, merged.findings - suppressed, len(suppressed), merged.peak_in_use, calls, is_whole
        )


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--chips",
    metavar="NAMES",
    default="310P3,910B4",
    envvar="FOOTHILL_CHIPS",
    help="The chips to try; 310P3,910B4 by default. [FOOTHILL_CHIPS]",
)
@devices_option
@memory_option
@suppress_option
@file_option("markdown", "Also write the table as Markdown, for a pull request.", has_variable=False)
@command_argument
def port(command: tuple[str, ...], chips: str, suppress: Path | None, markdown: Path | None) -> None:
    """Show what would fail on each chip, and where.

    The command runs once for each chip, and carries on through refusals. The exit status is 3 if a chip would
    refuse something or lacks the memory, and otherwise 1 if the command failed.
    """
    from foothill import porting, suppressions
    from foothill.outputs import Output

    os.environ |= {"FOOTHILL_PORT": "1", checking.CHECK: "0"}
    for name in ("FOOTHILL_TRACE", "FOOTHILL_REPORT"):  # each chip's would replace the one before
        os.environ.pop(name, None)
    chosen = _chips(chips)
    warn_of_conflict()
    muted = suppressions.load(suppress)
    output = Output(markdown, "--markdown", "table of `port`", porting.is_markdown) if markdown else None
    if output:
        output.check()
    if not can_start(command):
        launch(command)  # which says why
    if output:
        output.claim()
    table = porting.Table(list(_run_on_each(chosen, command, muted)))
    try:
        porting.show(table)
    finally:
        saved = not output or output.save(porting.as_markdown(table, command))
    sys.exit(table.status() or int(not saved))
