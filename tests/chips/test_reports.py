"""What real cards answered, by their users' reports.

Other reports are tested elsewhere: a thread without a device and a stream of another device in
tests/unit/devices_test.cpp, and the bits that each cube mode keeps in tests/operators/cases/test_cube.py.
"""

import ctypes
import dataclasses
import re

import pytest
import torch

from chips.rules import RULES
from harness.aclnn import call
from harness.chips import CHIPS
from harness.library import DEVICE_FAULT, AclError, acl, bind
from harness.processes import run_fresh
from harness.refusals import arrange_bad, error_of, expect_refusal
from harness.tensors import allocate, upload

pytestmark = pytest.mark.c_interface


def check_rules(chip):
    """Returns the failure of each rule that does not hold."""
    failures = {}
    for position, rule in enumerate(RULES):
        if chip not in rule.chips:
            continue
        try:
            for fragment in [rule.call.fragment, *([f"source: {rule.source}"] if rule.cited else [])]:
                expect_refusal(arrange_bad(rule.operator, rule.call), rule.call.status, fragment)
        except (AssertionError, AclError) as error:
            failures[position] = f"On {chip}: {error}"
    return failures


@pytest.fixture(scope="module")
def failures():
    return [run_fresh(check_rules, chip, FOOTHILL_CHIP=chip) for chip in CHIPS]


@pytest.mark.parametrize("position", range(len(RULES)), ids=[f"{r.operator}-{r.label}" for r in RULES])
def test_the_call_is_refused_with_its_source(failures, position):
    assert not [of_chip[position] for of_chip in failures if position in of_chip]


def normal_in_complex32():
    return error_of(
        lambda: call("aclnnInplaceNormal", allocate((2,), torch.complex32), 0.0, 1.0, 1, 0)
    ).message


def test_a_refused_dtype_has_the_vendors_wording_and_list():
    # github.com/flagos-ai/FlagGems/issues/3267
    wording = (
        r"\[PID: \d+\] \d{4}-\d\d-\d\d-\d\d:\d\d:\d\d\.\d{3}\.\d{3} AclNN_Parameter_Error\(EZ1001\): "
        r"Tensor \w+ not implemented for DT_COMPLEX32, should be in dtype support list \[((?:\w+,)+)\]\."
    )
    listed = re.match(wording, run_fresh(normal_in_complex32))[1].replace("DT_", "").split(",")[:-1]
    assert set(listed) == {
        "FLOAT16",
        "FLOAT",
        "DOUBLE",
        "INT16",
        "INT32",
        "INT64",
        "INT8",
        "UINT8",
        "BOOL",
        "BFLOAT16",
    }


def gather_far_out():
    call_arguments = (
        upload(torch.zeros(4)),
        0,
        upload(torch.tensor([1_000_000])),
        allocate((1,), torch.float32),
    )
    return error_of(lambda: call("aclnnGather", *call_arguments))


def test_a_gather_names_the_index_and_the_valid_range():
    # github.com/Ascend/sglang/issues/74
    error = run_fresh(gather_far_out, FOOTHILL_CHIP="910_93")
    assert error.status == DEVICE_FAULT
    assert re.search(r"1000000 .*\[(0|-4), 4\)", error.message)


def zero_past_the_buffer():
    view = dataclasses.replace(allocate((4,), torch.float32), shape=(1 << 20,))
    return error_of(lambda: call("aclnnInplaceZero", view))


def test_a_descriptor_larger_than_its_buffer_is_a_device_fault():
    # github.com/ggml-org/llama.cpp/issues/15330. The card says so at a later synchronization.
    error = run_fresh(zero_past_the_buffer, FOOTHILL_CHIP="910B")
    assert error.status == DEVICE_FAULT
    assert error.message.startswith("EZ9999: Inner Error!")


def overflow_modes():
    """The default mode, and those that can be chosen."""
    acl.aclInit(None)
    acl.aclrtSetDevice(0)
    default = ctypes.c_int()
    bind("ascendcl", "aclrtGetDeviceSatMode", ctypes.c_int, ctypes.c_void_p)(ctypes.byref(default))
    return default.value, [mode for mode in (0, 1) if acl.aclrtSetDeviceSatMode(mode) == 0]


@pytest.mark.parametrize(
    ("chip", "default", "choices"),
    [("910", 0, [0]), ("310P", 0, [0, 1]), ("910B", 1, [0, 1]), ("910_93", 1, [0, 1]), ("950", 1, [1])],
)
def test_overflow_modes(chip, default, choices):
    # github.com/Ascend/pytorch/issues/21, and pytorch:torch_npu/csrc/core/npu/NpuVariables.cpp
    assert run_fresh(overflow_modes, FOOTHILL_CHIP=chip) == (default, choices)
