"""Runs the files of someone else's unittest or pytest suite, each in a fork of this process.

A test that crashes, hangs or takes too much costs only itself: the rest of its file goes on in a new fork.
"""

import contextlib
import gc
import importlib
import multiprocessing
import os
import random
import re
import signal
import sys
import time
import traceback
import types
import unittest
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import hypothesis
import numpy
import psutil
import pytest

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
class File:
    name: str  # as in test_add, or nn/test_pooling in a suite of several folders
    path: Path
    followers: tuple = ()  # other files of its folder, which pytest runs in the same process


@dataclass(frozen=True)
class Result:
    test: str  # as in test_add::TestAdd.test_out
    verdict: str  # passed, failed, skipped, crashed or stopped
    message: str = ""


class Rank(multiprocessing.context.ForkServerProcess):
    """Lingers as a spawned one does, until it is joined: tests fetch its tensors meanwhile."""

    def start(self):
        self.joined = multiprocessing.get_context("forkserver").Semaphore(0)
        super().start()

    def run(self):
        super().run()
        self.joined.acquire(timeout=3)

    def join(self, timeout=None):
        self.joined.release()
        super().join(timeout)


class Ranks(multiprocessing.context.ForkServerContext):
    Process = Rank


def preload(modules):
    """Ranks that a test spawns get them too, from a fork server: each would take seconds to import them."""
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # or each collection in a fork walks them all, and pytest ends with five
    multiprocessing.set_forkserver_preload(modules)
    multiprocessing.context._concrete_contexts["spawn"] = Ranks()


def files_in(folder, patterns):
    paths = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    allowed = [path for path in paths if FORBIDDEN_LICENCE not in path.read_bytes()]
    return [File(str(path.relative_to(folder).with_suffix("")), path) for path in allowed]


def by_folder(files):
    folders = {}
    for file in files:
        folders.setdefault(file.path.parent, []).append(file)
    return [File(first.name, first.path, tuple(others)) for first, *others in folders.values()]


def flattened(suite):
    for item in suite:
        yield from flattened(item) if isinstance(item, unittest.TestSuite) else [item]


def seed():
    random.seed(0)
    numpy.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


def sampled(names, count):
    """Of each function's cases, that many, spread evenly up to its last. 0 means all."""
    functions = {}
    for name in names:
        functions.setdefault(name.partition("[")[0], []).append(name)
    return {
        cases[-1 - step * len(cases) // (count or len(cases))]
        for cases in functions.values()
        for step in range(count or len(cases))
    }


def load(file):
    """Some files set a mode or a seed under `if __name__ == "__main__"`."""
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    script.__file__, sys.argv = str(file.path), [str(file.path)]
    with mock.patch("unittest.main"):
        exec(compile(file.path.read_bytes(), file.path, "exec"), vars(script))
    tests = flattened(unittest.defaultTestLoader.loadTestsFromModule(script))
    return {f"{file.name}::{test.id().removeprefix('__main__.')}": test for test in tests}


class Sender(unittest.TestResult):
    """Tests run as one suite, so that a class is set up and torn down once."""

    def __init__(self, file, tests, send):
        super().__init__()
        self.file, self.send = file, send
        self.waiting = {id(test): name for name, test in tests.items()}

    def startTest(self, test):
        self.report_fixtures()
        self.send(self.waiting[id(test)])

    def stopTest(self, test):
        self.send(Result(self.waiting.pop(id(test)), *self.take_verdict()))

    def take_verdict(self):
        failures = [text for _, text in self.errors + self.failures]
        failures += ["It is marked as an expected failure, but passes."] * len(self.unexpectedSuccesses)
        verdict = "failed" if failures else "skipped" if self.skipped or self.expectedFailures else "passed"
        messages = failures or [reason for _, reason in self.skipped]
        super().__init__()
        return verdict, "".join(messages[:1])

    def report_fixtures(self):
        """A fixture that fails or skips is among the results, as `setUpClass (__main__.Cases)`."""
        outcomes = [(holder, "failed", text) for holder, text in self.errors]
        for holder, *outcome in outcomes + [(holder, "skipped", why) for holder, why in self.skipped]:
            fixture, owner = re.fullmatch(r"(\w+) \((?:__main__\.?)?(.*)\)", holder.id()).groups()
            prefix = f"{self.file.name}::{owner}{'.' if owner else ''}"
            members = [key for key, name in self.waiting.items() if name.startswith(prefix)]
            for name in [self.waiting.pop(key) for key in members] or [prefix + fixture]:
                self.send(Result(name, *outcome))
        super().__init__()


def run_unittest(file, done, send):
    os.chdir(file.path.parent)
    tests = {}
    try:
        tests = load(file)
    except unittest.SkipTest:
        send(Result(f"{file.name}::{LOADING}", "skipped"))
    except Exception:
        send(Result(f"{file.name}::{LOADING}", "failed", traceback.format_exc()))
    tests = {name: test for name, test in tests.items() if name not in done}
    unittest.TestSuite(tests.values()).run(Sender(file, tests, send)).report_fixtures()


class Reporter:
    """A plug-in for pytest."""

    def __init__(self, file, done, send, sample):
        self.file, self.done, self.send, self.sample = file, done, send, sample
        self.reports = []

    def name(self, node):
        path, _, test = node.partition("::")
        file = next((each for each in self.file.followers if each.path.name == Path(path).name), self.file)
        return f"{file.name}::{test or LOADING}"

    def result(self, node, reports):
        for report in reports:
            if not report.passed:
                return Result(self.name(node), report.outcome, report.longreprtext if report.failed else "")
        return Result(self.name(node), "passed")

    def pytest_collectreport(self, report):
        node = report.nodeid.partition("::")[0]
        if not report.passed and self.name(node) not in self.done:
            self.send(self.result(node, [report]))

    def pytest_collection_modifyitems(self, items):
        chosen = sampled([self.name(item.nodeid) for item in items], self.sample) - self.done
        items[:] = [item for item in items if self.name(item.nodeid) in chosen]

    def pytest_runtest_logstart(self, nodeid):
        seed()
        self.reports = []
        self.send(self.name(nodeid))

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    def pytest_runtest_logfinish(self, nodeid):
        self.send(self.result(nodeid, self.reports))


def run_pytest(file, done, send, sample=0):
    options = [
        "-p",
        "no:cacheprovider",
        "-c",
        os.devnull,
        "--rootdir=.",
        "--tb=short",
        "--continue-on-collection-errors",
    ]
    paths = [str(each.path) for each in (file, *file.followers)]
    status = pytest.main([*options, *paths], plugins=[Reporter(file, done, send, sample)])
    if status in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
        send(Result(f"{file.name}::{LOADING}", "failed", f"pytest ended with {status.name}."))


def serve(framework, file, done, connection):
    """Sends each test's name as it starts, then its result, and None at the end."""
    os.setsid()
    multiprocessing.current_process().daemon = False  # as a pool's worker it could start no ranks
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.path.insert(0, str(file.path.parent))
    for stream in 0, 1, 2:
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    seed()
    hypothesis.settings.load_profile("ci")  # the same examples each time
    framework(file, done, connection.send)
    connection.send(None)


def excess(child, began, limits):
    with contextlib.suppress(psutil.Error):
        family = [child, *child.children(recursive=True)]
        if len(family) > limits.processes:
            return f"It started more than {limits.processes} processes."
        sizes = [process.memory_info() for process in family]
        most = limits.gigabytes * 2**30
        # The quick sum counts again what a fork shares with its parent.
        if (
            sum(size.rss - size.shared for size in sizes) > most
            and sum(process.memory_full_info().pss for process in family) > most
        ):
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


def run_fork(framework, file, done, limits):
    ours, theirs = multiprocessing.Pipe(duplex=False)
    if (pid := os.fork()) == 0:
        try:
            serve(framework, file, done, theirs)
        finally:
            os._exit(0)
    theirs.close()
    child = psutil.Process(pid)
    try:
        return list(watch(child, ours, f"{file.name}::{LOADING}", limits))
    finally:
        ours.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        child.wait()


def run_file(file, framework, left_out, limits):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # or the fork and its ranks would live on
    results = []
    while f"{file.name}::{LOADING}" not in left_out:
        news = run_fork(framework, file, {*left_out, *(result.test for result in results)}, limits)
        results += news
        if not news or news[-1].verdict not in ("crashed", "stopped") or news[-1].test.endswith(LOADING):
            break
    return results
