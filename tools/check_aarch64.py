"""Cross-builds Foothill for aarch64, and runs the C++ tests under qemu-user.

It needs Debian's g++-aarch64-linux-gnu and qemu-user. The dependencies' headers serve any processor. Each of
their libraries gets a stand-in whose functions end the process by name, so the result is only a check.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from bundle_library import defined_symbols
from bundle_ucc import LIBRARIES, MODULES

ROOT = Path(__file__).parents[1]
TARGET = "aarch64-linux-gnu"
SYSROOT = Path("/usr", TARGET)
BUNDLED = [*(f"lib{name}.so" for name in ("hwy", "dnnl", *LIBRARIES)), *MODULES]
# qemu-user 7.2 aborts at a thread in a forked child, and refuses mincore for pages that mremap has left.
BEYOND_QEMU = "a forked child*,contents belong to physical memory*"


def write_stand_in(original: Path, stand_in: Path) -> None:
    functions = "".join(
        f'void {name}(void) {{ errx(1, "%s has only a stand-in", __func__); }}\n'
        for name in sorted(set(defined_symbols(original)))
        if name.startswith(("dnnl_", "_ZN3hwy"))  # UCC and UCX are only loaded by collectives
    )
    stand_in.parent.mkdir(parents=True, exist_ok=True)
    command = [f"{TARGET}-gcc", "-shared", "-fPIC", "-xc", "-", "-o", str(stand_in)]
    subprocess.run(command, input=f"#include <err.h>\n{functions}", text=True, check=True)


def configure(build: Path, host_prefix: Path) -> None:
    prefix = build / "deps"
    for name in BUNDLED:
        write_stand_in(host_prefix / "lib" / name, prefix / "lib" / name)
    for name in ("include", "share"):
        (prefix / name).unlink(missing_ok=True)
        (prefix / name).symlink_to(host_prefix / name)
    options = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_CXX_COMPILER": f"{TARGET}-g++",
        "CMAKE_BUILD_TYPE": "None",  # without optimization, it takes half as long
        "FOOTHILL_DEPS_PREFIX": prefix,
        "FOOTHILL_TESTS": "ON",
        "FOOTHILL_WERROR": "ON",
        "Python_EXECUTABLE": sys.executable,
    }
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    subprocess.run(["cmake", "-S", str(ROOT), "-B", str(build), "-G", "Ninja", *definitions], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build-aarch64", help="the folder to build in")
    parser.add_argument("--deps", type=Path, default=ROOT / "build/deps", help="the host's dependencies")
    options = parser.parse_args()
    build = options.build.resolve()
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if not (build / "build.ninja").exists():
        configure(build, options.deps.resolve())
    # Bundling needs an nm and a strip that read aarch64's libraries.
    tools = os.environ | {"PATH": os.pathsep.join([str(SYSROOT / "bin"), os.environ["PATH"]])}
    subprocess.run(
        ["ninja", "-C", str(build), "-k0", f"-j{len(os.sched_getaffinity(0))}"], env=tools, check=True
    )
    tests = [str(build / "tests/unit/unit_tests"), f"--test-case-exclude={BEYOND_QEMU}"]
    sys.exit(subprocess.call(["qemu-aarch64", "-L", str(SYSROOT), *tests]))


if __name__ == "__main__":
    main()
