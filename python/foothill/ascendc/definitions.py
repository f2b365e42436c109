"""An operator's OpDef, as src/opdev/op_defs.cpp describes it, and the C++ that follows from it."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from foothill.ascendc.compiler import BuildError

# By aclDataType's numbers: the vendor's name, and a kernel's type.
DTYPES = {
    0: ("DT_FLOAT", "float"),
    1: ("DT_FLOAT16", "half"),
    2: ("DT_INT8", "int8_t"),
    3: ("DT_INT32", "int32_t"),
    4: ("DT_UINT8", "uint8_t"),
    6: ("DT_INT16", "int16_t"),
    7: ("DT_UINT16", "uint16_t"),
    8: ("DT_UINT32", "uint32_t"),
    9: ("DT_INT64", "int64_t"),
    10: ("DT_UINT64", "uint64_t"),
    11: ("DT_DOUBLE", "double"),
    12: ("DT_BOOL", "bool"),
    27: ("DT_BF16", "bfloat16_t"),
    29: ("DT_INT4", "int4b_t"),
}
ATTRIBUTES = {
    "bool": "bool",
    "int": "int64_t",
    "float": "double",
    "string": "char*",
    "ints": "const aclIntArray*",
    "floats": "const aclFloatArray*",
}
Column = tuple[int, ...]
Structs = dict[str, list[dict[str, Any]]]


class Parameter(NamedTuple):
    name: str
    is_optional: bool
    is_list: bool
    is_constant: bool
    combines: bool
    dtypes: list[int]
    formats: list[int]


@dataclass
class Operator:
    name: str
    is_for_chip: bool
    file: str
    inputs: list[Parameter]
    outputs: list[Parameter]
    attributes: list[dict[str, str]]

    @classmethod
    def read(cls, described: dict[str, Any]) -> "Operator":
        sides: Any = {side: [Parameter(**each) for each in described[side]] for side in ("inputs", "outputs")}
        return cls(**described | sides)

    @property
    def tensors(self) -> list[Parameter]:
        return self.inputs + self.outputs

    def columns(self) -> list[Column]:
        """Each way in which its tensors' dtypes may be chosen."""
        lengths = {len(each.dtypes) for each in self.tensors if not each.combines} or {1}
        if len(lengths) > 1 or not all(each.dtypes for each in self.tensors):
            raise BuildError(f"The DataType lists of {self.name} must all have one length, and not be empty.")
        choices = (
            [each.dtypes if each.combines else [each.dtypes[place]] for each in self.tensors]
            for place in range(lengths.pop())
        )
        return list(dict.fromkeys(column for each in choices for column in itertools.product(*each)))


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _struct_lines(name: str, structs: Structs, written: set[str]) -> Iterator[str]:
    if name in written or name not in structs:
        return
    written.add(name)
    for field in structs[name]:
        yield from _struct_lines(field["type"], structs, written)
    yield f"struct {name} {{"
    for field in structs[name]:
        yield f"  {field['type']} {field['name']}{[field['length']] if field['length'] else ''} = {{}};"
    yield "};"


def prelude(op: Operator, column: Column, structs: Structs, struct_of: dict[str, str]) -> str:
    """What a kernel's source relies on without including it."""
    lines = ['#include "foothill/tiling_data.h"']
    lines += [f"#define {name} {number}" for number, (name, _) in DTYPES.items()]
    for parameter, dtype in zip(op.tensors, column):
        lines.append(f"#define ORIG_DTYPE_{parameter.name.upper()} {dtype}")
        lines += [f"#define DTYPE_{parameter.name.upper()} {DTYPES[dtype][1]}"] if dtype in DTYPES else []
    written: set[str] = set()
    for registered, name in struct_of.items():
        if re.fullmatch(rf"{op.name}(_\d+)?", registered):
            lines += _struct_lines(name, structs, written)
    if op.name in struct_of:
        lines += [f"struct {struct_of[op.name]} {{}};"] * (struct_of[op.name] not in structs)
        lines.append(f"using FoothillTilingData = {struct_of[op.name]};")
    return "\n".join([*lines, ""])


def _parameters(op: Operator) -> dict[str, str]:
    """The aclnn function's, by name. An output that is named as an input is that input."""

    def type_of(tensor: Parameter) -> str:
        return (
            f"const acl{'TensorList' if tensor.is_list else 'IntArray' if tensor.is_constant else 'Tensor'}*"
        )

    named = {f"{each.name}_": type_of(each) for each in op.inputs}
    for each in op.attributes:
        if each["type"] not in ATTRIBUTES:
            raise BuildError(f"The attribute {each['name']} of {op.name} has no type.")
        named[f"{each['name']}_attribute"] = ATTRIBUTES[each["type"]]
    return named | {f"{each.name}_": type_of(each) for each in op.outputs}


def _prototypes(op: Operator) -> tuple[str, str]:
    parameters = "".join(f"{type} {name}, " for name, type in _parameters(op).items())
    size, workspace = "uint64_t* workspaceSize", "void* workspace, uint64_t workspaceSize"
    return (
        f"aclnnStatus aclnn{op.name}GetWorkspaceSize({parameters}{size}, aclOpExecutor** executor)",
        f"aclnnStatus aclnn{op.name}({workspace}, aclOpExecutor* executor, aclrtStream stream)",
    )


def aclnn_header(op: Operator) -> str:
    declarations = "".join(f"{prototype};\n" for prototype in _prototypes(op))
    opening, closing = (f"#ifdef __cplusplus\n{text}\n#endif\n" for text in ('extern "C" {', "}"))
    return f'#pragma once\n#include "aclnn/acl_meta.h"\n{opening}{declarations}{closing}'


def aclnn_functions(op: Operator) -> str:
    """They are weak, as a project may write its own."""

    def passed(tensor: Parameter, dtype: int) -> str:
        constant = (
            f"{tensor.name}_ ? recording->ConvertToTensor({tensor.name}_, op::DataType({dtype})) : nullptr"
        )
        return constant if tensor.is_constant else f"{tensor.name}_"

    inputs, outputs = (
        ", ".join(passed(each, each.dtypes[0]) for each in side) for side in (op.inputs, op.outputs)
    )
    attributes = ", ".join(f"{each['name']}_attribute" for each in op.attributes)
    first, second = _prototypes(op)
    return f"""
extern "C" [[gnu::weak]] {first} {{
  OP_CHECK_NULL(workspaceSize, return ACLNN_ERR_PARAM_NULLPTR);
  OP_CHECK_NULL(executor, return ACLNN_ERR_PARAM_NULLPTR);
  foothill::authoring::UniqueExecutor recording("aclnn{op.name}");
  const aclnnStatus status = foothill::authoring::launch(
      recording.get(), "{op.name}", {{OP_INPUT({inputs}), OP_OUTPUT({outputs}), OP_ATTR({attributes})}});
  if (status != ACLNN_SUCCESS) return status;
  *workspaceSize = recording->GetWorkspaceSize();
  recording.ReleaseTo(executor);
  return ACLNN_SUCCESS;
}}

extern "C" [[gnu::weak]] {second} {{
  return CommonOpExecutorRun(workspace, workspaceSize, executor, stream);
}}
"""
