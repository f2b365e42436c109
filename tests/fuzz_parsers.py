"""Gives each parser seeded nonsense."""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
from random import Random

from fuzz.parsers import PARSERS
from fuzz.texts import mutated
from harness.library import load

SECONDS_PER_CASE = 2  # of processor time
FORK_COST = 10  # a parser that needs a process for each case gets this many times fewer

forking = multiprocessing.get_context("fork")


def text_of(name, seed, case):
    return mutated(Random(f"{seed} {name} {case}"), PARSERS[name][1])


def run_cases(name, seed, cases, current):
    for current.value in cases:
        signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_CASE)
        PARSERS[name][0](text_of(name, seed, current.value))


def run_parser(name, seed, cases):
    """Gives how many cases were run, or None at the first failure."""
    current, reads_once = forking.RawValue("q"), PARSERS[name][2]
    batches = [[case] for case in range(cases // FORK_COST)] if reads_once else [range(cases)]
    for batch in batches:
        child = forking.Process(target=run_cases, args=(name, seed, batch, current))
        child.start()
        child.join()
        if child.exitcode:
            text = text_of(name, seed, current.value)
            print(f"{name}: exit status {child.exitcode} in case {current.value}, which begins {text[:200]}")
            return None
    return sum(map(len, batches))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", default=list(PARSERS), help=f"of: {', '.join(PARSERS)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=1000, help="for each parser")
    options = parser.parse_args()
    load("hccl")  # once for all children. It reads no variable yet.
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        counts = [run_parser(name, options.seed, options.cases) for name in options.parsers]
    print(
        f"seed {options.seed}: {sum(filter(None, counts))} inputs passed, {counts.count(None)} parsers failed"
    )
    sys.exit(None in counts)


if __name__ == "__main__":
    main()
