"""Runs a checkout's test suite, and compares the results with a list of expected failures."""

import argparse
import functools
import json
import multiprocessing
import os
import signal
import sys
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
    parser.add_argument("--sample", type=int, default=0, help="how many cases of each pytest function to run")
    parser.add_argument("--results", type=Path, help="also write each test's result here, as JSON lines")
    options = parser.parse_intermixed_args()
    expected = tomllib.loads(options.expected.read_text())
    folder = options.checkout.resolve() / expected["folder"]
    files = {path.stem: path for path in runner.files_in(folder)}
    if not files or set(options.files) - set(files):
        parser.error(f"{folder} has no {', '.join(sorted(set(options.files) - set(files))) or 'tests'}")

    results_file = (options.results or Path(os.devnull)).open("w")
    os.chdir(options.checkout)
    sys.path += [str(Path(each).resolve()) for each in expected.get("path", [])]
    os.environ.update(expected.get("variables", {}))
    runner.preload(expected.get("preload", []))
    limits = runner.Limits(**expected.get("limits", {}))
    frameworks = {
        "unittest": runner.run_unittest,
        "pytest": functools.partial(runner.run_pytest, sample=options.sample),
    }
    framework = frameworks[expected.get("framework", "unittest")]
    run = functools.partial(runner.run_file, framework=framework, left_out=left_out(expected), limits=limits)
    # Leaving the pool ends its workers, and they end their tests.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool, results_file:
        chosen = [files[name] for name in options.files or files]
        results = []
        for path, news in zip(chosen, pool.imap(run, chosen)):
            print(f"{path.stem}: {summary(news, 0)}", flush=True)
            results += news
            results_file.writelines(json.dumps(vars(result)) + "\n" for result in news)
            results_file.flush()
    is_whole_suite = not options.files and not options.sample
    print(summary(results, len(left_out(expected)) if is_whole_suite else 0))
    found = list(surprises(expected, results, is_whole_suite))
    sys.exit("\n\n".join([f"Not as {options.expected} says:", *found]) if found else 0)


if __name__ == "__main__":
    main()
