"""Run software written for Ascend NPUs on an ordinary CPU."""

import os

__version__ = "0.1.0"


def start(
    chip: str | None = None,
    *,
    devices: int | None = None,
    memory: int | str | None = None,
    check: bool | str = False,
    suppress: str | os.PathLike[str] | None = None,
) -> None:
    """Makes the CPU this process's NPU, as `foothill run` would have. Call it before `import torch`.

    The arguments are the options of `foothill run`; `check` is True or a list of names, such as "race,nan".
    Findings are printed after each cell of a notebook, and at exit. Raises RuntimeError if it cannot start.
    """
    from foothill import session

    session.start(chip, devices, memory, check, suppress)
