import importlib
import pkgutil
import sys

import click
from rich.console import Console

import bench
from foothill.demo.speed.load import load_complaint

SUITES = [module.name for module in pkgutil.iter_modules(bench.__path__) if not module.name.startswith("_")]


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("suites", nargs=-1, type=click.Choice(SUITES, case_sensitive=False))
@click.option("--only", default="", metavar="TEXT", help="Run only the cases whose names contain this.")
def main(suites: tuple[str, ...], only: str) -> None:
    """Time Foothill beside PyTorch's CPU back end, in the suites named or in all.

    The exit status is 1 if a result is wrong, or the machine is busy. A missed target is only reported.
    """
    from foothill.demo.speed.timing import level_the_field

    console = Console(highlight=False, width=None if sys.stdout.isatty() else 120)
    console.print(level_the_field(), markup=False)
    right = True
    for suite in suites or SUITES:
        console.rule(suite, align="left")
        module = importlib.import_module(f"bench.{suite}")
        if complaint := load_complaint():
            raise click.ClickException(f"{complaint}. Run this on an idle one.")
        right &= module.run(console, only.strip().lower())
        if complaint := load_complaint():
            raise click.ClickException(f"{complaint}. Discard the figures above.")
    sys.exit(0 if right else 1)


if __name__ == "__main__":
    main()
