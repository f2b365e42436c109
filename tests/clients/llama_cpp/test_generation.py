"""SmolLM2-135M on llama.cpp's CANN backend, against its CPU backend."""

import functools
import os
import subprocess
import tempfile

import numpy as np
import pytest

from bench import _llama
from harness.journal import checked, records

pytestmark = pytest.mark.slow

# At each step, the likeliest token leads by far more than rounding can change.
PROMPT = "The months of the year are January, February, March,"
TEXT, STEPS = " April, May, June, July, August, September, October, November,", 16
# The CPU backend sums attention's values in fp16, whose epsilon is 1e-3.
LARGEST_F16_DISTANCE = 5e-3


@functools.cache
def logits(weight_type, device, **variables):
    with tempfile.NamedTemporaryFile() as file:
        arguments = [_llama.model(weight_type), "2", device, PROMPT, str(STEPS), file.name]
        environment = os.environ | {"FOOTHILL_CHIP": "910B"} | variables
        assert (
            subprocess.check_output([_llama.driver(), "generate", *arguments], env=environment, text=True)
            == TEXT
        )
        return np.fromfile(file.name, np.float32)


def distance(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def assert_close_to_the_cpu(weight_type, **variables):
    want = logits(weight_type, "CPU")
    # For Q8_0 the CPU backend quantizes the activations too, so the bound is what quantizing costs it.
    largest = LARGEST_F16_DISTANCE if weight_type == "f16" else distance(want, logits("f16", "CPU"))
    assert distance(logits(weight_type, "CANN0", **variables), want) < largest


@pytest.mark.parametrize("weight_type", _llama.WEIGHT_TYPES)
def test_generates_as_the_cpu_does(weight_type):
    assert_close_to_the_cpu(weight_type)


@pytest.mark.parametrize("weight_type", _llama.WEIGHT_TYPES)
def test_graphs_change_no_bit(weight_type):
    assert np.array_equal(
        logits(weight_type, "CANN0"), logits(weight_type, "CANN0", GGML_CANN_ACL_GRAPH="off")
    )


@pytest.mark.parametrize(
    "setting",
    [
        "FLASH_ATTENTION=off",
        "GGML_CANN_WEIGHT_NZ=off",
        "GGML_CANN_MEM_POOL=leg",
        "GGML_CANN_MEM_POOL=prio",
        "GGML_CANN_OPERATOR_FUSION=on",
        "GGML_CANN_PREFILL_USE_GRAPH=on",
    ],
)
def test_the_backends_other_paths(setting):
    assert_close_to_the_cpu("f16", **dict([setting.split("=")]))


def assert_only_the_missing_wait_is_found(journals, weight_type):
    """The backend converts f16 weights on the null stream, and never waits for that."""
    found = {
        (each["check"], each["operator"], each["other"]["operator"]) for each in records(journals, "finding")
    }
    missing_wait = {
        ("race", "aclnnMm", "aclnnTransMatmulWeight"),
        ("freed", "aclnnTransMatmulWeight", "aclrtFree"),
    }
    assert found == (missing_wait if weight_type == "f16" else set())


@pytest.mark.parametrize("graphs", ["on", "off"])
@pytest.mark.parametrize("weight_type", _llama.WEIGHT_TYPES)
def test_under_the_checker(weight_type, graphs, tmp_path):
    assert_close_to_the_cpu(weight_type, GGML_CANN_ACL_GRAPH=graphs, **checked(tmp_path))
    assert_only_the_missing_wait_is_found(tmp_path, weight_type)
    calls = {record["operator"] for record in records(tmp_path, "calls")}
    assert {"f16": "aclnnMm", "q8_0": "aclnnWeightQuantBatchMatmulV2"}[weight_type] in calls
    assert "aclnnFusedInferAttentionScoreV2" in calls


@pytest.mark.parametrize(("graphs", "checks"), [("on", {"freed"}), ("off", set())])
def test_a_second_prompt_frees_what_a_graph_uses(graphs, checks, tmp_path):
    threads, prompt_length, steps, rounds = "2", "4", "2", "2"
    subprocess.check_output(
        [_llama.driver(), "time", _llama.model("q8_0"), threads, prompt_length, steps, rounds],
        env=os.environ | {"FOOTHILL_CHIP": "910B", "GGML_CANN_ACL_GRAPH": graphs} | checked(tmp_path),
    )
    assert {finding["check"] for finding in records(tmp_path, "finding")} == checks


def test_on_310p(tmp_path):
    """Only the backend's library is built for it, and takes the place of the 910B's."""
    libraries = f"{_llama.build('310P', 'ggml-cann')}:{os.environ['LD_LIBRARY_PATH']}"
    assert_close_to_the_cpu("f16", FOOTHILL_CHIP="310P", LD_LIBRARY_PATH=libraries, **checked(tmp_path))
    assert_only_the_missing_wait_is_found(tmp_path, "f16")
    # That build alone makes its rotary embedding from a roll.
    assert "aclnnRoll" in {record["operator"] for record in records(tmp_path, "calls")}
