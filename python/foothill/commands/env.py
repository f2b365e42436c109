import os
import re
import shlex

import click

from foothill.environment import COMPILER_FLAGS, LINKER_FLAGS, variables


def _escaped(flag: str) -> str:
    """Escapes only what a shell would act on, as pkg-config does: $(...) leaves quotes in its result."""
    return re.sub(r"""[\s"'\\$`&;|<>()*?\[{]""", r"\\\g<0>", flag)


@click.command()
@click.option("--cflags", is_flag=True, help="Print the flags that compile a C or C++ program.")
@click.option("--libs", is_flag=True, help="Print the flags that link it.")
def env(cflags: bool, libs: bool) -> None:
    """Print shell exports, or flags for a C or C++ build.

    \b
    eval "$(foothill env)"
    g++ program.cpp $(foothill env --cflags --libs)
    """
    if flags := (COMPILER_FLAGS if cflags else []) + (LINKER_FLAGS if libs else []):
        text = " ".join(map(_escaped, flags))
    else:
        text = "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables().items())
    click.echo(os.fsencode(text))  # paths need not be valid text
