"""Where the toolkit is, and the variables that lead clients to it."""

import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

TOOLKIT = Path(__file__).with_name("toolkit").resolve()
LIBRARIES = TOOLKIT / "lib64"
PACKAGES = TOOLKIT / "python" / "site-packages"
HEADERS = [TOOLKIT / "include" / folder for folder in ("", "aclnn", "aclnnop", "level0")]
COMPILER_FLAGS = [f"-I{folder}" for folder in HEADERS]
LINKER_FLAGS = [
    f"-L{LIBRARIES}",
    f"-Wl,-rpath,{LIBRARIES}",
    # An author's library may define an operator that Foothill exports too, and must call its own.
    "-Wl,-Bsymbolic-functions",
    "-lopapi",
    "-lnnopbase",
    "-lacl_op_compiler",
    "-lascendcl",
]


def _leading(variable: str, *folders: Path) -> str:
    """The search path in `variable`, with `folders` first and nowhere else."""
    current = os.environ.get(variable)
    first = [str(folder) for folder in folders]
    others = current.split(os.pathsep) if current else []
    return os.pathsep.join([*first, *(other for other in others if other not in first)])


def variables() -> dict[str, str]:
    return {
        "ASCEND_HOME_PATH": str(TOOLKIT),
        "ASCEND_TOOLKIT_HOME": str(TOOLKIT),
        "ASCEND_OPP_PATH": str(TOOLKIT / "opp"),
        # Streams here are asynchronous already, so torch-npu's own queue would only take a core from them.
        "TASK_QUEUE_ENABLE": os.environ.get("TASK_QUEUE_ENABLE") or "0",
        # Where triton-ascend's compiler looks for ours, and the Python that ours runs on.
        "BISHENG_INSTALL_PATH": str(TOOLKIT / "compiler" / "bin"),
        "FOOTHILL_PYTHON": sys.executable,
        # Without a kernel's lines, no fault or finding could cite them.
        "TRITON_DISABLE_LINE_INFO": os.environ.get("TRITON_DISABLE_LINE_INFO") or "0",
        "Foothill_ROOT": str(LIBRARIES / "cmake" / "Foothill"),
        "PATH": _leading("PATH", TOOLKIT / "bin", TOOLKIT / "tools" / "profiler" / "bin"),
        # MindSpore needs the word "latest" in the path by which a library was found.
        "LD_LIBRARY_PATH": _leading("LD_LIBRARY_PATH", TOOLKIT / "latest" / ".." / "lib64", LIBRARIES),
        "PYTHONPATH": _leading("PYTHONPATH", PACKAGES),
    }


def become(command: Sequence[str]) -> NoReturn:
    """Replaces this process with `command`, set up to use the toolkit."""
    sys.stdout.flush()
    # Python ignores these at start-up, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], list(command), os.environ | variables())
