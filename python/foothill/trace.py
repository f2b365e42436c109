"""Opens and closes the trace file, to which the libraries of every process append whole lines.

Each writer holds a shared lock. Whoever gets the exclusive one is alone, and may start or finish the file.
"""

import contextlib
import errno
import fcntl
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import click

from foothill.outputs import holds_other_data

TAIL_BYTES = 1 << 20


def _is_trace(file: BinaryIO) -> bool:
    """As src/observe/trace/trace_file.cpp tells."""
    return re.match(rb'\[\]?\n\Z|\[\n\{"ph":".","pid":', file.read(32)) is not None


@contextlib.contextmanager
def _as_usage_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.UsageError(f"Cannot write the trace {path}: {error.strerror}.") from error


def check(path: Path) -> None:
    """Writes nothing."""
    with _as_usage_error(path):
        if holds_other_data(path, _is_trace):
            raise FileExistsError(0, "it holds something other than a trace, which would be lost")


def _is_alone(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _finish(descriptor: int) -> None:
    """Drops a torn line, and closes the array in the place of its last comma."""
    start = max(0, os.fstat(descriptor).st_size - TAIL_BYTES)
    tail = os.pread(descriptor, TAIL_BYTES, start)
    comma = tail.rfind(b",\n")
    if comma >= 0 or start == 0:
        end = start + comma if comma >= 0 else len("[")
        os.ftruncate(descriptor, end + os.pwrite(descriptor, b"]\n", end))


def _open(path: Path) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        raise OSError(errno.EINVAL, "it must be a regular file")
    if _is_alone(descriptor):
        os.ftruncate(descriptor, 0)
        os.write(descriptor, b"[\n")
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


@contextlib.contextmanager
def shared_file(path: Path) -> Iterator[None]:
    """Holds the file meanwhile, so that processes that follow one another all append to it."""
    with _as_usage_error(path):
        descriptor = _open(path)
        os.environ["FOOTHILL_TRACE"] = str(path.absolute())
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Perfetto opens an unfinished file too
            if _is_alone(descriptor):
                _finish(descriptor)
        os.close(descriptor)
