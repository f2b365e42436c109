"""Foothill inside a Python that is running already: a notebook's, or pytest's."""

import atexit
import contextlib
import ctypes
import os
import sys
from pathlib import Path

import click

from foothill import checking, clients, findings, suppressions
from foothill.environment import LIBRARIES, TOOLKIT, variables
from foothill.findings import Findings
from foothill.journal import Watcher
from foothill.settings import find_chip, read_settings

RESTART = "Restart Python, or the notebook's kernel, and start Foothill before `import torch`."


def _initialized_client() -> object | None:
    npu = getattr(sys.modules.get("torch_npu"), "npu", None)
    return npu if npu and npu.is_initialized() else None


def _check_that_it_is_early() -> None:
    if clients.is_installed("torch_npu") and (conflict := clients.conflict()):
        raise click.ClickException(f"{conflict}. Run: {clients.install_command()}")
    if "torch._C" in sys.modules and "torch" not in sys.modules:
        raise click.ClickException(f"An earlier `import torch` failed, and cannot be repeated. {RESTART}")
    is_on_ours = Path(os.environ.get("ASCEND_HOME_PATH", "")).resolve() == TOOLKIT
    if "torch_npu" in sys.modules and (not is_on_ours or _initialized_client()):
        raise click.ClickException(f"torch-npu is in use already. {RESTART}")


def activate(chip: str | None, devices: object, memory: object) -> None:
    """Does for this process what `foothill run` does for a new one. Raises ClickException."""
    _check_that_it_is_early()
    given = {"FOOTHILL_CHIP": chip, "FOOTHILL_DEVICES": devices, "FOOTHILL_MEMORY": memory}
    os.environ.update({name: str(value) for name, value in given.items() if value is not None})
    settings = read_settings()
    if chip is not None and settings.chip != find_chip(chip).name:
        raise click.ClickException(f"This process is an {settings.chip} already. {RESTART}")
    os.environ.update(variables())
    # LD_LIBRARY_PATH was read when the process began, but a library that is loaded is found by its name.
    for library in sorted(LIBRARIES.glob("lib*.so")):
        ctypes.CDLL(str(library))


class Checks:
    """Collects the findings of this process and its children, from now until it exits."""

    def __init__(self, suppress: str | os.PathLike[str] | None) -> None:
        path = suppress or os.environ.get("FOOTHILL_SUPPRESS", "").strip()
        self._muted = suppressions.load(Path(path) if path else None)
        self._stack = contextlib.ExitStack()
        self._watcher = Watcher(
            self._stack.enter_context(checking.journal_folder(inside=os.environ.get(checking.JOURNAL)))
        )
        self._owner = os.getpid()
        atexit.register(self._close)

    def _close(self) -> None:
        if os.getpid() == self._owner:
            self._stack.close()

    def news(self) -> Findings:
        found = self._watcher.news()
        return found - suppressions.matched(self._muted, found)

    def print_news(self, *_event: object) -> None:
        if os.getpid() == self._owner and (found := self.news()):
            print(findings.describe_all(found), file=sys.stderr)


def wait_for_device() -> None:
    """Some findings and faults come to light only when the queued work runs."""
    if _initialized_client():
        sys.modules["torch_npu"].npu.synchronize()


def _print_findings(suppress: str | os.PathLike[str] | None) -> None:
    checks = Checks(suppress)
    atexit.register(checks.print_news)
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        shell.events.register("post_run_cell", checks.print_news)


_started_with: list[tuple[object, ...]] = []


def start(
    chip: str | None,
    devices: int | None,
    memory: int | str | None,
    check: bool | str,
    suppress: str | os.PathLike[str] | None,
) -> None:
    arguments = (chip, devices, memory, check, suppress)
    if arguments in _started_with:  # a notebook's cell is run again
        return
    before = os.environ.copy()
    try:
        if _started_with:
            raise click.ClickException(f"Foothill was started with other arguments. {RESTART}")
        if check:
            checking.ask_for_checks(check if isinstance(check, str) else None)
        activate(chip, devices, memory)
        if checking.is_checking():
            _print_findings(suppress)
    except click.ClickException as error:
        os.environ.clear()
        os.environ.update(before)
        raise RuntimeError(error.message) from None
    _started_with.append(arguments)
