"""Exports the tables of a profile that Foothill recorded. Their times are the host's."""

import argparse
import shutil
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(prog="msprof", description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--export", choices=["on"])
    action.add_argument(
        "--analyze", choices=["on"], help="does nothing: a profile has no tables of communication"
    )
    parser.add_argument("--output", type=Path, required=True, help="the profile's PROF_ folder")
    options = parser.parse_args()
    recorded, exported = options.output / "host" / "data", options.output / "mindstudio_profiler_output"
    if not (recorded / "op_summary_0.csv").is_file():
        parser.error(f"{options.output} holds no profile that Foothill recorded")
    if options.export and not exported.exists():
        shutil.copytree(recorded, exported)


if __name__ == "__main__":
    main()
