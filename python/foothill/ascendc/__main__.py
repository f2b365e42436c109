"""What the toolkit's bisheng runs for Ascend C. It takes g++'s options."""

import argparse
import sys
import tempfile
from pathlib import Path

from foothill.ascendc.compiler import INCLUDES, LINK, BuildError, compile_kernels, gxx, preprocessed
from foothill.ascendc.launch_headers import with_launch_functions

ARCHITECTURES = ("dav-2201", "dav-c220", "dav-c220-vec", "dav-c220-cube")
SOURCES = (".asc", ".cce")
OBJECTS = (".o", ".a", ".so")
# g++'s, whose value may be a word of its own.
WITH_VALUE = (
    "-I",
    "-D",
    "-U",
    "-L",
    "-l",
    "-isystem",
    "-iquote",
    "-include",
    "-MF",
    "-MT",
    "-MQ",
    "-Xlinker",
)


def _parse(words: list[str]) -> tuple[argparse.Namespace, list[str], list[Path]]:
    """Ours, g++'s, and the inputs."""
    parser = argparse.ArgumentParser("bisheng", description=__doc__, allow_abbrev=False)
    parser.add_argument("-x", choices=("asc", "cce", "c++"))
    parser.add_argument("-o", type=Path)
    parser.add_argument("-c", action="store_true")
    parser.add_argument("--npu-arch", "--cce-aicore-arch", type=str.lower, default=ARCHITECTURES[0])
    parser.add_argument("--cce-auto-sync", type=str.lower, choices=("on", "off"), default="on")
    parser.add_argument("--launch-headers", type=Path, help="a folder for the headers of ACLRT_LAUNCH_KERNEL")
    ours, rest = parser.parse_known_args(
        ["--cce-auto-sync=on" if word == "--cce-auto-sync" else word for word in words]
    )
    options: list[str] = []
    inputs = []
    for before, word in zip(["", *rest], rest):
        if before == "-mllvm" or word.startswith(("-mllvm", "--cce-")):
            continue  # they tune the vendor's code generator
        options.append(word) if word.startswith("-") or before in WITH_VALUE else inputs.append(Path(word))
    return ours, options, inputs


def main(words: list[str]) -> None:
    ours, options, inputs = _parse(words)
    if ours.npu_arch not in ARCHITECTURES:
        raise BuildError(
            f"Ascend C for {ours.npu_arch} is not built in Foothill, which has {ARCHITECTURES[0]}."
        )
    if not inputs or (ours.c and ours.o and len(inputs) > 1):
        raise BuildError("It needs an input file, and with -c and -o only one.")
    if ours.o and ours.o.exists() and any(path.exists() and path.samefile(ours.o) for path in inputs):
        raise BuildError(f"{ours.o} is an input, and cannot be the output.")
    options.insert(0, "-Og" if any(option.startswith("-g") for option in options) else "-O2")
    with tempfile.TemporaryDirectory() as scratch:
        objects = []
        for place, path in enumerate(inputs):
            output = (ours.o or Path(path.name).with_suffix(".o")) if ours.c else Path(scratch, f"{place}.o")
            if path.suffix in OBJECTS:
                output = path
            elif path.suffix in SOURCES or ours.x in ("asc", "cce"):
                text = preprocessed(path, options, ours.cce_auto_sync == "on")
                text = with_launch_functions(text, ours.launch_headers) if ours.launch_headers else text
                compile_kernels(text, options, output)
            else:
                gxx("-c", *options, *INCLUDES, path, "-o", output)
            objects.append(output)
        if not ours.c:
            gxx(*objects, *options, *LINK, "-o", ours.o or "a.out")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except BuildError as error:
        sys.exit(f"bisheng: error: {error}")
