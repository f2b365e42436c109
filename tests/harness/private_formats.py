"""The suite that gives an operator every tensor in a private format."""

import functools

import torch

from harness.aclnn import call
from harness.by_name import Constant, call_by_name
from harness.cases import samples_of
from harness.catalog import operators
from harness.dtypes import host_dtype
from harness.formats import FRACTAL_NZ, FRACTAL_Z, NC1HWC0, download_from, upload_as
from harness.reference import leaves, map_tensors
from harness.tensors import bits_of, download, tagged, upload

LAYOUTS = FRACTAL_NZ, NC1HWC0, FRACTAL_Z


def place(layout, parameter, source):
    if source.on_host:
        return Constant(bits_of(source.tensor), source.dtype)
    if parameter.is_output:
        source = tagged(source, tensor=torch.ones(source.tensor.shape, dtype=host_dtype(source.dtype)))
    if source.dense or source.format is not None or source.tensor.numel() == 0:
        return upload(source)
    return upload_as(source, layout if source.tensor.dim() <= 4 else FRACTAL_NZ, poisoned=parameter.is_output)


def run_sample(sample, layout):
    outputs = {parameter: want for parameter, want in sample.expected.items() if parameter.is_output}
    values = dict(zip(sample.given, sample.arguments, strict=True)) | outputs
    placed = {p: map_tensors(functools.partial(place, layout, p), value) for p, value in values.items()}
    written = leaves([placed[parameter] for parameter in sample.expected])
    operator = operators()[sample.entry.name]
    if operator.by_name:
        call_by_name(
            operator.name, [placed[parameter] for parameter in sample.given], written, **sample.keywords
        )
    else:
        call(operator.name, *(placed[parameter] for parameter in operator.parameters))
    sample.verify([view and (download_from if view.storage_shape else download)(view) for view in written])


def check_formats(entry, report):
    """A sample in each format. Outputs whose length depends on the data have no such form."""
    # ATB's callers cut the blocks themselves, which tests/operators/atb covers.
    if entry.largest is not None or operators()[entry.name].is_atb:
        return
    samples = samples_of(entry, entry.dtypes[0], large=False, most=len(LAYOUTS))
    for layout, (label, sample) in zip(LAYOUTS, samples, strict=False):
        if report.wants(label):
            with report.case(label, sample, f"format {layout}"):
                run_sample(sample, layout)
