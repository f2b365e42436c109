import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """compiled(source, *options) is a function that runs the program."""

    def compile_program(source, *options):
        program = tmp_path_factory.mktemp("program") / "program"
        command = ["bisheng", "-x", "asc", "--npu-arch=dav-2201", *options, "-I", HERE, source, "-o", program]
        subprocess.run(command, check=True)

        def run(*words, data=b"", **variables):
            environment = os.environ | {name: str(value) for name, value in variables.items()}
            return subprocess.run(
                [program, *map(str, words)], input=data, capture_output=True, env=environment, timeout=60
            )

        return run

    return compile_program
