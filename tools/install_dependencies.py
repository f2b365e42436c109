"""Installs the C++ dependencies from conda-forge into a folder. Needs no conda."""

import argparse
import asyncio
import shutil
from pathlib import Path

import rattler

PACKAGES = {
    "libhwy": "==1.4.0",
    "onednn": "==3.13.4 threadpool*",
    "libopenblas": "==0.3.34 pthreads*",
    "ucc": "==1.8.0",
    "ucx": "==1.22.0",
    "fmt": "==12.2.0",
    "nlohmann_json": "==3.12.0",
    "doctest": "==2.5.2",
}


async def install(prefix: Path) -> None:
    specs = [f"{name} {pin}" for name, pin in PACKAGES.items()]
    solution = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    # The rest of the solution is the run times of C++ and Fortran, which are not bundled, and RDMA libraries.
    wanted = [record for record in solution if record.name.normalized in PACKAGES]
    await rattler.install(wanted, prefix, show_progress=False)


def collect_licenses(prefix: Path) -> None:
    for path in (prefix / "conda-meta").glob("*.json"):
        record = rattler.PrefixRecord.from_path(path)
        shutil.copytree(
            Path(str(record.extracted_package_dir), "info", "licenses"),
            prefix / "share" / "licenses" / record.name.normalized,
            dirs_exist_ok=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    prefix = parser.parse_args().prefix
    asyncio.run(install(prefix))
    collect_licenses(prefix)


if __name__ == "__main__":
    main()
