"""The ways in which a sample is called. Each runs alike on the CPU and on npu."""

import math
from dataclasses import dataclass

import torch
from torch.testing._internal.opinfo.core import OpInfo, SampleInput
from torch.utils._pytree import tree_leaves, tree_map

# PyTorch wants this entry's further tensors on the CPU, whatever the device.
HOST_ARGUMENTS = {"tensor_split"}
# Entries that may order equal elements in any way, and the place of `dim` among their further arguments.
UNSTABLE = {"sort": 0, "argsort": 0, "topk": 1, "kthvalue": 1}


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


@dataclass(frozen=True)
class Place:
    """Where a case runs. A widened one has fp64 for every float, and serves as the exact result."""

    device: str
    widened: bool = False

    def dtype_for(self, dtype):
        if self.widened and (dtype.is_floating_point or dtype.is_complex):
            return torch.float64 if dtype.is_floating_point else torch.complex128
        return dtype

    def copy(self, tensor):
        """Keeps the strides, the offset and all of the storage, which as_strided may reach."""
        target = {"device": self.device, "dtype": self.dtype_for(tensor.dtype), "copy": True}
        source = tensor.detach()
        if source.layout != torch.strided or source.is_conj() or source.is_neg():
            return source.to(**target).requires_grad_(tensor.requires_grad)
        whole = source.as_strided((source.untyped_storage().nbytes() // source.itemsize,), (1,), 0)
        view = whole.to(**target).as_strided(source.shape, source.stride(), source.storage_offset())
        return view.requires_grad_(tensor.requires_grad)

    def adopt(self, value):
        if isinstance(value, torch.Tensor):
            return self.copy(value)
        if isinstance(value, torch.dtype):
            return self.dtype_for(value)
        if isinstance(value, str | torch.device) and str(value) == "cpu":
            return self.device
        return value

    def adopt_all(self, tree):
        return tree_map(self.adopt, tree, is_leaf=lambda node: isinstance(node, torch.Size))


@dataclass(frozen=True)
class Case:
    op: OpInfo
    sample: SampleInput

    def arguments(self, place):
        """Fresh copies: the positional ones, then the keywords."""
        first, keywords = place.adopt_all((self.sample.input, self.sample.kwargs))
        others = self.sample.args if self.op.name in HOST_ARGUMENTS else place.adopt_all(self.sample.args)
        return (first, *others), keywords

    def canonical(self, result):
        """The sample's own function, which removes what is not well defined, such as a vector's sign."""
        if (
            self.op.name in UNSTABLE
            and not self.sample.kwargs.get("stable")
            and self.sample.input.numel() > 1
        ):
            return self.without_ties(*tensors_in(result))
        return self.sample.output_process_fn_grad(result)

    def without_ties(self, *results):
        """In place of indices: their shape, the elements that they name, and whether any is named twice."""
        *values, indices = results
        source, position = self.sample.input.detach(), UNSTABLE[self.op.name]
        dim = self.sample.kwargs.get("dim", (*self.sample.args[position:], -1)[0])
        kept = indices.cpu() if indices.dim() == source.dim() else indices.cpu().unsqueeze(dim)
        repeats = kept.sort(dim).values.diff(dim=dim) == 0
        return *values, torch.zeros_like(indices), source.gather(dim, kept), repeats


def on_host(tree):
    return tree_map(lambda leaf: leaf.detach().cpu() if isinstance(leaf, torch.Tensor) else leaf, tree)


def forward(case, place):
    """The arguments are results too: some must change, such as running statistics, and the rest must not."""
    positional, keywords = case.arguments(place)
    result = case.op(*positional, **keywords)
    return case.canonical(on_host(result)), on_host(tensors_in((positional, keywords)))


def noncontiguous(case, place):
    positional, keywords = Case(case.op, case.sample.noncontiguous()).arguments(place)
    return case.canonical(on_host(case.op(*positional, **keywords)))


def poisoned_like(tensor):
    value = math.nan if tensor.is_floating_point() or tensor.is_complex() else 77
    return torch.full(tensor.shape, value, dtype=tensor.dtype)


def out(case, place):
    positional, keywords = case.arguments(Place("cpu"))
    outputs = place.adopt_all(tree_map(poisoned_like, case.op(*positional, **keywords)))
    positional, keywords = case.arguments(place)
    case.op(*positional, **keywords, out=outputs)
    return case.canonical(on_host(outputs))


def in_place(case, place):
    positional, keywords = case.arguments(place)
    case.op.inplace_variant(*positional, **keywords)
    return on_host(positional[0])


def backward(case, place):
    positional, keywords = case.arguments(place)
    inputs = [tensor for tensor in tensors_in((positional, keywords)) if tensor.requires_grad]
    results = tensors_in(case.canonical(case.op(*positional, **keywords)))
    results = [result for result in results if result.requires_grad]
    generator = torch.Generator().manual_seed(0)
    weights = [
        torch.randn(result.shape, generator=generator, dtype=torch.float32).to(result.dtype).to(result.device)
        for result in results
    ]
    return on_host(torch.autograd.grad(results, inputs, weights, allow_unused=True, materialize_grads=True))


def forms_of(op, sample):
    yield forward
    if tensors_in((sample.input, sample.args, sample.kwargs)):
        yield noncontiguous
    if op.supports_out:
        yield out
    if op.inplace_variant and not sample.broadcasts_input:
        yield in_place
