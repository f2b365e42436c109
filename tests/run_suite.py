"""Runs a checkout's unittest suite, and compares the results with a list of expected failures."""

import argparse
import functools
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tomllib

from clients.outside import runner
from clients.outside.expected import left_out, summary, surprises


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("expected", type=Path, help="a list, such as those in tests/clients/outside")
    parser.add_argument("files", nargs="*", help="such as test_add; by default, all")
    parser.add_argument("--jobs", type=int, default=1, help="how many files run at once")
    parser.add_argument("--results", type=Path, help="also write each test's result here, as JSON lines")
    options = parser.parse_intermixed_args()
    expected = tomllib.loads(options.expected.read_text())
    folder = options.checkout.resolve() / expected["folder"]
    files = {path.stem: path for path in runner.files_in(folder)}
    if not files or set(options.files) - set(files):
        parser.error(f"{folder} has no {', '.join(sorted(set(options.files) - set(files))) or 'tests'}")

    os.environ.update(expected.get("variables", {}))
    runner.preload(expected.get("preload", []))
    limits = runner.Limits(**expected.get("limits", {}))
    run = functools.partial(runner.run_file, left_out=left_out(expected), limits=limits)
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        chosen = [files[name] for name in options.files or files]
        results = []
        for path, news in zip(chosen, pool.map(run, chosen)):
            print(f"{path.stem}: {summary(news, 0)}", flush=True)
            results += news
    if options.results:
        options.results.write_text("".join(json.dumps(vars(result)) + "\n" for result in results))
    print(summary(results, 0 if options.files else len(left_out(expected))))
    found = list(surprises(expected, results, not options.files))
    sys.exit("\n\n".join([f"Not as {options.expected} says:", *found]) if found else 0)


if __name__ == "__main__":
    main()
