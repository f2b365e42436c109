"""Read the heads in the operator files, such as ACLNN_OP, and write all that follows from them.

usage: generate_operators.py GENERATED_FOLDER TOOLKIT_FOLDER SOURCE...
"""

import json
import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase

SOURCES = Path(__file__).parents[1] / "src" / "ops"

# The closed vocabulary: each parameter type, with its role, its C type and its Parameter::Kind.
KINDS = {
    "In": ("input", "const aclTensor*", "tensor"),
    "Out": ("output", "aclTensor*", "tensor"),
    "InOut": ("output", "aclTensor*", "tensor"),
    "Lengths": ("input", "const aclTensor*", "host_tensor"),
    "Ins": ("input", "const aclTensorList*", "tensor_list"),
    "Outs": ("output", "const aclTensorList*", "tensor_list"),
    "InOuts": ("output", "const aclTensorList*", "tensor_list"),
    "Ints": ("input", "const aclIntArray*", "ints"),
    "Bools": ("input", "const aclBoolArray*", "bools"),
    "Reals": ("input", "const aclFloatArray*", "reals"),
    "Number": ("input", "const aclScalar*", "scalar"),
    "Numbers": ("input", "const aclScalarList*", "scalar_list"),
    "Text": ("input", "const char*", "text"),
    "Int": ("attribute", "int64_t", "integer"),
    "Int8": ("attribute", "int8_t", "integer"),
    "Int32": ("attribute", "int32_t", "integer"),
    "UInt32": ("attribute", "uint32_t", "integer"),
    "UInt64": ("attribute", "uint64_t", "integer"),
    "Real": ("attribute", "double", "real"),
    "Real32": ("attribute", "float", "real"),
    "Flag": ("attribute", "bool", "integer"),
    "Type": ("attribute", "aclDataType", "integer"),
}
NAMED_TENSOR_KINDS = {"In", "Out", "Ins", "Outs", "Ints", "Number"}
NAMED_ATTRIBUTE_KINDS = {"Int", "Real", "Flag", "Text", "Type", "Ints", "Reals"}
ATB_KINDS = {"Lengths", "UInt32"}
# Each macro's interface, and how it spells an operator's name.
MACROS = {
    "ACLNN_OP": ("aclnn", "{}"),
    "NAMED_OP": ("by_name", "{}"),
    "ATB_OP": ("atb_operation", "{}Operation"),
    "ATB_FUNCTION": ("atb_function", "Atb{}"),
}
# llama.cpp includes these and calls nothing from them, so they exist even without an operator.
INCLUDED_BY_CLIENTS = (
    "aclnn_ger.h",
    "aclnn_grouped_matmul_v3.h",
    "aclnn_recurrent_gated_delta_rule.h",
    "aclnn_sum.h",
)
# Plain functions that share an operator's header. They are defined under src/abi/opapi.
QUERIES = {
    "aclnnNpuFormatCast": (
        "/* The storage of dstTensor. The caller frees *dstShape with delete[]. */\n"
        "aclnnStatus aclnnNpuFormatCastCalculateSizeAndFormat(const aclTensor* srcTensor, int dstFormat, "
        "int additionalDtype, int64_t** dstShape, uint64_t* dstShapeSize, int* actualFormat);\n\n"
    ),
    "aclnnTransMatmulWeight": (
        "/* The bytes that a weight needs to be converted. */\n"
        "aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray* tensorShape, aclDataType dataType, "
        "uint64_t* weightTensorSize);\n\n"
    ),
}
# These also have a GetMaxWorkspaceSize, for tasks of a graph that are updated with other lengths.
UPDATED_IN_GRAPHS = {
    "aclnnFlashAttentionUnpaddingScoreGradV5",
    "aclnnFlashAttentionVarLenScoreV5",
    "aclnnFusedInferAttentionScoreV3",
    "aclnnFusedInferAttentionScoreV4",
    "aclnnFusedInferAttentionScoreV5",
}
# vllm-ascend's package gives the rest of such a name another meaning. See src/abi/overrides.h.
OVERRIDE_PREFIX = "aclnnVllmAscend"
CALLER = "__builtin_return_address(0)"

HEAD = re.compile(r"^(ACLNN_OP|NAMED_OP|ATB_OP|ATB_FUNCTION)\(([^)]*)\)", re.MULTILINE)
PARAMETER = re.compile(r"(?P<optional>Opt<)?(?P<attribute>Attr<)?(?P<kind>\w+)>* (?P<name>\w+)")
NOTICE = "/* Generated from the operator definitions in src/ops. */\n"


class HeadError(Exception):
    """A head outside the vocabulary."""


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    optional: bool
    role: str

    @property
    def c_type(self) -> str:
        return KINDS[self.kind][1]


@dataclass(frozen=True)
class Operator:
    name: str
    interface: str
    header: str | None  # only an aclnn operator has one
    family: str  # its folder under src/ops
    parameters: tuple[Parameter, ...]

    @property
    def body(self) -> str:
        if self.header:
            return f"run_aclnn_{self.name.lstrip(ascii_lowercase)}"
        return f"run_{'named' if self.interface == 'by_name' else 'atb'}_{self.name}"


def parse_parameter(text: str, interface: str) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if not match:
        raise HeadError(f"cannot read the parameter '{text}'")
    is_attribute = match["attribute"] is not None
    if interface == "by_name":
        allowed = NAMED_ATTRIBUTE_KINDS if is_attribute else NAMED_TENSOR_KINDS
    else:
        allowed = set() if is_attribute else set(KINDS) - (ATB_KINDS if interface == "aclnn" else set())
    if match["kind"] not in allowed:
        raise HeadError(f"'{text}' is not a parameter that this kind of operator can take")
    role = "attribute" if is_attribute else KINDS[match["kind"]][0]
    return Parameter(match["name"], match["kind"], match["optional"] is not None, role)


def parse_file(path: Path) -> list[Operator]:
    operators = []
    for macro, inside in HEAD.findall(path.read_text(encoding="utf-8")):
        name, *fields = (" ".join(field.split()) for field in inside.split(","))
        interface, spelling = MACROS[macro]
        header = fields.pop(0).strip('"') if interface == "aclnn" else None
        try:
            parameters = tuple(parse_parameter(field, interface) for field in fields)
        except HeadError as error:
            raise HeadError(f"{path}: {name}: {error}") from None
        # A symbol starts as its header does: aclnnAbs is in aclnn_abs.h, and aclStft in acl_stft.h.
        prefix = header.partition("_")[0] if header else ""
        family = path.relative_to(SOURCES).parts[0]
        operators.append(Operator(prefix + spelling.format(name), interface, header, family, parameters))
    return operators


def prototypes(operator: Operator) -> tuple[str, ...]:
    """Phase one, then any form of it for the largest workspace, then phase two."""
    arguments = "".join(f"{parameter.c_type} {parameter.name}, " for parameter in operator.parameters)
    return (
        *(
            f"aclnnStatus {operator.name}Get{size}WorkspaceSize({arguments}uint64_t* workspaceSize, "
            "aclOpExecutor** executor)"
            for size in (("", "Max") if operator.name in UPDATED_IN_GRAPHS else ("",))
        ),
        f"aclnnStatus {operator.name}(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, "
        "aclrtStream stream)",
    )


def header_text(name: str, operators: list[Operator]) -> str:
    guard = "FOOTHILL_ACLNNOP_" + re.sub(r"\W", "_", name).upper()
    declarations = ""
    for operator in operators:
        nullable = [each.name for each in operator.parameters if each.optional and each.role != "attribute"]
        declarations += f"/* May be null: {', '.join(nullable)}. */\n" if nullable else ""
        declarations += "".join(f"{prototype};\n" for prototype in prototypes(operator)) + "\n"
        declarations += QUERIES.get(operator.name, "")
    return (
        f'{NOTICE}#ifndef {guard}\n#define {guard}\n\n#include "aclnn/aclnn_base.h"\n\n'
        f'#ifdef __cplusplus\nextern "C" {{\n#endif\n\n{declarations}'
        "#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
    )


def tables_text(operators: list[Operator]) -> str:
    lines = ["namespace foothill::ops {"]
    for operator in operators:
        rows = ", ".join(
            f'{{"{each.name}", {str(each.optional).lower()}, Parameter::Role::{each.role}, '
            f"Parameter::Kind::{KINDS[each.kind][2]}}}"
            for each in operator.parameters
        )
        lines.append(f"void {operator.body}(Arguments&);")
        lines.append(f"constexpr Parameter k{operator.name}Parameters[] = {{{rows}}};")
        lines.append(
            f"constexpr Operator k{operator.name}"
            f'{{"{operator.name}", k{operator.name}Parameters, {operator.body}}};'
        )
    return "\n".join([*lines, "}\n"])


def phase_one(operator: Operator, size: str = "exact") -> str:
    arguments = ", ".join(
        f"foothill::abi::code_of({each.name})" if each.kind == "Type" else each.name
        for each in operator.parameters
    )
    return (
        f"foothill::abi::phase_one(foothill::ops::k{operator.name}, {{{arguments}}}, workspaceSize, "
        f"executor, {CALLER}, foothill::abi::WorkspaceSize::{size})"
    )


def overridden_entry(operator: Operator, override: Operator) -> str:
    """One symbol takes both prototypes, since floats have registers of their own on x86-64 and aarch64."""
    added = [each for each in override.parameters if each not in operator.parameters]
    kept = tuple(each for each in override.parameters if each not in added)
    if kept != operator.parameters or any(each.kind != "Real" for each in added):
        raise HeadError(f"{override.name} may add only Real parameters to those of {operator.name}")
    head = prototypes(override)[0].replace(override.name, f"either_{operator.name}")
    question = f"foothill::ops::k{operator.name}.name, {CALLER}, {int(bool(added))}"
    is_overridden = f"foothill::abi::is_for_vllm_ascend({question})"
    return (
        f'{head} asm("{operator.name}GetWorkspaceSize");\n'
        f"{head} {{ return {is_overridden} ? {phase_one(override)} : {phase_one(operator)}; }}\n"
    )


def aclnn_source(operators: list[Operator]) -> str:
    headers = ("abi/overrides.h", "abi/two_phase.h", "aclnn/aclnn_base.h")
    source = NOTICE + "".join(f'#include "{name}"\n' for name in headers) + tables_text(operators)
    named = {operator.name: operator for operator in operators}
    for operator in operators:
        *firsts, second = prototypes(operator)
        if override := named.get(OVERRIDE_PREFIX + operator.name.removeprefix("aclnn")):
            source += overridden_entry(operator, override)
        else:
            for first, size in zip(firsts, ("exact", "most"), strict=False):
                source += f'extern "C" {first} {{ return {phase_one(operator, size)}; }}\n'
        source += (
            f'extern "C" {second} {{ return foothill::abi::phase_two('
            f'"{operator.name}", workspace, workspaceSize, executor, stream); }}\n'
        )
    return source


def by_name_source(operators: list[Operator]) -> str:
    rows = ", ".join(f"k{operator.name}" for operator in operators)
    return (
        f'{NOTICE}#include "ops/core/by_name.h"\n{tables_text(operators)}'
        "std::span<const foothill::ops::Operator> foothill::ops::named_operators() {\n"
        f"  static constexpr Operator kAll[] = {{{rows}}};\n  return kAll;\n}}\n"
    )


def atb_operation_source(operator: Operator) -> str:
    members = ", ".join(f"param.{each.name}" for each in operator.parameters if each.role == "attribute")
    struct = f"atb::infer::{operator.name.removesuffix('Operation')}Param"
    params = f"&foothill::ops::k{operator.name}, {{{members}}}, foothill::abi::omitted_tensors(param)"
    return (
        f"template <> atb::Status atb::CreateOperation(const {struct}& param, atb::Operation** operation) "
        "{ return foothill::abi::create_operation(operation, "
        f"[&] {{ return foothill::abi::OperationParams{{{params}}}; }}); }}\n"
    )


def atb_function_source(operator: Operator) -> str:
    declared = "".join(f"{each.c_type} {each.name}, " for each in operator.parameters)
    arguments = ", ".join(each.name for each in operator.parameters)
    return (
        f'extern "C" atb::Status {operator.name}GetWorkspaceSize({declared}uint64_t* workspaceSize, '
        "atb::Operation** operation, atb::Context* context) { return foothill::abi::first_phase("
        f"foothill::ops::k{operator.name}, {{{arguments}}}, workspaceSize, operation, context); }}\n"
        f'extern "C" atb::Status {operator.name}(void* workspace, uint64_t workspaceSize, '
        "atb::Operation* operation, atb::Context*) { return foothill::abi::second_phase("
        f'"{operator.name}", workspace, workspaceSize, operation); }}\n'
    )


def atb_source(operators: list[Operator]) -> str:
    sources = {"atb_operation": atb_operation_source, "atb_function": atb_function_source}
    return (
        f'{NOTICE}#include "abi/atb/operation.h"\n#include "abi/atb/packs.h"\n#include "aclnn/acl_meta.h"\n'
        + tables_text(operators)
        + "".join(sources[operator.interface](operator) for operator in operators)
    )


def describe(operator: Operator) -> dict[str, object]:
    parameters = [{**vars(parameter), "c_type": parameter.c_type} for parameter in operator.parameters]
    return {**vars(operator), "parameters": parameters}


def write_if_changed(path: Path, content: str) -> None:
    if not path.exists() or path.read_text(encoding="utf-8") != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")


def write_headers(folder: Path, operators: list[Operator]) -> None:
    by_header: dict[str, list[Operator]] = defaultdict(list, {name: [] for name in INCLUDED_BY_CLIENTS})
    for operator in operators:
        by_header[str(operator.header)].append(operator)
    for name, members in by_header.items():
        write_if_changed(folder / name, header_text(name, members))
    for path in folder.iterdir():
        if path.name not in by_header:
            path.unlink()


def main(generated: Path, toolkit: Path, *sources: Path) -> None:
    operators = sorted((each for path in sources for each in parse_file(path)), key=lambda each: each.name)
    if repeated := [name for name, count in Counter(each.name for each in operators).items() if count > 1]:
        raise HeadError(f"defined twice: {', '.join(repeated)}")
    groups = {
        name: [operator for operator in operators if operator.interface.startswith(name)]
        for name in ("aclnn", "by_name", "atb")
    }
    write_headers(toolkit / "include" / "aclnnop", groups["aclnn"])
    write_if_changed(generated / "aclnn_operators.cpp", aclnn_source(groups["aclnn"]))
    write_if_changed(generated / "named_operators.cpp", by_name_source(groups["by_name"]))
    write_if_changed(generated / "atb_operators.cpp", atb_source(groups["atb"]))
    listing = {name: list(map(describe, members)) for name, members in groups.items()}
    write_if_changed(toolkit / "share" / "operators.json", json.dumps(listing, indent=1) + "\n")


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except HeadError as error:
        sys.exit(f"error: {error}")
