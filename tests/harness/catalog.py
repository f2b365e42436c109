"""The operators that the build exports, as the generator describes them."""

import functools
import json
import os
from dataclasses import dataclass
from pathlib import Path

TENSOR_KINDS = {"In", "Out", "InOut", "Ins", "Outs", "InOuts", "Lengths"}
POINTER_KINDS = TENSOR_KINDS | {"Ints", "Bools", "Reals", "Number", "Numbers", "Text"}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    optional: bool = False

    @property
    def is_output(self):
        return self.kind in ("Out", "Outs")

    @property
    def is_written(self):
        return "Out" in self.kind

    @property
    def is_list(self):
        return self.kind in ("Ins", "Outs", "InOuts")


@dataclass(frozen=True)
class Operator:
    name: str
    family: str
    interface: str  # aclnn, by_name, atb_operation or atb_function
    parameters: tuple | None  # a by-name operator has no prototype

    @property
    def by_name(self):
        return self.parameters is None

    @property
    def is_atb(self):
        return self.interface.startswith("atb")

    @property
    def takes_strides(self):
        return self.interface in ("aclnn", "atb_function")


def toolkit():
    return Path(os.environ["ASCEND_HOME_PATH"])


@functools.cache
def operators():
    listing = json.loads((toolkit() / "share" / "operators.json").read_text())
    found = [Operator(row["name"], row["family"], "by_name", None) for row in listing["by_name"]]
    for row in listing["aclnn"] + listing["atb"]:
        parameters = tuple(Parameter(p["name"], p["kind"], p["optional"]) for p in row["parameters"])
        found.append(Operator(row["name"], row["family"], row["interface"], parameters))
    return {operator.name: operator for operator in found}
