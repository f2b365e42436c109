import sys

import click

from foothill import __version__

COLORS = {"ok": "green", "note": "yellow", "fault": "bold red"}


@click.command()
def doctor() -> None:
    """Say what is wrong with this installation, and how to mend it.

    The exit status is 1 if there is a fault.
    """
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table

    from foothill import diagnosis

    # Lines are left for the terminal to wrap, so that commands and paths can be copied.
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(f"Foothill {__version__} on {sys.executable}\n", style="bold")
    findings = list(diagnosis.findings())
    for finding in findings:
        console.print(f"  {finding.verdict:<7}", style=COLORS[finding.verdict], end="")
        console.print(f"{finding.subject:<11}{finding.text}")
        if finding.mend:
            console.print(f"{'':<20}$ {finding.mend}", style="cyan")

    notes = Table.grid(padding=(0, 2))
    for subject, note in diagnosis.NOTES.items():
        notes.add_row(subject, note)
    console.print("\nGood to know\n", style="bold")
    console.print(Padding.indent(notes, 2), soft_wrap=False)
    sys.exit(1 if any(finding.verdict == "fault" for finding in findings) else 0)
