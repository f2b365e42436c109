"""The demo's ending: two scripts with bugs, under the commands that users type."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console

from foothill.findings import FOUND_STATUS

SCENES = {
    "A race between two streams, which a card would hide": ("run", "--check", "race.py"),
    "What a 310P would refuse": ("port", "--chips", "310P3,910B4", "infer.py"),
}


def show_hidden_bugs(console: Console) -> bool:
    """Returns whether each was found."""
    statuses = []
    with tempfile.TemporaryDirectory() as folder:  # findings name the user's files, not installed ones
        for title, arguments in SCENES.items():
            console.print(f"\n[bold]{title}\n\n[cyan]$ foothill {' '.join(arguments)}")
            shutil.copy(Path(__file__).with_name(arguments[-1]), folder)
            command = [sys.executable, "-m", "foothill", *arguments]
            statuses.append(subprocess.run(command, cwd=folder, stderr=subprocess.STDOUT).returncode)
            if statuses[-1] != FOUND_STATUS:
                console.print("[bold red]WRONG: it was not found.")
    return set(statuses) == {FOUND_STATUS}
