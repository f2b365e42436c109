"""Runs functions in processes with other settings, which Foothill reads only once.

Each is forked from a server that has imported PyTorch and never loads Foothill, so it starts at once.
"""

import faulthandler
import functools
import importlib.util
import inspect
import multiprocessing
import multiprocessing.forkserver
import os
import pkgutil
import sys
import traceback
from unittest import mock

SECONDS_PER_CALL = 600

# No torch_npu, and no thread pools: a fork would lose them.
SERVER_VARIABLES = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

activities = []  # in a worker, the text that it shares with its parent


def announce(text):
    """Says what a worker is doing, for the report if it crashes."""
    for activity in activities:
        activity.value = text.encode()[: len(activity) - 1]


@functools.cache
def context():
    forking = multiprocessing.get_context("forkserver")
    forking.set_forkserver_preload(["numpy", "torch", "torch._dynamo", "ml_dtypes"])
    with mock.patch.dict(os.environ, SERVER_VARIABLES):
        multiprocessing.forkserver.ensure_running()
    return forking


def serve(connection, activity, environment):
    activities.append(activity)
    os.environ.clear()
    os.environ.update(environment)
    faulthandler.enable(os.dup(2))  # the client suite redirects stderr
    for function, arguments in iter(connection.recv, None):
        try:
            connection.send((pkgutil.resolve_name(function)(*arguments), None))
        except BaseException:
            connection.send((None, traceback.format_exc(limit=-4)))


class Worker:
    """A process with these variables added to its environment."""

    def __init__(self, **variables):
        self.variables = variables
        self.connection, theirs = context().Pipe()
        self.activity = context().RawArray("c", 256)
        # Unlike `foothill run`, keep the client's queue: calls from its thread are the harder case.
        given = {"TASK_QUEUE_ENABLE": 1, **variables}
        environment = {**os.environ, **SERVER_VARIABLES, **{k: str(v) for k, v in given.items()}}
        self.process = context().Process(target=serve, args=(theirs, self.activity, environment), daemon=True)
        self.process.start()
        theirs.close()

    @property
    def alive(self):
        return self.process.is_alive()

    def call(self, function, *arguments):
        """Names the function as "module:function", so that the caller need not import PyTorch."""
        self.connection.send((function, arguments))
        if not self.connection.poll(SECONDS_PER_CALL):
            self.process.kill()
        try:
            result, failure = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            failure = f"died with status {self.process.exitcode} during: {self.activity.value.decode()}"
        if failure:
            raise AssertionError(f"In the process with {self.variables}:\n{failure}")
        return result

    def close(self):
        if self.alive:
            self.connection.send(None)
            self.process.join()
            assert self.process.exitcode == 0, f"{self.variables}: exit status {self.process.exitcode}"


def call_in_file(path, name, arguments):
    # pytest gives test modules names that another process cannot import.
    specification = importlib.util.spec_from_file_location("fresh", path)
    module = sys.modules["fresh"] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return getattr(module, name)(*arguments)


def run_fresh(function, *arguments, **variables):
    """Calls a top-level function in a new process with these variables, and returns its result."""
    worker = Worker(**variables)
    try:
        return worker.call(
            "harness.processes:call_in_file", inspect.getfile(function), function.__name__, arguments
        )
    finally:
        worker.close()
