"""Starts whole programs, which may import tiny_client."""

import os
import signal
import subprocess
import sys
from pathlib import Path

CLIENT_FOLDER = Path(__file__).parents[1] / "cli" / "site-packages"


def start(script, *wrapper, **variables):
    path = os.pathsep.join(filter(None, [str(CLIENT_FOLDER), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [*wrapper, sys.executable, "-u", "-c", script],
        env=os.environ | variables | {"PYTHONPATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell makes its background jobs ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    )


def output_of(script, *wrapper, **variables):
    process = start(script, *wrapper, **variables)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output.splitlines()
