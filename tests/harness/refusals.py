"""The suite that checks that a bad call gets a status and a message, and writes nothing."""

import ctypes
import functools
import math

from harness import device
from harness.cases import arrange, samples_of
from harness.catalog import POINTER_KINDS, Parameter, operators
from harness.chips import current_chip
from harness.library import BAD_PARAMETER, DEVICE_FAULT, NULL_PARAMETER, AclError, type_bits
from harness.reference import describe, leaves, split_keywords
from harness.samples import Maker
from harness.stage import POOL_BYTES, Stage, pool

HUGE = 1 << 40
SAMPLES_TRIED = 10


def assert_clean(stage, error):
    assert error.message, f"status {error.status} came with no message"
    device.synchronize()
    after = pool("tensors").read(0, stage.size)
    if not (after == 0xFF).all():  # still poison if phase one refused
        stage.assert_untouched(after)


def error_of(action):
    try:
        action()
    except AclError as error:
        return error
    device.synchronize()
    raise AssertionError("the call was accepted")


def expect_refusal(stage, status=None, fragment="", shortfall=0, deferred=False):
    def start():
        stage.prepare()
        stage.launch(shortfall)

    try:
        if deferred:
            start()
        error = error_of(device.synchronize if deferred else start)
    finally:
        stage.call.release()
    assert status in (None, error.status), f"expected status {status}, got {error}"
    assert fragment in error.message, f"expected {fragment!r} in {error}"
    assert_clean(stage, error)


def pass_null(position, stage):
    stage.arguments[position] = None
    expect_refusal(stage, NULL_PARAMETER, stage.operator.parameters[position].name)


def pass_null_result(position, stage):
    call = stage.new_call()
    results = [ctypes.byref(ctypes.c_uint64()), ctypes.byref(call.executor)]
    results[position] = None
    try:
        error = error_of(lambda: call.first(*call.converted(), *results))
    finally:
        call.release()
    assert error.status == NULL_PARAMETER and error.message, str(error)


def leave_allocation(position, stage):
    """The view's last element is the first one past the allocation."""
    view = stage.operands[position].view
    view.offset = (POOL_BYTES - view.start) * 8 // type_bits(view.dtype) - view.numel + 1
    if type_bits(view.dtype) == 4:
        view.offset += view.offset % 2
    expect_refusal(stage, DEVICE_FAULT)


def overflow(position, stage):
    view = stage.operands[position].view
    view.shape, view.strides, view.storage_shape = (HUGE, HUGE), (HUGE, 1), (HUGE, HUGE)
    expect_refusal(stage)


def overlap_itself(position, stage):
    view = stage.operands[position].view
    view.strides = (0,) * len(view.shape)
    expect_refusal(stage, BAD_PARAMETER, "overlap")


def sabotages(stage, entry):
    """Yields a label and a function for each way to mutate the call on `stage`."""
    for position, parameter in enumerate(stage.operator.parameters or ()):
        if parameter.kind in POINTER_KINDS and not parameter.optional:
            yield f"null/{parameter.name}", functools.partial(pass_null, position)
    if stage.operator.interface == "aclnn":
        yield "null/workspaceSize", functools.partial(pass_null_result, 0)
        yield "null/executor", functools.partial(pass_null_result, 1)
    last_of_each = {o.name: position for position, o in enumerate(stage.operands) if o.view.numel}
    for name, position in last_of_each.items():
        operand = stage.operands[position]
        yield f"outside/{name}", functools.partial(leave_allocation, position)
        yield f"overflow/{name}", functools.partial(overflow, position)
        may_overlap = not stage.operator.takes_strides or entry.fills or entry.largest
        if operand.written and operand.view.numel > 1 and not may_overlap:
            yield f"overlap/{name}", functools.partial(overlap_itself, position)


def fullness(sample):
    """Counts the tensors with several elements, so that the most parameters get mutated."""
    outputs = [want.tensor for want in leaves(sample.expected.values()) if want]
    return sum(math.prod(tensor.shape) > 1 for tensor in sample.tensors + outputs)


def check_short_workspace(entry, samples, report):
    for label, sample in samples:
        stage = arrange(Stage(entry.name, label), sample)
        call = stage.new_call()
        try:
            size = call.prepare()
        finally:
            call.release()
        if size and report.wants("workspace"):
            with report.case("workspace", sample, stage):
                expect_refusal(stage, fragment="orkspace", shortfall=1)
            return


def check_generic(entry, report):
    samples = samples_of(entry, entry.dtypes[0], large=False, repeats=False)[:SAMPLES_TRIED]
    assert samples, "the entry needs a small sample"
    sample = max((sample for _, sample in samples), key=fullness)
    for label, mutate in sabotages(arrange(Stage(entry.name), sample), entry):
        if report.wants(label):
            with report.case(label, sample, label):
                mutate(arrange(Stage(entry.name), sample))
    if operators()[entry.name].interface == "aclnn":
        check_short_workspace(entry, samples, report)


def bad_inputs(entry):
    return list(entry.bad(Maker(entry.dtypes[0]))) if entry.bad else []


def arrange_bad(name, bad):
    arguments, attributes = split_keywords(bad.arguments)
    parameters = operators()[name].parameters
    if parameters is None:
        parameters = [Parameter(f"input {i}", "In") for i in range(len(arguments))]
        parameters += [Parameter(f"output {i}", "Out") for i in range(len(bad.outputs))]
    names = ", ".join(parameter.name for parameter in parameters)
    assert len(parameters) == len(arguments) + len(bad.outputs), f"a bad input must give ({names})"
    return Stage(name).arrange(zip(parameters, (*arguments, *bad.outputs), strict=True), attributes)


def check_listed(entry, report):
    for index, bad in enumerate(bad_inputs(entry)):
        if (bad.chip or entry.chips[0]) == current_chip() and report.wants(f"bad/{index}"):
            with report.case(f"bad/{index}", f"{entry.name}{describe(bad.arguments)}"):
                expect_refusal(arrange_bad(entry.name, bad), bad.status, bad.fragment, deferred=bad.deferred)
