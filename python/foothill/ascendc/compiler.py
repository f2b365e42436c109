"""Runs g++ on Ascend C."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from foothill.ascendc import source
from foothill.environment import HEADERS, LINKER_FLAGS

INCLUDES = [f"-isystem{folder}" for folder in HEADERS]
LINK = [*LINKER_FLAGS, "-lfoothill", "-Wl,-z,nodelete"]  # a queued kernel may outlive a dlclose

DEFINES = [
    f"-D__global__={source.MARKER}",
    "-D__CCE_AICORE__=220",
    "-D__NPU_ARCH__=2201",
    "-D__DAV_C220_VEC__",
]
# Kernels reinterpret memory freely, and are written for a compiler that is more lenient.
LANGUAGE = [
    *("-std=c++20", "-fpermissive", "-fno-strict-aliasing", "-fwrapv", "-ffp-contract=off", "-fPIC"),
    *("-Wno-error", "-Wno-narrowing", "-Wno-attributes", "-Wno-unknown-pragmas", "-Wno-volatile"),
    # Shipped kernels add into members that they never set, and pass on cards.
    *("-ftrivial-auto-var-init=zero", "-fno-lifetime-dse"),
    # Or line markers would break up the lines that use the header's macros.
    "-ftrack-macro-expansion=0",
]
# The header has the handler, which makes a fault of it.
CHECKS = ["-fsanitize=integer-divide-by-zero"]


class BuildError(Exception):
    pass


def run(command: Sequence[str | Path], text: str | None = None) -> str:
    """Its messages go straight to the user."""
    try:
        done = subprocess.run(
            command, input=text, stdout=subprocess.PIPE, encoding="utf-8", errors="surrogateescape"
        )
    except FileNotFoundError as error:
        raise BuildError(
            f"{command[0]} is not installed. Ascend C needs g++ 12 or newer, and binutils."
        ) from error
    if done.returncode != 0:
        raise BuildError(f"{Path(command[0]).name} failed with status {done.returncode}.")
    return done.stdout


def gxx(*arguments: str | Path, text: str | None = None) -> str:
    named = os.environ.get("CXX", "")
    # A project may have named bisheng itself.
    return run([named if "g++" in named else "g++", *arguments], text)


def preprocessed(path: Path, options: Sequence[str], auto_sync: bool) -> str:
    sync = f"-DFOOTHILL_AUTO_SYNC={str(auto_sync).lower()}"
    return gxx("-E", *options, *LANGUAGE, *INCLUDES, *DEFINES, sync, "-x", "c++", path)


def compile_kernels(text: str, options: Sequence[str], output: Path) -> None:
    """`text` is preprocessed."""
    gxx(
        "-c",
        *options,
        *LANGUAGE,
        *CHECKS,
        "-x",
        "c++-cpp-output",
        "-",
        "-o",
        output,
        text=source.rewritten(text),
    )
