"""What `run`, `port`, the pytest plug-in and `start` share: the set-up of a watched process."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from foothill.environment import LIBRARIES

CHECK = "FOOTHILL_CHECK"
JOURNAL = "FOOTHILL_JOURNAL"

# torch-npu reports its allocator's blocks whenever LD_PRELOAD leads to a file of this name.
HOOK = LIBRARIES / "libascend_kernel_hook.so"


def is_checking() -> bool:
    return os.environ.get(CHECK, "").strip() not in ("", "0")


def ask_for_checks(names: str | None) -> None:
    """Without names, those of the variable or else the usual ones."""
    if names is not None:
        os.environ[CHECK] = names
    elif not is_checking():
        os.environ[CHECK] = "1"


def _preloads(folder: Path) -> str:
    hook = HOOK
    if re.search(r"[ :]", str(hook)):  # LD_PRELOAD has no way to quote these
        hook = folder / HOOK.name
        hook.symlink_to(HOOK)
    others = [path for path in os.environ.get("LD_PRELOAD", "").split(":") if path and path != str(hook)]
    return ":".join([*others, str(hook)])


@contextlib.contextmanager
def _exported(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextlib.contextmanager
def journal_folder(inside: str | None = None) -> Iterator[Path]:
    """Meanwhile, this process and its children keep a journal. One inside another is left for its reader."""
    if not inside and os.environ.get("TASK_QUEUE_ENABLE", "").strip() not in ("", "0"):
        print(
            "foothill: TASK_QUEUE_ENABLE is not 0, so results may miss bugs or cite wrong lines.",
            file=sys.stderr,
        )
    with contextlib.ExitStack() as stack:
        try:
            if inside:
                name = tempfile.mkdtemp(dir=inside)
            else:
                name = stack.enter_context(
                    tempfile.TemporaryDirectory(prefix="foothill-", ignore_cleanup_errors=True)
                )
        except OSError as error:
            raise click.ClickException(f"Cannot make a folder for the results: {error.strerror}.") from error
        stack.enter_context(_exported({JOURNAL: name, "LD_PRELOAD": _preloads(Path(name))}))
        yield Path(name)
