"""Finds the kernels in preprocessed Ascend C, and rewrites what g++ cannot parse. No line moves."""

import re
from collections.abc import Iterator
from typing import NamedTuple

MARKER = "__foothill_global__"  # what __global__ is defined as
DETAIL = "::AscendC::detail"

_LITERAL = r"""R"(?P<fence>\w*)\((?s:.*?)\)(?P=fence)"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'"""
_LINE_MARKER = re.compile(r"^#.*$", re.MULTILINE)
_SIGNATURE = re.compile(rf"{MARKER}[^;{{}}]*?\bvoid\s+(\w+)\s*\(([^;{{}}]*)\)\s*{{")
_BRACE = re.compile(rf"{_LITERAL}|[{{}}]")
_FOREIGN = re.compile(rf"{_LITERAL}|\boperator\s*<<|<<<(?P<configuration>[^;]*?)>>>(?!>)|{MARKER}|\[aicore\]")
# Read backwards from <<<: template arguments, and then a qualified name.
_CALLEE = re.compile(r"\s*(?:>[^;{}]*?<\s*)?\w+(?:::\w*)*")


class Parameter(NamedTuple):
    type: str
    name: str


class Kernel(NamedTuple):
    name: str
    parameters: list[Parameter]
    is_template: bool
    start: int  # of its body, after the brace
    end: int


def _split(text: str) -> Iterator[str]:
    """At the commas outside brackets."""
    depth, start = 0, 0
    for place, letter in enumerate(text + ","):
        depth += (letter in "(<[") - (letter in ")>]")
        if letter == "," and depth == 0:
            yield " ".join(text[start:place].partition("=")[0].split())
            start = place + 1


def _parameter(declaration: str) -> Parameter:
    named = re.fullmatch(r"(.*[\s*&])(\w+)", declaration)
    return Parameter(named[1].strip(), named[2]) if named else Parameter(declaration, "")


def _end_of_body(text: str, start: int) -> int:
    depth = 0
    for token in _BRACE.finditer(text, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0:
            return token.end()
    return len(text)


def kernels_in(text: str) -> Iterator[Kernel]:
    """Those that it defines."""
    for found in _SIGNATURE.finditer(text):
        declarations = _split(_LINE_MARKER.sub("", found[2]))
        before = text[max(text.rfind(end, 0, found.start()) for end in ";{}") + 1 : found.start()]
        yield Kernel(
            found[1],
            [_parameter(each) for each in declarations if each not in ("", "void")],
            "template" in _LINE_MARKER.sub("", before),
            found.end(),
            _end_of_body(text, found.end() - 1),
        )


def _task_type(body: str) -> str | None:
    """As the expansion of KERNEL_TASK_TYPE_DEFAULT, REGIST_MATMUL_OBJ or ASCEND_IS_AIC in it says."""
    if declared := re.search(rf"declares<\s*({DETAIL}::task_type\(\w+\))", body):
        return declared[1]
    return f"{DETAIL}::TaskType::mixed_1_2" if "start_matmuls(" in body or "::cube_code>" in body else None


def _with_probes(text: str) -> str:
    kernels = list(kernels_in(text))
    types = [_task_type(text[kernel.start : kernel.end]) for kernel in kernels]
    # What one kernel says of itself must not be taken for its neighbours.
    usual = f"{DETAIL}::TaskType::{'vector' if any(types) else 'undeclared'}"
    for kernel, type in reversed(list(zip(kernels, types))):
        names = "".join(f"{parameter.name}," for parameter in kernel.parameters)
        definition = f'{{&{DETAIL}::unit, {type or usual}, "{kernel.name}", "{names}"}}'
        probe = f"if ({DETAIL}::is_probed({definition})) return;"
        text = text[: kernel.start] + probe + text[kernel.start :]
    return text


def rewritten(text: str) -> str:
    text = _with_probes(text)
    pieces, done = [], 0
    for token in _FOREIGN.finditer(text):
        if token[0] in (MARKER, "[aicore]"):
            pieces.append(text[done : token.start()])
        elif token["configuration"] is not None:
            callee = _CALLEE.match(text[done : token.start()][::-1])
            if callee is None:
                continue  # g++ will say what is wrong
            start = token.start() - callee.end()
            pieces += [
                text[done:start],
                f" {DETAIL}::launcher({text[start : token.start()]}, {token['configuration']})",
            ]
        else:
            continue
        done = token.end()
    return "".join([*pieces, text[done:]])
