"""Runs the files of someone else's unittest suite, each as a script in a fork of this process.

A test that crashes, hangs or takes too much costs only itself: the rest of its file goes on in a new fork.
"""

import contextlib
import importlib
import multiprocessing
import os
import random
import signal
import sys
import time
import traceback
import types
import unittest
from dataclasses import dataclass
from unittest import mock

import hypothesis
import numpy
import psutil

# Its terms forbid use for other processors, so such a file is neither read nor run.
FORBIDDEN_LICENCE = b"CANN Open Software License"
LOADING = "(loading)"


@dataclass(frozen=True)
class Limits:
    """For one test, with the processes that it starts."""

    seconds: float = 300
    gigabytes: float = 10
    processes: int = 40


@dataclass(frozen=True)
class Result:
    test: str  # as in test_add::TestAdd.test_out
    verdict: str  # passed, failed, skipped, crashed or stopped
    message: str = ""


class Rank(multiprocessing.context.ForkServerProcess):
    def run(self):
        super().run()
        time.sleep(3)  # as a spawned one takes to exit. Tests fetch its tensors from it meanwhile


class Ranks(multiprocessing.context.ForkServerContext):
    Process = Rank


def preload(modules):
    """Ranks that a test spawns get them too, from a fork server: each would take seconds to import them."""
    for module in modules:
        importlib.import_module(module)
    multiprocessing.set_forkserver_preload(modules)
    multiprocessing.context._concrete_contexts["spawn"] = Ranks()


def files_in(folder):
    return [path for path in sorted(folder.glob("test_*.py")) if FORBIDDEN_LICENCE not in path.read_bytes()]


def flattened(suite):
    for item in suite:
        yield from flattened(item) if isinstance(item, unittest.TestSuite) else [item]


def load(path):
    """Some files set a mode or a seed under `if __name__ == "__main__"`."""
    random.seed(0)
    numpy.random.seed(0)
    hypothesis.settings.load_profile("ci")  # the same examples each time
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    script.__file__, sys.argv = str(path), [str(path)]
    with mock.patch("unittest.main"):
        exec(compile(path.read_bytes(), path, "exec"), vars(script))
    tests = flattened(unittest.defaultTestLoader.loadTestsFromModule(script))
    return {f"{path.stem}::{test.id().removeprefix('__main__.')}": test for test in tests}


def verdict_of(test):
    result = unittest.TestSuite([test]).run(unittest.TestResult())
    for _, text in result.errors + result.failures:
        return "failed", text
    if result.unexpectedSuccesses:
        return "failed", "It is marked as an expected failure, but passes."
    return "skipped" if result.skipped or result.expectedFailures else "passed", ""


def serve(path, done, connection):
    """Sends each test's name as it starts, then its result, and None at the end."""
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.chdir(path.parent)
    sys.path.insert(0, str(path.parent))
    for stream in 0, 1, 2:
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    tests = {}
    try:
        tests = load(path)
    except unittest.SkipTest:
        connection.send(Result(f"{path.stem}::{LOADING}", "skipped"))
    except Exception:
        connection.send(Result(f"{path.stem}::{LOADING}", "failed", traceback.format_exc()))
    for name, test in tests.items():
        if name in done:
            continue
        connection.send(name)
        connection.send(Result(name, *verdict_of(test)))
    connection.send(None)


def excess(child, began, limits):
    with contextlib.suppress(psutil.Error):
        family = [child, *child.children(recursive=True)]
        if len(family) > limits.processes:
            return f"It started more than {limits.processes} processes."
        sizes = [process.memory_info() for process in family]
        if sum(size.rss - size.shared for size in sizes) > limits.gigabytes * 2**30:
            return f"It took more than {limits.gigabytes} GiB."
    return time.monotonic() - began > limits.seconds and f"It took more than {limits.seconds} seconds."


def watch(child, connection, running, limits):
    """Yields the results. The last is a crash or a stop, unless the file ran to its end."""
    began = time.monotonic()
    while not (cause := excess(child, began, limits)):
        if not connection.poll(0.1):
            if child.status() != psutil.STATUS_ZOMBIE:
                continue
            if not connection.poll():  # its own children hold the pipe open
                break
        try:
            news = connection.recv()
        except EOFError:
            break
        if news is None:
            return
        if isinstance(news, Result):
            yield news
        else:
            running, began = news, time.monotonic()
    yield Result(running, "stopped", cause) if cause else Result(running, "crashed", f"Status {child.wait()}")


def run_fork(path, done, limits):
    ours, theirs = multiprocessing.Pipe(duplex=False)
    if (pid := os.fork()) == 0:
        try:
            serve(path, done, theirs)
        finally:
            os._exit(0)
    theirs.close()
    child = psutil.Process(pid)
    try:
        return list(watch(child, ours, f"{path.stem}::{LOADING}", limits))
    finally:
        ours.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        child.wait()


def run_file(path, left_out, limits):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # or the fork and its ranks would live on
    results = []
    while True:
        news = run_fork(path, {*left_out, *(result.test for result in results)}, limits)
        results += news
        if not news or news[-1].verdict not in ("crashed", "stopped") or news[-1].test.endswith(LOADING):
            return results
