"""The `foothill` command."""

import io
import sys

import click

from foothill import __version__
from foothill.commands.build import build
from foothill.commands.demo import demo
from foothill.commands.doctor import doctor
from foothill.commands.env import env
from foothill.commands.ops import ops
from foothill.commands.port import port
from foothill.commands.run import run


@click.group(
    commands=[build, demo, doctor, env, ops, port, run],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="foothill %(version)s")
def main() -> None:
    """Run software written for Ascend NPUs on an ordinary CPU."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names need not fit its encoding
