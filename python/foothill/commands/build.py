import os
import shlex
from pathlib import Path

import click

from foothill.ascendc.compiler import BuildError
from foothill.ascendc.project import LIBRARY, Project
from foothill.settings import chip_option, read_settings

FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("folder", type=FOLDER)
@chip_option
@click.option(
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Where to build; FOLDER/build_out by default.",
)
@click.option("-I", "includes", metavar="DIR", type=FOLDER, multiple=True, help="Look for headers here too.")
@click.option("-D", "defines", metavar="NAME[=VALUE]", multiple=True, help="Define a macro on both sides.")
def build(folder: Path, output: Path | None, includes: tuple[Path, ...], defines: tuple[str, ...]) -> None:
    """Build Ascend C operators into libcust_opapi.so.

    FOLDER holds op_host/ and op_kernel/, or has a folder with those for each operator.
    """
    settings, output = read_settings(), output or folder / "build_out"
    if settings.family not in ("910B", "910_93"):
        raise click.ClickException(
            f"Ascend C for {settings.chip} is not built in Foothill, which has 910B and 910_93."
        )
    options = [*(f"-I{each}" for each in includes), *(f"-D{each}" for each in defines)]
    try:
        operators = Project(folder, output, settings.chip, options).build()
    except (BuildError, OSError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(
        os.fsencode(f"{output / LIBRARY} has {', '.join(f'aclnn{op.name}' for op in operators)}. To use it:")
    )
    click.echo(os.fsencode(f"export ASCEND_CUSTOM_OPP_PATH={shlex.quote(str(output))}"))
