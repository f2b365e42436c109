"""The demo's ending: three programs with bugs, under the commands that users type."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console

from foothill.findings import FOUND_STATUS

KERNEL = "pipes.asc"
# By the file with the bug: a title, and the arguments of each command.
SCENES = {
    "race.py": ("A race between two streams, which a card would hide", ["run --check race.py"]),
    KERNEL: (
        "A race between two pipes of an Ascend C kernel",
        [f"run bisheng -g {KERNEL} -o pipes", "run --check ./pipes"],
    ),
    "infer.py": ("What a 310P would refuse", ["port --chips 310P3,910B4 infer.py"]),
}


def _is_found(console: Console, name: str, commands: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:  # findings name the user's files, not installed ones
        shutil.copy(Path(__file__).with_name(name), folder)
        for arguments in commands:
            console.print(f"[cyan]$ foothill {arguments}")
            command = [sys.executable, "-m", "foothill", *arguments.split()]
            status = subprocess.run(command, cwd=folder, stderr=subprocess.STDOUT).returncode
    return status == FOUND_STATUS


def show_hidden_bugs(console: Console) -> bool:
    """Returns whether each was found."""
    all_found = True
    for name, (title, commands) in SCENES.items():
        console.print(f"\n[bold]{title}\n")
        if name == KERNEL and shutil.which("g++") is None:
            console.print(" This needs g++ 12 or newer.")
        elif not _is_found(console, name, commands):
            console.print("[bold red]WRONG: it was not found.")
            all_found = False
    return all_found
