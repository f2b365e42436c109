"""Files that are written when the command has ended."""

from pathlib import Path

import click


def claim(path: Path | None, option: str) -> None:
    """Finds a bad path before a long run, and leaves no earlier run's file to be taken for this one's."""
    try:
        if path:
            path.write_bytes(b"")
    except OSError as error:
        raise click.BadParameter(f"cannot write {path}: {error.strerror}.", param_hint=option) from error


def save(path: Path, text: str) -> bool:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        click.echo(f"foothill: cannot write {path}: {error.strerror}.", err=True)
        return False
    return True
