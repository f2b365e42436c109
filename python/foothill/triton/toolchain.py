"""Runs the MLIR and LLVM of the installed triton-ascend wheel."""

import importlib
import os
import platform
import subprocess
import sys
import tempfile
import types
from pathlib import Path
from typing import Any

from foothill import clients
from foothill.environment import LIBRARIES

TRIPLE = f"{platform.machine()}-unknown-linux-gnu"
# LLVM vectorizes without checks only if it knows that buffers are distinct.
ALLOCATOR = (
    "llvm.func @_mlir_memref_to_llvm_aligned_alloc(i64, i64) -> (!llvm.ptr {llvm.noalias, llvm.align = 64})"
)

TO_LOOPS = (
    "canonicalize",
    "convert-elementwise-to-linalg",
    "linalg-generalize-named-ops",
    "linalg-fuse-elementwise-ops",
    "empty-tensor-to-alloc-tensor",
    "one-shot-bufferize{allow-return-allocs-from-loops unknown-type-conversion=fully-dynamic-layout-map}",
    "canonicalize",
    # What is put on the stack inside an scf.for is never popped. Inside an scf.while, nothing is put there.
    "func.func(buffer-loop-hoisting,scf-for-to-while,promote-buffers-to-stack{max-alloc-size-in-bytes=512})",
    "convert-linalg-to-loops",
    "canonicalize",
    "buffer-deallocation-pipeline",
    "convert-bufferization-to-memref",
)
TO_LLVM = (
    "fold-memref-alias-ops",
    "expand-strided-metadata",
    "lower-affine",
    "arith-expand",
    "convert-scf-to-cf",
    "convert-math-to-llvm",
    "finalize-memref-to-llvm{use-aligned-alloc use-generic-functions}",
    "convert-func-to-llvm",
    "convert-arith-to-llvm",
    "convert-cf-to-llvm",
    "convert-ub-to-llvm",
    "reconcile-unrealized-casts",
)


class ToolError(Exception):
    pass


def _run(command: list[str | Path], text: str = "") -> str:
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    if result.returncode != 0:
        raise ToolError(
            f"{Path(command[0]).name} failed with status {result.returncode}:\n{result.stderr[:4000]}"
        )
    return result.stdout


class Toolchain:
    def __init__(self) -> None:
        folder, problem = clients.triton_folder(), clients.triton_problem()
        if problem:
            raise ToolError(f"{problem.cause}. Run: {problem.command}")
        assert folder is not None
        self.folder = folder

    def generic_form(self, linalg: str) -> str:
        return self._opt(
            linalg, "--mlir-print-op-generic", "--mlir-print-debuginfo", "--mlir-print-local-scope"
        )

    def _opt(self, module: str, *options: str) -> str:
        program = self.folder / "backends/ascend/bishengir/bin/bishengir-opt"
        return _run([program, "--mlir-disable-threading", *options], module)

    def _libtriton(self) -> Any:
        """Importing Triton's package around it would take longer than all else here."""
        for name in ("triton", "triton._C"):
            sys.modules.setdefault(name, types.ModuleType(name)).__path__ = [
                str(self.folder.parent.joinpath(*name.split(".")))
            ]
        return importlib.import_module("triton._C.libtriton")

    def shared_object(self, module: str, target: str) -> bytes:
        pipeline = f"--pass-pipeline=builtin.module({','.join((*TO_LOOPS, *TO_LLVM))})"
        with tempfile.TemporaryDirectory() as name:
            lowered, code, library = (Path(name, file) for file in ("kernel.mlir", "kernel.o", "kernel.so"))
            whole = f'module attributes {{llvm.target_triple = "{TRIPLE}"}} {{\n{ALLOCATOR}\n{module}\n}}'
            lowered.write_text(self._opt(whole, pipeline))
            code.write_bytes(self._object(lowered, target))
            link = ["-shared", "-nostartfiles", "-static-libgcc", "-Wl,-Bsymbolic,--as-needed"]
            compiler = os.environ.get("CC") or "g++"
            _run([compiler, *link, code, LIBRARIES / "libfoothill.so", "-lm", "-o", library])
            return library.read_bytes()

    def _object(self, lowered: Path, target: str) -> bytes:
        triton = self._libtriton()
        llvm = triton.llvm
        context, llvm_context = triton.ir.context(), llvm.context()
        triton.ir.load_dialects(context)
        llvm.init_targets()
        module = llvm.to_module(triton.ir.parse_mlir_module(str(lowered), context), llvm_context)
        llvm.attach_datalayout(module, TRIPLE, target, "")
        for function in module.get_functions():
            if not function.is_declaration():
                function.add_fn_attr("target-cpu", target)
                function.add_fn_attr("prefer-vector-width", "512")
                function.add_fn_attr("no-nans-fp-math", "false")
        llvm.optimize_module(module, llvm.OPTIMIZE_O2, target)
        code: bytes = llvm.translate_to_asm(str(module), TRIPLE, target, "", [], False, True)
        return code
