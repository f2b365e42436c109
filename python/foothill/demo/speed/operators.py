"""Five operators, called through their clients, each beside PyTorch's recipes for it."""

import importlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F

Shape = tuple[int, ...]
CACHE_LINE = 64


@dataclass(frozen=True)
class Trial:
    """One problem, with its tensors in place."""

    on_npu: Callable[[], Sequence[torch.Tensor]]
    on_cpu: Sequence[Callable[[], object]]  # the fastest of these counts
    is_right: Callable[[Sequence[torch.Tensor]], bool]
    traffic: int  # the bytes that must be read and written


@dataclass(frozen=True)
class Case:
    operator: str
    label: str
    build: Callable[[torch.dtype], Trial]
    dtypes: tuple[torch.dtype, ...] = (torch.float32, torch.bfloat16)
    long_rows: bool = False
    client: str = "torch_npu"


def _noise(shape: Shape, dtype: torch.dtype) -> torch.Tensor:
    return torch.rand(shape).sub_(0.5).mul_(4).to(dtype)


def _equal_to(*wanted: torch.Tensor) -> Callable[[Sequence[torch.Tensor]], bool]:
    return lambda results: all(torch.equal(a, b) for a, b in zip(results, wanted, strict=True))


def layer_norm_backward(shape: Shape, dtype: torch.dtype) -> Trial:
    x, dy, weight, bias = (_noise(size, dtype) for size in (shape, shape, shape[-1:], shape[-1:]))

    def backward(convert: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[], Sequence[torch.Tensor]]:
        inputs, gradient, *affine = map(convert, (x, dy, weight, bias))
        _, *moments = torch.native_layer_norm(inputs, shape[-1:], *affine, 1e-5)
        arguments = (gradient, inputs, shape[-1:], *moments, *affine, [True] * 3)
        return partial(torch.ops.aten.native_layer_norm_backward, *arguments)

    def is_right(results: Sequence[torch.Tensor]) -> bool:
        tolerance = max(torch.finfo(dtype).eps, 1e-5)
        pairs = zip(results, backward(torch.Tensor.double)(), strict=True)
        return all((got - want).abs_().max() <= tolerance * want.abs().max() for got, want in pairs)

    return Trial(backward(lambda t: t.npu()), [backward(lambda t: t)], is_right, 3 * x.nbytes)


def pad(shape: Shape, amounts: Shape, dtype: torch.dtype) -> Trial:
    x = _noise(shape, dtype)
    on_npu, wanted = x.npu(), F.pad(x, amounts)
    out = torch.empty_like(wanted)
    kept, inside = x, out
    for pair, (before, after) in enumerate(zip(amounts[::2], amounts[1::2])):
        length = shape[-1 - pair] + min(before, 0) + min(after, 0)
        kept = kept.narrow(-1 - pair, max(-before, 0), length)
        inside = inside.narrow(-1 - pair, max(before, 0), length)

    def fill_and_copy() -> None:
        out.zero_()
        inside.copy_(kept)

    recipes: list[Callable[[], object]] = [lambda: F.pad(x, amounts), fill_and_copy]
    return Trial(lambda: [F.pad(on_npu, amounts)], recipes, _equal_to(wanted), kept.nbytes + out.nbytes)


def slice_columns(shape: Shape, start: int, length: int, dtype: torch.dtype) -> Trial:
    x = _noise(shape, dtype)
    on_npu, window = x.npu(), x.narrow(1, start, length)
    out = window.contiguous()
    # Memory is read in whole lines.
    lines = -(-(start + length) * x.itemsize // CACHE_LINE) - start * x.itemsize // CACHE_LINE
    return Trial(
        lambda: [torch.ops.npu.npu_slice(on_npu, [0, start], [shape[0], length])],
        [
            window.contiguous,
            lambda: out.copy_(window),
            lambda: torch.narrow_copy(x, 1, start, length, out=out),
        ],
        _equal_to(window),
        min(x.nbytes, shape[0] * lines * CACHE_LINE) + out.nbytes,
    )


def scatter_update(shape: Shape, length: int, dtype: torch.dtype) -> Trial:
    batches, heads, room, width = shape
    cache, updates = _noise(shape, dtype), _noise((batches, heads, length, width), dtype)
    starts = torch.randint(room - length, (batches,))
    on_npu = [tensor.npu() for tensor in (cache, starts, updates)]
    windows = [cache[batch].narrow(1, start, length) for batch, start in enumerate(starts.tolist())]
    rows = torch.arange(cache.numel() // width).view(shape[:3])
    rows = torch.cat([rows[b].narrow(1, start, length).flatten() for b, start in enumerate(starts.tolist())])

    def copy_windows() -> None:
        for window, update in zip(windows, updates):
            window.copy_(update)

    copy_windows()
    return Trial(
        lambda: [torch.ops.npu.scatter_update_(*on_npu, -2)],
        [copy_windows, lambda: cache.view(-1, width).index_copy_(0, rows, updates.view(-1, width))],
        _equal_to(cache),
        2 * updates.nbytes,
    )


def preprocess(shape: Shape, dtype: torch.dtype) -> Trial:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Triton-Ascend is not available")
        importlib.import_module("mindiesd")  # registers the operator
    inputs = [_noise(shape, dtype) for _ in range(3)]
    on_npu, length, alignment = [x.npu() for x in inputs], shape[1], 256

    def convert_and_pad() -> list[torch.Tensor]:
        return [F.pad(x.transpose(1, 2).half(), (0, 0, 0, -length % alignment)) for x in inputs]

    outputs = convert_and_pad()

    def fill_and_copy() -> None:
        for x, out in zip(inputs, outputs):
            out[:, :, length:].zero_()
            out[:, :, :length].copy_(x.transpose(1, 2))

    return Trial(
        lambda: torch.ops.mindiesd.la_preprocess(*on_npu, alignment),
        [convert_and_pad, fill_and_copy],
        _equal_to(*outputs),
        sum(tensor.nbytes for tensor in inputs + outputs),
    )


_preprocess_case = partial(Case, "preprocess", dtypes=(torch.bfloat16,), client="mindiesd")

# Each tensor that is sliced, padded or updated holds 10 to 100 MB.
CASES = [
    Case("layer-norm backward", "8192x1024", partial(layer_norm_backward, (8192, 1024))),
    Case("layer-norm backward", "4096x4096", partial(layer_norm_backward, (4096, 4096))),
    Case("pad", "32x64x56x56 by 1,1,1,1", partial(pad, (32, 64, 56, 56), (1, 1, 1, 1))),
    Case("pad", "8x1000x1024 +24 rows", partial(pad, (8, 1000, 1024), (0, 0, 0, 24)), long_rows=True),
    Case("pad", "4x2048x2048 by -3,5,-8,8", partial(pad, (4, 2048, 2048), (-3, 5, -8, 8)), long_rows=True),
    Case("narrow slice", "1048576x8 take 3", partial(slice_columns, (1_048_576, 8), 2, 3)),
    Case("narrow slice", "131072x128 take 8", partial(slice_columns, (131_072, 128), 8, 8)),
    Case("wide slice", "8192x2304 take 768", partial(slice_columns, (8192, 2304), 768, 768), long_rows=True),
    Case(
        "prefill scatter",
        "512 of 4x32x1280x128",
        partial(scatter_update, (4, 32, 1280, 128), 512),
        long_rows=True,
    ),
    _preprocess_case("2x1300x16x128", partial(preprocess, (2, 1300, 16, 128))),
    _preprocess_case("1x4429x24x128", partial(preprocess, (1, 4429, 24, 128))),
]
