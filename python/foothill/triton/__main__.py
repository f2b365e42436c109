"""What the toolkit's ld.lld and recompile run. src/kernel/binary.h describes the file that they write."""

import json
import sys
from pathlib import Path

from foothill.environment import TOOLKIT
from foothill.settings import SettingsError, read_settings
from foothill.triton.ir import NotBuiltError, parse_module
from foothill.triton.lowering import lower
from foothill.triton.toolchain import Toolchain, ToolError

MAGIC = b"FOOTHILL"


def binary_of(linalg: str) -> bytes:
    tools, target = Toolchain(), read_settings().kernel_target
    module, manifest = lower(parse_module(tools.generic_form(linalg)))
    compiler = (TOOLKIT / "share/kernel_compiler.id").read_text()
    trailer = json.dumps(manifest | {"compiler": compiler, "target": target, "source": linalg}).encode()
    return tools.shared_object(module, target) + trailer + len(trailer).to_bytes(8, "little") + MAGIC


def manifest_of(binary: bytes) -> dict[str, str]:
    end = len(binary) - len(MAGIC) - 8
    manifest: dict[str, str] = json.loads(binary[end - int.from_bytes(binary[end : end + 8], "little") : end])
    return manifest


def main(command: str, output: str = "") -> None:
    if command == "recompile":
        sys.stdout.buffer.write(binary_of(manifest_of(sys.stdin.buffer.read())["source"]))
        return
    source = Path(output).with_name("kernel.ttadapter.mlir")
    if not source.exists():
        Toolchain()  # an untested release is the likelier cause
        raise NotBuiltError("compile_mode='simt_only'")
    Path(output).write_bytes(binary_of(source.read_text()))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (NotBuiltError, SettingsError, ToolError) as error:
        sys.exit(f"error: foothill: {error}")
