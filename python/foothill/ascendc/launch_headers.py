"""The functions behind ACLRT_LAUNCH_KERNEL, and a header for each."""

import re
from pathlib import Path

from foothill.ascendc import source

NUMBER = re.compile(
    r"(?:(?:const|unsigned|signed|bool|char|short|int|long|float|double|size_t|u?int\d+_t)\b\s*)+"
)


def _prototype(kernel: source.Kernel) -> tuple[str, str, list[str]]:
    """With the arguments that it passes on, and its structs. The host passes those by address."""
    parameters, arguments, structs = ["uint32_t blockDim", "void* stream"], [], []
    for place, (type, _) in enumerate(kernel.parameters):
        is_struct = "*" not in type and not NUMBER.fullmatch(type)
        structs += [type.removeprefix("const ")] * is_struct
        parameters.append(f"{f'{structs[-1]}*' if is_struct else 'void*' if '*' in type else type} a{place}")
        arguments.append(f"{'*' * is_struct}a{place}")
    return (
        f'extern "C" uint32_t aclrtlaunch_{kernel.name}({", ".join(parameters)})',
        ", ".join(arguments),
        structs,
    )


def with_launch_functions(text: str, headers: Path) -> str:
    """Puts each after its kernel, where the types of its parameters can be named."""
    headers.mkdir(parents=True, exist_ok=True)
    for kernel in reversed(list(source.kernels_in(text))):
        if kernel.is_template:
            continue
        prototype, arguments, structs = _prototype(kernel)
        launch = f"{source.DETAIL}::launcher({kernel.name}, blockDim, nullptr, stream)({arguments})"
        function = f" {prototype} {{ return {launch}; }}"
        text = text[: kernel.end] + function + text[kernel.end :]
        lines = [
            "#pragma once",
            '#include "acl/acl_base.h"',
            "#define ACLRT_LAUNCH_KERNEL(kernel) aclrtlaunch_##kernel",
        ]
        lines += [f"struct {name};" for name in structs if name.isidentifier()]
        (headers / f"aclrtlaunch_{kernel.name}.h").write_text("\n".join([*lines, f"{prototype};", ""]))
    return text
