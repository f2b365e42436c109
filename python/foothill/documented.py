"""The dtypes that torch-npu's documentation lists. One that it leaves out is unconfirmed, not refused."""

import functools
from pathlib import Path
from typing import NamedTuple

from foothill.findings import Finding

PATH = Path(__file__).with_name("documented.tsv")
TORCH_NAMES = {"DT_FLOAT": "float32", "DT_DOUBLE": "float64"}


class Listing(NamedTuple):
    families: list[str]
    dtypes: list[str]
    api: str


@functools.cache
def listings() -> dict[str, Listing]:
    rows = (line.split("\t") for line in PATH.read_text("utf-8").splitlines() if not line.startswith("#"))
    return {name: Listing(families.split(), dtypes.split(), api) for name, families, dtypes, api in rows}


def unconfirmed(operator: str, vendors_dtype: str, family: str, where: str | None) -> Finding | None:
    dtype = TORCH_NAMES.get(vendors_dtype, vendors_dtype.removeprefix("DT_").lower())
    listing = listings().get(operator)
    if listing is None or family not in listing.families or dtype in listing.dtypes:
        return None
    message = f"torch-npu's documentation of {listing.api} leaves out {dtype}."
    advice = f"It lists {', '.join(listing.dtypes)}. Such lists are incomplete, so try this on a card."
    return Finding("unconfirmed", message, operator, where=where, advice=advice, variant=dtype)
