"""The suite that reaches each operator through torch_npu, and compares on the host."""

import contextlib
import functools
import os
import re
import tempfile
import warnings

import torch

from harness.cases import leading_dtypes, samples_of
from harness.dtypes import I64, is_raw
from harness.reference import leaves

STDERR = 2
CALL = re.compile(r"\bcall (\w+)")
END = "the function has returned\n"
OTHER_DTYPES_SAMPLES = 4
FALLBACK = re.compile("(?m)^.*fall back to run on the CPU")


@functools.cache
def start():
    """Loads the client. The log level is read once, so this process must not have used Foothill yet."""
    os.environ.update(ASCEND_GLOBAL_LOG_LEVEL="1", ASCEND_SLOG_PRINT_TO_STDOUT="0")
    import torch_npu

    torch.npu.set_device(0)
    return torch_npu


@contextlib.contextmanager
def watched():
    """Gives a list that, after the block, holds Foothill's log and the client's warnings."""
    texts = []
    saved = os.dup(STDERR)
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        os.dup2(log.fileno(), STDERR)
        try:
            yield texts
        finally:
            os.dup2(saved, STDERR)
            os.close(saved)
            log.seek(0)
            texts += [log.read(), *(str(warning.message) for warning in caught)]


@contextlib.contextmanager
def client_mode(mode):
    npu = start().npu
    npu.config.allow_internal_format = False  # importing mindiesd allows them, which reroutes convolutions
    npu.conv.allow_hf32 = False  # an entry that tests HF32 allows it itself
    switch = {"jit": npu.set_compile_mode, "compatible": npu.use_compatible_impl}.get(mode, lambda _: None)
    switch(True)
    try:
        yield
    finally:
        npu.synchronize()
        switch(False)


def client_function(entry):
    return (
        getattr(start(), entry.client) if isinstance(entry.client, str) else entry.client or entry.reference
    )


def run_sample(sample):
    """Returns the names of the operators that the entry's function called."""
    with watched() as texts:
        start()
        arguments = sample.converted(lambda source: source.tensor.detach().contiguous().npu())
        with client_mode(sample.entry.client_mode):
            _, results = sample.results_of(client_function(sample.entry), arguments)
        os.write(STDERR, END.encode())  # fetching a strided result calls operators that must not count
        results = [result if result is None else result.detach().cpu() for result in leaves(results)]
    text = "\n".join(texts)
    assert not FALLBACK.search(text), FALLBACK.search(text)[0]
    assert any(result is not None for result in results), "the client's function gave no result"
    sample.verify(results)
    return set(CALL.findall(text.partition(END)[0]))


def check_client(entry, report):
    if entry.no_client:
        return
    called = set()
    dtypes = dict.fromkeys([*leading_dtypes(entry), *({I64} & set(entry.dtypes))])
    for position, dtype in enumerate(dtype for dtype in dtypes if not is_raw(dtype)):
        most = OTHER_DTYPES_SAMPLES if position else None
        for label, sample in samples_of(entry, dtype, large=False, most=most, keep=entry.client_when):
            if report.wants(label):
                with report.case(label, sample):
                    called |= run_sample(sample)
    if not report.failures and not report.only:
        with report.case(""):
            assert entry.name in called, f"the client never called {entry.name}, only {sorted(called)}"
