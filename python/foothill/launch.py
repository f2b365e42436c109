"""Starts the user's script or command."""

import os
import shutil
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from foothill import clients
from foothill.environment import become, variables

# A shell's statuses for a command that it cannot start.
NOT_EXECUTABLE = 126
NOT_FOUND = 127

command_argument = click.argument("command", nargs=-1, required=True, metavar="SCRIPT.py|COMMAND [ARG]...")


def warn_of_conflict() -> None:
    """Only a warning: the command may never import torch."""
    if clients.is_installed("torch_npu") and (conflict := clients.conflict()):
        click.echo(f"foothill: {conflict}. `foothill doctor` gives the command that mends this.", err=True)


def _is_script(command: Sequence[str]) -> bool:
    return command[0].lower().endswith(".py")


def can_start(command: Sequence[str]) -> bool:
    if _is_script(command):
        return os.access(command[0], os.R_OK)
    return shutil.which(command[0], path=variables()["PATH"]) is not None


def launch(command: Sequence[str]) -> NoReturn:
    """Replaces this process, or exits as a shell would."""
    if _is_script(command):
        command = (sys.executable, *command)
    try:
        become(command)
    except (FileNotFoundError, ValueError):  # ValueError is for an empty name
        click.echo(f"foothill: {command[0]}: command not found", err=True)
        sys.exit(NOT_FOUND)
    except OSError as error:
        click.echo(f"foothill: {command[0]}: {error.strerror}", err=True)
        sys.exit(NOT_EXECUTABLE)
