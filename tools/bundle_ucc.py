"""Copies UCC and UCX, with the modules that serve a CPU, so that they cannot mix with another copy of either.

An MPI in the same process may bring one, set up in its own way.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from bundle_library import defined_symbols, make_private

# By name, with the soname that the others know them by. UCC comes last, as the build looks for its copy.
LIBRARIES = {name: f"lib{name}.so.0" for name in ("ucm", "ucs", "uct", "ucp")} | {"ucc": "libucc.so.1"}
MODULES = [
    "ucx/libuct_cma.so",
    "ucc/libucc_cl_basic.so",
    "ucc/libucc_ec_cpu.so",
    "ucc/libucc_mc_cpu.so",
    "ucc/libucc_tl_ucp.so",
]


def forget_folders(library: Path, prefix: Path) -> None:
    """UCX would load settings and modules from where it was installed, which anyone may own later.

    It would also read ucx.conf in the working folder. The toolkit's own has a longer path, and stays.
    """
    contents = library.read_bytes()
    for folder in ("etc/ucx", "lib/ucx"):
        path = bytes(prefix / folder)
        contents = contents.replace(path, b"/dev/null".ljust(len(path), b"\0"))
    library.write_bytes(contents.replace(b"\0ucx.conf\0", bytes(10)))


def bundle(prefix: Path, destination: Path, patchelf: str) -> None:
    copies = {name: name for name in MODULES} | {
        f"lib{name}.so": f"libfoothill_{name}.so" for name in LIBRARIES
    }
    symbols = {symbol for name in LIBRARIES for symbol in defined_symbols(prefix / f"lib/lib{name}.so")}
    needs = [
        word for name, old in LIBRARIES.items() for word in ("--replace-needed", old, copies[f"lib{name}.so"])
    ]
    with tempfile.TemporaryDirectory() as folder:
        for source, name in copies.items():
            target = destination / name
            copy = Path(folder, target.name)
            subprocess.run(["strip", "--strip-debug", "-o", copy, prefix / "lib" / source], check=True)
            forget_folders(copy, prefix)
            search_path = "$ORIGIN/.." if name in MODULES else "$ORIGIN"
            for edit in ["--set-soname", target.name, "--set-rpath", search_path], needs:
                subprocess.run([patchelf, *edit, str(copy)], check=True)
            make_private(copy, symbols, patchelf)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(copy, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("destination", type=Path)
    parser.add_argument("--patchelf", required=True, help="the program's path")
    bundle(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
