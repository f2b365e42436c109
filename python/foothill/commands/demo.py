import os
import sys

import click

from foothill import clients
from foothill.environment import become
from foothill.settings import read_settings


@click.command()
@click.option("--steps", type=click.IntRange(min=1), default=500, show_default=True, help="Training steps.")
def demo(steps: int) -> None:
    """Train a small transformer on npu:0, time five operators, and find three bugs.

    The exit status is 1 if a result is wrong or torch-npu is missing.
    """
    problem = clients.conflict() if clients.is_installed("torch_npu") else "the demo needs torch-npu"
    if problem:
        raise click.ClickException(f"{problem}. Run:\n  {clients.install_command()}")
    os.environ["FOOTHILL_CHIP"] = "910B4"  # other chips lack some of the five operators
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # torch_npu's notices would break up the tables
    read_settings()
    become([sys.executable, "-m", "foothill.demo", str(steps)])
