"""What each operator makes of each dtype on each family of chips.

tests/probe_operators.py writes operators.json by asking the libraries. There, a family has a letter for each
of DTYPES: one of those below, or for the chip's refusal a digit that indexes the operator's sources.
"""

import difflib
import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PATH = Path(__file__).with_name("operators.json")

COMPUTED, UNBUILT, MEANINGLESS, LACKING = "y", "n", "-", "x"

GROUPS = {
    "floats": ("float16", "bfloat16", "float32", "float64"),
    "integers": ("int8", "int16", "int32", "int64", "uint8"),
    "uint16-64": ("uint16", "uint32", "uint64"),
    "complex": ("complex32", "complex64", "complex128"),
    "float8": ("float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "hifloat8"),
    "float4": ("float4_e2m1", "float4_e1m2"),
}
LOW_BIT = (*GROUPS["float8"], *GROUPS["float4"], "int4")
DTYPES = (*GROUPS["floats"], *GROUPS["integers"], *GROUPS["uint16-64"], "bool", *GROUPS["complex"], *LOW_BIT)


@dataclass
class Support:
    """One operator on one family of chips."""

    name: str
    computed: list[str] = field(default_factory=list)
    refused: list[dict[str, Any]] = field(default_factory=list)  # dtypes, source
    not_built: list[str] = field(default_factory=list)
    rules: list[dict[str, str]] = field(default_factory=list)  # example, source


@functools.cache
def _matrix() -> Any:
    return json.loads(PATH.read_text(encoding="utf-8"))


def operator_names() -> list[str]:
    return list(_matrix()["operators"])


def lacking(family: str) -> list[dict[str, Any]]:
    """The dtypes that no aclnn operator takes on these chips, by source."""
    return list(_matrix()["lacking"][family])


def support(name: str, family: str) -> Support:
    return decode(name, _matrix()["operators"][name], family)


def decode(name: str, row: Any, family: str) -> Support:
    letters = next(letters for families, letters in row["dtypes"].items() if family in families.split())

    def marked(mark: str) -> list[str]:
        return [dtype for dtype, letter in zip(DTYPES, letters, strict=True) if letter == mark]

    sources = row.get("sources", [])
    refused = [{"dtypes": marked(str(index)), "source": source} for index, source in enumerate(sources)]
    rules = [
        {"example": example, "source": sources[index]}
        for families, example, index in row.get("rules", [])
        if family in families.split()
    ]
    return Support(
        name, marked(COMPUTED), [each for each in refused if each["dtypes"]], marked(UNBUILT), rules
    )


def abbreviated(dtypes: Iterable[str]) -> str:
    """Each complete group goes by its name."""
    names = {dtype: dtype for dtype in dtypes}
    for group, members in GROUPS.items():
        if names.keys() >= set(members):
            names.update(dict.fromkeys(members, group))
    return " ".join(dict.fromkeys(names.values()))


def interface_of(name: str) -> str:
    if name.startswith("acl"):
        return "aclnn"
    return "ATB" if name.startswith("Atb") or name.endswith("Operation") else "by name"


def _comparable(typed: str) -> str:
    """Reads torch.nn.functional.layer_norm, abs_ and aclnnAbsGetWorkspaceSize as the operators they name."""
    name = typed.strip().rpartition(".")[2].lower().removesuffix("getworkspacesize")
    name = re.sub(r"^(aclnn|_?npu_|atb)|operation$", "", name)
    return ("inplace" if name.endswith("_") else "") + re.sub(r"[\s_-]", "", name)


def find(typed: str) -> list[str]:
    """The operators of that name: at most one for each interface."""
    wants_aclnn = typed.strip().lower().startswith("aclnn")
    names = [name for name in operator_names() if name.startswith("aclnn") or not wants_aclnn]
    return [name for name in names if _comparable(name) == _comparable(typed)]


def suggestions(typed: str, most: int = 8) -> list[str]:
    wanted = _comparable(typed)
    names = {name: _comparable(name) for name in operator_names()}
    longer = sorted((name for name, plain in names.items() if wanted and wanted in plain), key=len)
    alike = difflib.get_close_matches(wanted, set(names.values()), most, cutoff=0.7)
    misspelt = [name for match in alike for name, plain in names.items() if plain == match]
    return list(dict.fromkeys(longer + misspelt))[:most]
