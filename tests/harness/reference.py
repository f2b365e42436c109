"""Evaluates an entry's reference on one sample, and compares results with it."""

import contextlib
import functools
from dataclasses import dataclass

import torch

from harness.accuracy import assert_close
from harness.catalog import Parameter, operators
from harness.chips import SATURATING_CHIPS, current_chip
from harness.dtypes import C64, C128, F32, F64, category, host_dtype, is_raw, widest
from harness.entries import AS_TORCH
from harness.library import type_name
from harness.samples import as_tuple
from harness.tensors import is_tensor, tagged


def map_tensors(function, value):
    if is_tensor(value):
        return function(tagged(value))
    if isinstance(value, list | tuple) and any(map(is_tensor, value)):
        return [map_tensors(function, item) for item in value]
    return value


def leaves(values):
    """The items of a list of tensors and tensor lists, in order."""
    return [leaf for value in values for leaf in (value if isinstance(value, list | tuple) else [value])]


def split_keywords(arguments):
    if arguments and isinstance(arguments[-1], dict):
        return arguments[:-1], arguments[-1]
    return arguments, {}


def describe(value):
    if is_tensor(value):
        return f"{type_name(tagged(value).dtype)}{list(tagged(value).tensor.shape)}"
    return f"[{', '.join(map(describe, value))}]" if isinstance(value, list | tuple) else repr(value)


@contextlib.contextmanager
def default_dtype(dtype):
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)


def default_output_dtype(result, tested):
    """The dtype under test, if the result is of its category."""
    if is_raw(tested):
        return tested if result == host_dtype(tested) else result
    if result != widest(result):
        return result
    if category(result) == category(tested):
        return tested
    if result == F64:
        return tested.to_real() if tested.is_complex else F32
    return C64 if result == C128 and tested != F64 else result


@dataclass
class Sample:
    entry: object
    dtype: object
    arguments: tuple
    keywords: dict

    @classmethod
    def of(cls, entry, dtype, yielded):
        return cls(entry, dtype, *split_keywords(as_tuple(yielded)))

    def __str__(self):
        keywords = [f"{name}={value!r}" for name, value in self.keywords.items()]
        return f"{self.entry.name}({', '.join([*map(describe, self.arguments), *keywords])})"

    @functools.cached_property
    def tensors(self):
        return [tagged(leaf).tensor for leaf in leaves(self.arguments) if is_tensor(leaf)]

    def converted(self, convert):
        """The arguments with each device tensor converted, and each host constant as Python values."""

        def either(source):
            return source.tensor.tolist() if source.on_host else convert(source)

        return [map_tensors(either, argument) for argument in self.arguments]

    def ask(self, function, *leading):
        """Calls one of the entry's functions on the arguments as they are."""
        return function(*leading, *self.converted(lambda source: source.tensor), **self.keywords)

    @functools.cached_property
    def given(self):
        """The parameters that the sample has values for."""
        parameters = operators()[self.entry.name].parameters
        if parameters is None:
            kinds = ["InOut" if i in self.entry.updates else "In" for i in range(len(self.arguments))]
            return [Parameter(f"input {i}", kind) for i, kind in enumerate(kinds)]
        given = [parameter for parameter in parameters if not parameter.is_output]
        names = ", ".join(parameter.name for parameter in given)
        assert len(given) == len(self.arguments), f"a sample must give ({names})"
        return given

    def written(self, result_count):
        """The parameters that get results."""
        parameters = operators()[self.entry.name].parameters
        if parameters is not None:
            return [parameter for parameter in parameters if parameter.is_written]
        updated = [self.given[i] for i in self.entry.updates]
        return updated + [Parameter(f"output {i}", "Out") for i in range(len(updated), result_count)]

    def results_of(self, function, arguments):
        """Calls `function`. Returns the written parameters, and a value for as many as it gave."""
        result = function(*arguments, **self.keywords)
        values = [] if result is None else list(result) if isinstance(result, tuple) else [result]
        if operators()[self.entry.name].by_name:
            values = leaves(values)
        written = self.written(len(values))
        if len(written) == 1 and written[0].is_list and isinstance(result, tuple):
            values = [values]
        if len(values) == sum(parameter.is_output for parameter in written) < len(written):
            returned, updated = iter(values), dict(zip(self.given, arguments, strict=True))
            values = [next(returned) if p.is_output else updated[p] for p in written]
        return written, values

    def evaluate(self, widen):
        def copy(source):
            wide = widen and not is_raw(source.dtype)
            dtype = widest(source.dtype) if wide else source.tensor.dtype
            return source.tensor.detach().to(dtype, copy=True, memory_format=torch.contiguous_format)

        with default_dtype(F64 if widen else F32):
            written, values = self.results_of(self.entry.reference, self.converted(copy))
        names = ", ".join(parameter.name for parameter in written)
        assert len(values) == len(written), f"the reference must give ({names})"
        return dict(zip(written, values, strict=True))

    def output_dtypes(self, outputs):
        """What the entry says of each output's dtype. None leaves it to the default rule."""
        rule = self.entry.out
        if rule is AS_TORCH:
            native = self.evaluate(widen=False)
            return [map_tensors(lambda result: result.dtype, native[parameter]) for parameter in outputs]
        rule = self.ask(rule) if callable(rule) else rule
        return rule if isinstance(rule, tuple) else [rule] * len(outputs)

    def typed(self, value, dtype):
        if isinstance(value, list | tuple):
            dtypes = dtype if isinstance(dtype, list) else [dtype] * len(value)
            return [self.typed(*pair) for pair in zip(value, dtypes, strict=True)]
        if isinstance(value, torch.Tensor):
            return tagged(value.detach(), dtype=dtype or default_output_dtype(value.dtype, self.dtype))
        if value is None or is_raw(value.dtype) or not value.specified:
            return value
        return tagged(value, dtype=dtype or default_output_dtype(value.dtype, self.dtype))

    @functools.cached_property
    def expected(self):
        """For each written parameter: the wide result tagged with the output's dtype, a list, or None."""
        results = self.evaluate(self.entry.widen)
        outputs = [parameter for parameter in results if parameter.is_output]
        dtypes = dict(zip(outputs, self.output_dtypes(outputs), strict=True)) if outputs else {}
        for parameter, argument in zip(self.given, self.arguments, strict=True):
            if parameter.is_written:
                dtypes[parameter] = map_tensors(lambda source: source.dtype, argument)
        return {parameter: self.typed(value, dtypes[parameter]) for parameter, value in results.items()}

    @property
    def fits_in_place(self):
        results = leaves(self.expected.values())
        return all(
            result.tensor.shape == tagged(target).tensor.shape
            and category(result.tensor.dtype) <= category(tagged(target).dtype)
            for result, target in zip(results, leaves(self.arguments[:1]), strict=False)
        )

    def verify(self, results):
        """`results` has a host tensor, or None to pass it over, for each leaf of `expected`."""
        named = [(p.name, leaf) for p, value in self.expected.items() for leaf in leaves([value])]
        if self.entry.check:
            self.ask(self.entry.check, results, [leaf and leaf.tensor for _, leaf in named])
            return
        accuracy = self.ask(self.entry.accuracy) if callable(self.entry.accuracy) else self.entry.accuracy
        saturates = current_chip() in SATURATING_CHIPS
        for got, (name, want) in zip(results, named, strict=False):
            if got is not None and want is not None and want.specified:
                assert_close(got, want.tensor, accuracy, self.tensors, saturates, name)


def pulled_back(function, dy, *inputs):
    """The gradients of the inputs by autograd, given that of the function's result."""
    inputs = [each.clone().requires_grad_() for each in inputs]
    result = function(*inputs)
    return torch.autograd.grad(result, inputs, dy.reshape(result.shape))
