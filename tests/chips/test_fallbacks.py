"""What a user reads when torch_npu falls back to a by-name operator that Foothill lacks."""

import functools
import re
from pathlib import Path

import pytest
import torch

from harness import client
from harness.by_name import call_by_name
from harness.catalog import operators
from harness.library import NOT_BUILT
from harness.processes import run_fresh
from harness.refusals import error_of

TABLE = Path(__file__).parents[2] / "src" / "ops" / "fallbacks.txt"
GAP = "This is Foothill's gap and not the chip's"

# A call, the aclnn operator that it wants, and the by-name one that it takes in its absence.
CALLS = [
    (lambda x: torch.ops.npu.npu_deep_norm(x, x, x[0], x[0]), "aclnnDeepNorm", "DeepNorm"),
    (lambda x: torch.ops.npu.npu_add_layer_norm(x, x, x[0], x[0]), "aclnnAddLayerNorm", "AddLayerNorm"),
]


def error_of_call(index):
    client.start()
    with pytest.raises(RuntimeError) as caught:
        CALLS[index][0](torch.ones(3, 3).npu())
        torch.npu.synchronize()
    return str(caught.value)


def errors_of_names(names):
    errors = [error_of(functools.partial(call_by_name, name, [], [])) for name in names]
    return [(error.status, error.message) for error in errors]


def missing_calls():
    return [index for index, (_, *names) in enumerate(CALLS) if not set(names) & set(operators())]


@pytest.mark.parametrize("chosen", [slice(1), pytest.param(slice(1, None), marks=pytest.mark.slow)])
def test_the_client_shows_both_names(chosen):
    assert missing_calls(), "Foothill has all of these now: list some others from src/ops/fallbacks.txt"
    for index in missing_calls()[chosen]:
        message = run_fresh(error_of_call, index)
        _, aclnn, by_name = CALLS[index]
        assert f"by-name operator {by_name}," in message and aclnn in message and GAP in message


def test_no_exported_operator_is_blamed():
    rows = [line.split() for line in TABLE.read_text().splitlines()[1:]]
    known = set(operators())
    lacking = {name: {f"aclnn{stem}" for stem in stems} for name, *stems in rows if name not in known}
    for name, (status, message) in zip(lacking, run_fresh(errors_of_names, list(lacking)), strict=True):
        assert status == NOT_BUILT and f"by-name operator {name}" in message and GAP in message
        assert set(re.findall(r"\baclnn\w+", message)) == lacking[name] - known
