"""Runs entries of PyTorch's op_db. Each gets a fork of this process, which itself never opens the device.

So a crash costs one entry, and the client's warnings, which it gives once in a process, come for each.
"""

import contextlib
import functools
import gc
import multiprocessing
import re
import warnings

import torch
import torch_npu
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import set_default_dtype

from clients.pytorch.opinfo import forms
from clients.pytorch.opinfo.forms import Case, Place
from clients.pytorch.opinfo.judge import Draws, MismatchError, as_tensors, expect_alike, expect_close
from clients.pytorch.opinfo.outcomes import Failure, Outcome
from harness.client import watched

DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool)
CPU, EXACT, NPU = Place("cpu"), Place("cpu", widened=True), Place("npu")
FALLBACK = re.compile("fall ?back to run on the CPU")
CHIP_RULE = "This is a rule of Ascend"
SECONDS_PER_ENTRY = 600

ENTRIES = {op.full_name: op for op in op_db}
gc.freeze()  # or a fork's first collection copies all of PyTorch


def names():
    return list(ENTRIES)


def samples_of(op, dtype, requires_grad=False):
    torch.manual_seed(0)
    return op.sample_inputs_func(op, "cpu", dtype, requires_grad)


def cases_of(op):
    supported = op.supported_dtypes("cpu")
    for dtype in [dtype for dtype in DTYPES if dtype in supported] or supported & {torch.complex64}:
        for number, sample in enumerate(list(samples_of(op, dtype))):
            yield from ((form, dtype, number, Case(op, sample)) for form in forms.forms_of(op, sample))
    if op.supports_autograd and torch.float32 in supported & op.supported_backward_dtypes("cpu"):
        for number, sample in enumerate(list(samples_of(op, torch.float32, requires_grad=True))):
            yield forms.backward, torch.float32, number, Case(op, sample)


def reference(form, case, place):
    """Nothing, for a form that the CPU refuses too."""
    with contextlib.suppress(Exception):
        return as_tensors(form(case, place))


def exact_reference(form, case):
    with set_default_dtype(torch.float64):  # which is what integers are promoted to
        return reference(form, case, EXACT)


def is_random(form, case):
    with Draws() as draws:
        form(case, CPU)
    return draws.seen


def check_values(form, dtype, case, got, want, outcome):
    if case.op.has_nondeterministic_output:
        outcome.notes.add("shape_only")
        return
    exact = functools.cache(lambda: exact_reference(form, case))
    try:
        expect_close(case.op, dtype, form is forms.backward, got, want, exact)
    except MismatchError:
        if not is_random(form, case):
            raise
        outcome.notes.add("shape_only")


def run_cases(op, outcome):
    for form, dtype, number, case in cases_of(op):
        if (want := reference(form, case, CPU)) is None:
            continue
        try:
            got = as_tensors(form(case, NPU))
            check_values(form, dtype, case, got, want, outcome)
            expect_alike(got, want)
        except Exception as error:
            if CHIP_RULE in str(error):
                outcome.refused += 1
                outcome.notes.add("partly_refused")
                continue
            group = f"{form.__name__}/{str(dtype).removeprefix('torch.')}"
            sample = f"sample {number}, {case.sample.summary()}"
            outcome.failures.append(Failure(group, sample, str(error), getattr(error, "error", 0)))
        outcome.cases += 1


def run_here(name, connection):
    outcome = Outcome()
    with watched() as texts:
        warnings.simplefilter("default")
        torch.npu.set_device(0)
        torch_npu.npu.conv.allow_hf32 = False  # as PyTorch's own tests turn off TF32
        run_cases(ENTRIES[name], outcome)
    if any(FALLBACK.search(text) for text in texts):
        outcome.notes.add("cpu_fallback")
    if not outcome.cases and not outcome.refused:
        outcome.notes.add("no_reference")
    connection.send(outcome)


def run(name):
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe()
    child = forking.Process(target=run_here, args=(name, theirs))
    multiprocessing.current_process().daemon = False  # a daemon may not have children
    child.start()
    theirs.close()
    outcome = None
    with ours, contextlib.suppress(EOFError):
        outcome = ours.recv() if ours.poll(SECONDS_PER_ENTRY) else None
    child.kill()
    child.join()
    return outcome or Outcome(crash=f"the status was {child.exitcode}")
