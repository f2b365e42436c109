"""Builds op_host/ and op_kernel/ into libcust_opapi.so."""

import functools
import hashlib
import json
import os
import re
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from foothill.ascendc import compiler, definitions, source
from foothill.ascendc.compiler import BuildError, gxx
from foothill.ascendc.definitions import Column, Operator
from foothill.environment import TOOLKIT

LIBRARY = Path("op_api/lib/libcust_opapi.so")
HOST = ["-std=c++17", "-O1", "-g1", "-fPIC", "-fpermissive", "-w", *compiler.INCLUDES]
HOST += [f"-isystem{TOOLKIT / 'include/op_host'}"]
# The define leaves out stale launchers, as the vendor's build does.
DEVICE = ["-O2", "-g", "-w", "-fno-gnu-unique", "-D__CCE_KT_TEST__"]
ENTRY = "foothill_kernel"
DESCRIBER = """
#include <cstdio>
namespace foothill::authoring { const char* describe_op_defs(const char*); }
int main(int, char** words) {
  return std::fputs(foothill::authoring::describe_op_defs(words[1]), std::fopen(words[2], "w")) < 0;
}
"""


class Variant(NamedTuple):
    op: Operator
    path: Path
    column: Column
    key: str | None  # if its source asks the preprocessor for the tiling key


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def operator_folders(folder: Path) -> list[Path]:
    found = [
        each
        for each in (folder, *sorted(folder.iterdir()))
        if (each / "op_host").is_dir() or (each / "op_kernel").is_dir()
    ]
    if not any((each / "op_host").is_dir() for each in found):
        raise BuildError(f"Neither {folder} nor a folder in it has an op_host folder.")
    return found


def _has_auto_sync(kernel: Path) -> bool:
    scripts = (kernel.parent.parent / side / "CMakeLists.txt" for side in ("op_host", "op_kernel"))
    lines = (
        line
        for script in scripts
        if script.exists()
        for line in script.read_text(errors="replace").splitlines()
    )
    return not any("--cce-auto-sync=off" in line.partition("#")[0].lower() for line in lines)


class Project:
    def __init__(self, folder: Path, output: Path, chip: str, options: Sequence[str]) -> None:
        self.folders, self.output, self.chip = operator_folders(folder), output, chip
        self.options = [*options, f"-I{folder}"]
        self.objects = output / "foothill-objects"
        self.locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)  # of the objects in use

    def _cached(self, text: str, options: Sequence[str], make: Callable[[Path, str], object]) -> Path:
        """Columns that preprocess alike share an object."""
        key = hashlib.sha256(repr((text, options, self._version)).encode()).hexdigest()[:32]
        path = self.objects / f"{key}.o"
        with self.locks[path], tempfile.TemporaryDirectory(dir=self.objects) as scratch:
            if not path.exists():
                make(Path(scratch, path.name), key)
                Path(scratch, path.name).replace(path)
        return path

    @functools.cached_property
    def _version(self) -> str:
        return gxx("--version")

    def host_object(self, text: str, *options: str) -> Path:
        text = gxx("-E", *HOST, *self.options, *options, "-x", "c++", "-", text=text)
        return self._cached(
            text, HOST, lambda path, _: gxx("-c", *HOST, "-x", "c++-cpp-output", "-", "-o", path, text=text)
        )

    def host_source(self, path: Path) -> Path:
        own = next(folder for folder in path.parents if folder.name == "op_host")
        return self.host_object(
            f'#include "{path.name}"\n', f"-iquote{path.parent}", f"-I{own}", f"-I{own.parent / 'op_kernel'}"
        )

    def describe(self, objects: Sequence[Path]) -> dict[str, Any]:
        """In a process of its own, as it runs the project's constructors."""
        with tempfile.TemporaryDirectory(dir=self.objects) as scratch:
            program, result = Path(scratch, "describe_operators"), Path(scratch, "operators.json")
            gxx(*objects, self.host_object(DESCRIBER), *compiler.LINK, "-o", program)
            compiler.run([program, self.chip, result])
            described: dict[str, Any] = json.loads(result.read_text())
        return described

    def variants(self, op: Operator) -> Iterator[Variant]:
        sources = (path for folder in self.folders for path in sorted(folder.glob("op_kernel/*.cpp")))
        path = next((each for each in sources if _plain(each.stem) == _plain(op.file or op.name)), None)
        if path is None:
            file = op.file or definitions.snake_case(op.name)
            raise BuildError(f"{op.name} has no kernel: op_kernel/{file}.cpp is missing.")
        text = path.read_text(errors="replace")
        keys = re.findall(r"TILING_KEY_IS\(\s*(\d+)", text) if "TILING_KEY_VAR" in text else [None]
        return (Variant(op, path, column, key) for column in op.columns() for key in dict.fromkeys(keys))

    def kernel_object(self, variant: Variant, described: dict[str, Any]) -> Path:
        op, path, column, key = variant
        prelude = self.objects / f"{op.name}_{'_'.join(map(str, (*column, key)))}.h"
        prelude.write_text(definitions.prelude(op, column, described["structs"], described["struct_of"]))
        options = [
            *DEVICE,
            *self.options,
            "-include",
            str(prelude),
            *[f"-DTILING_KEY_VAR={key}"] * (key is not None),
        ]
        # The vendor's build gathers every operator's kernel files in one folder.
        options += [f"-iquote{folder / 'op_kernel'}" for folder in self.folders]
        try:
            text = compiler.preprocessed(path, options, _has_auto_sync(path)).replace(
                str(prelude), "<tiling data>"
            )
        finally:
            prelude.unlink()
        names = [kernel.name for kernel in source.kernels_in(text)]
        name = next((each for each in names if _plain(each) in (_plain(op.name), _plain(path.stem))), None)
        if name is None:
            raise BuildError(f"{path} has no __global__ function named {path.stem}.")
        text += f'extern "C" void {ENTRY}(::foothill::ascendc::Kernel* kernel) {{\n'
        text += f"  *kernel = {source.DETAIL}::kernel_of({name});\n}}\n"

        def make(output: Path, digest: str) -> None:
            # Every variant defines the same names, so all but its entry are made local.
            compiler.compile_kernels(text, DEVICE, output.with_suffix(".whole"))
            gxx("-r", "-Wl,--force-group-allocation", output.with_suffix(".whole"), "-o", output)
            entry = f"{ENTRY}_{digest}"
            compiler.run(
                ["objcopy", f"--redefine-sym={ENTRY}={entry}", f"--keep-global-symbol={entry}", output]
            )

        return self._cached(text, [*DEVICE, *compiler.LANGUAGE, *compiler.CHECKS], make)

    def aclnn_source(self, operators: Sequence[Operator], kernels: Sequence[tuple[Variant, Path]]) -> str:
        lines = ['#include "foothill/authoring.h"', "using foothill::authoring::add_variants;"]
        lines += [f'extern "C" void {ENTRY}_{path.stem}(foothill::ascendc::Kernel*);' for _, path in kernels]
        for op in operators:
            lines.append(f'static const bool added_{op.name} = add_variants("{op.name}", "{self.chip}", {{')
            for (_, _, column, key), path in (each for each in kernels if each[0].op is op):
                dtypes = ", ".join(f"ge::DataType({dtype})" for dtype in column)
                lines.append(
                    f"  {{{{{dtypes}}}, {str(key is not None).lower()}, {key or 0}ULL, {ENTRY}_{path.stem}}},"
                )
            lines += ["});", definitions.aclnn_functions(op)]
        return "\n".join(lines)

    def build(self) -> list[Operator]:
        """Gives the operators that it has built."""
        for folder in (self.objects, self.output / "op_api/include", self.output / LIBRARY.parent):
            folder.mkdir(parents=True, exist_ok=True)
        patterns = ("op_host/*.cpp", "op_host/op_api/*.cpp")
        sources = [
            path for folder in self.folders for pattern in patterns for path in sorted(folder.glob(pattern))
        ]
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            hosts = list(pool.map(self.host_source, sources))
            described = self.describe(hosts)
            operators = [Operator.read(each) for each in described["operators"]]
            built = [op for op in operators if op.is_for_chip]
            if not built:
                raise BuildError(
                    f"No OpDef has an AddConfig for {self.chip}." if operators else "op_host has no OP_ADD."
                )
            variants = [variant for op in built for variant in self.variants(op)]
            kernels = list(pool.map(lambda variant: self.kernel_object(variant, described), variants))
        finally:
            pool.shutdown(cancel_futures=True)
        aclnn = self.host_object(self.aclnn_source(operators, list(zip(variants, kernels))))
        with tempfile.TemporaryDirectory(dir=self.objects) as scratch:
            library = Path(scratch, LIBRARY.name)
            gxx(
                "-shared",
                "-Wl,--no-undefined",
                *hosts,
                *dict.fromkeys(kernels),
                aclnn,
                *compiler.LINK,
                "-o",
                library,
            )
            library.replace(self.output / LIBRARY)
        for op in operators:
            header = self.output / f"op_api/include/aclnn_{definitions.snake_case(op.name)}.h"
            header.write_text(definitions.aclnn_header(op))
        for stale in set(self.objects.glob("*.o")) - set(self.locks):
            stale.unlink()
        return built
