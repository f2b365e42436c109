"""Runs OpInfo entries on npu, and prints their failures."""

import argparse
import os
import sys

from clients.pytorch.opinfo.outcomes import VARIABLES, surprises
from harness.processes import SERVER_VARIABLES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="*", help="such as nn.functional.gelu; by default, all")
    chosen = parser.parse_args().entries
    os.environ.update(SERVER_VARIABLES | VARIABLES)  # before PyTorch is imported
    from clients.pytorch.opinfo import runner

    if unknown := set(chosen) - set(runner.names()):
        parser.error(f"there is no entry named {', '.join(sorted(unknown))}")
    cases, failed, refused, unexpected = 0, 0, 0, []
    for name in chosen or runner.names():
        outcome = runner.run(name)
        cases, refused = cases + outcome.cases, refused + outcome.refused
        failed += len(outcome.failures)
        unexpected += surprises(name, outcome)
        for failure in outcome.failures:
            print(name, failure, flush=True)
    print(f"{cases - failed} of {cases} cases pass; the chip refuses {refused} more.")
    sys.exit("\n".join(["Not as known.toml says:", *unexpected]) if unexpected else 0)


if __name__ == "__main__":
    main()
