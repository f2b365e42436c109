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


def run_files(run, files, jobs, results_file):
    results = []
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        for file, news in zip(files, pool.imap(run, files)):
            print(f"{file.name}: {summary(news, 0)}", flush=True)
            results += news
            results_file.writelines(json.dumps(vars(result)) + "\n" for result in news)
            results_file.flush()
        pool.close()
        pool.join()
    return results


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
    checkout = options.checkout.resolve()
    folder = checkout / expected["folder"]
    files = {file.name: file for file in runner.files_in(folder, expected.get("files", ["test_*.py"]))}
    if not files or set(options.files) - set(files):
        parser.error(f"{folder} has no {', '.join(sorted(set(options.files) - set(files))) or 'tests'}")

    results_file = (options.results or Path(os.devnull)).open("w")
    os.chdir(options.checkout)
    sys.path += [str(Path(each).resolve()) for each in expected.get("path", [])]
    folders = {"checkout": checkout, "toolkit": os.environ["ASCEND_HOME_PATH"]}
    os.environ.update({name: text.format(**folders) for name, text in expected.get("variables", {}).items()})
    limits = runner.Limits(**expected.get("limits", {}))
    frameworks = {
        "unittest": runner.run_unittest,
        "pytest": functools.partial(runner.run_pytest, sample=options.sample),
    }
    framework = frameworks[expected.get("framework", "unittest")]
    run = functools.partial(runner.run_file, framework=framework, left_out=left_out(expected), limits=limits)
    # Leaving the pool ends its workers, and they end their tests.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = [files[name] for name in options.files or files]
    early = [file for file in chosen if file.name in expected.get("before_preload", [])]
    late = [file for file in chosen if file not in early]
    if expected.get("by_folder"):
        late = runner.by_folder(
            file for file in late if f"{file.name}::{runner.LOADING}" not in left_out(expected)
        )
    with results_file:
        results = run_files(run, early, options.jobs, results_file)
        runner.preload(expected.get("preload", []))
        results += run_files(run, late, options.jobs, results_file)
    is_whole_suite = not options.files and not options.sample
    print(summary(results, len(left_out(expected)) if is_whole_suite else 0))
    found = list(surprises(expected, results, is_whole_suite))
    sys.exit("\n\n".join([f"Not as {options.expected} says:", *found]) if found else 0)


if __name__ == "__main__":
    main()
