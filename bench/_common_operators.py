"""A hundred operators that models call most, each as a function of the same few tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

aten = torch.ops.aten
CHANNELS = 16
# Keeps products of matrices to about the time of the other operators.
PANEL = 64


@dataclass
class Inputs:
    """Square matrices on one device, all dense or all transposed, and what is made from them."""

    x: Tensor
    y: Tensor
    positive: Tensor
    mask: Tensor
    rows: Tensor  # a permutation
    places: Tensor  # a permutation in each row
    target: Tensor  # written in place

    @cached_property
    def vector(self) -> Tensor:
        return self.y[0].contiguous()

    @cached_property
    def images(self) -> Tensor:
        """Four images, with their width and height swapped in memory if the matrices are transposed."""
        dense = self.x if self.x.is_contiguous() else self.x.t()
        images = dense.reshape(4, CHANNELS, len(dense) // 8, -1)
        return images if self.x.is_contiguous() else images.mT

    @cached_property
    def heads(self) -> Tensor:
        return self.x[: 4 * PANEL].unflatten(1, (-1, PANEL)).transpose(0, 1)[None]

    @cached_property
    def filters(self) -> Tensor:
        return self.y[:CHANNELS, : 9 * CHANNELS].reshape(CHANNELS, CHANNELS, 3, 3).contiguous()

    @cached_property
    def channel_weights(self) -> Tensor:
        return self.positive[0, :CHANNELS].contiguous()


def gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Forward and backward, for operators whose backward needs what the device's own forward saved."""
    leaf = x.detach().requires_grad_()
    result = function(leaf)
    return torch.autograd.grad(result, leaf, x if result.shape == x.shape else result.detach())[0]


def batch_norm(t: Inputs, images: Tensor) -> Tensor:
    return F.batch_norm(images, None, None, t.channel_weights, t.channel_weights, training=True)


Operator = Callable[[Inputs], Tensor]

# Their results are compared by mean and deviation.
RANDOM: dict[str, Operator] = {
    "dropout": lambda t: F.dropout(t.x, 0.1),
    "normal_": lambda t: t.target.normal_(),
    "uniform_": lambda t: t.target.uniform_(),
}

OPERATORS: dict[str, Operator] = RANDOM | {
    "add": lambda t: t.x + t.y,
    "add scalar": lambda t: t.x + 2,
    "add row": lambda t: t.x + t.vector,
    "add_": lambda t: t.target.add_(t.y, alpha=0.5),
    "sub": lambda t: t.x - t.y,
    "rsub": lambda t: 1 - t.x,
    "mul": lambda t: t.x * t.y,
    "mul scalar": lambda t: t.x * 3,
    "div": lambda t: t.x / t.positive,
    "neg": lambda t: -t.x,
    "abs": lambda t: t.x.abs(),
    "square": lambda t: t.x.pow(2),
    "pow": lambda t: t.positive.pow(1.7),
    "sqrt": lambda t: t.positive.sqrt(),
    "rsqrt": lambda t: t.positive.rsqrt(),
    "reciprocal": lambda t: t.positive.reciprocal(),
    "exp": lambda t: t.x.exp(),
    "log": lambda t: t.positive.log(),
    "sin": lambda t: t.x.sin(),
    "cos": lambda t: t.x.cos(),
    "erf": lambda t: t.x.erf(),
    "floor": lambda t: t.x.floor(),
    "clamp": lambda t: t.x.clamp(-1, 1),
    "maximum": lambda t: torch.maximum(t.x, t.y),
    "addcmul": lambda t: torch.addcmul(t.x, t.y, t.positive, value=0.5),
    "addcdiv": lambda t: torch.addcdiv(t.x, t.y, t.positive, value=0.5),
    "lerp": lambda t: torch.lerp(t.x, t.y, 0.1),
    "eq": lambda t: t.x == t.y,
    "gt scalar": lambda t: t.x > 0,
    "isfinite": lambda t: t.x.isfinite(),
    "logical_not": lambda t: t.mask.logical_not(),
    "bitwise_and": lambda t: t.mask & t.mask,
    "where": lambda t: torch.where(t.mask, t.x, t.y),
    "masked_fill": lambda t: t.x.masked_fill(t.mask, -1),
    "relu": lambda t: t.x.relu(),
    "leaky_relu": lambda t: F.leaky_relu(t.x),
    "gelu": lambda t: F.gelu(t.x, approximate="tanh"),
    "silu": lambda t: F.silu(t.x),
    "sigmoid": lambda t: t.x.sigmoid(),
    "tanh": lambda t: t.x.tanh(),
    "softplus": lambda t: F.softplus(t.x),
    "relu backward": lambda t: aten.threshold_backward(t.y, t.x, 0),
    "gelu backward": lambda t: aten.gelu_backward(t.y, t.x, approximate="tanh"),
    "silu backward": lambda t: aten.silu_backward(t.y, t.x),
    "tanh backward": lambda t: aten.tanh_backward(t.y, t.x),
    "copy_": lambda t: t.target.copy_(t.x),
    "contiguous": lambda t: t.x.t().clone(memory_format=torch.contiguous_format),
    "to half": lambda t: t.x.half(),
    "fill_": lambda t: t.target.fill_(2),
    "zeros_like": lambda t: torch.zeros_like(t.x),
    "arange": lambda t: torch.arange(t.x.numel(), device=t.x.device),
    "cat": lambda t: torch.cat([t.x, t.y], 1),
    "stack": lambda t: torch.stack([t.x, t.y]),
    "pad": lambda t: F.pad(t.x, (3, 5)),
    "repeat": lambda t: t.x.repeat(2, 1),
    "repeat_interleave": lambda t: t.x.repeat_interleave(2, 0),
    "flip": lambda t: t.x.flip(1),
    "roll": lambda t: t.x.roll(7, 1),
    "tril": lambda t: t.x.tril(),
    "index": lambda t: t.x[t.rows],
    "index_select": lambda t: t.x.index_select(1, t.rows),
    "index_put_": lambda t: t.target.index_put_((t.rows,), t.y),
    "index_add": lambda t: t.x.index_add(0, t.rows, t.y),
    "gather": lambda t: t.x.gather(1, t.places),
    "scatter": lambda t: t.x.scatter(1, t.places, t.y),
    "embedding": lambda t: F.embedding(t.rows, t.x),
    "embedding backward": lambda t: aten.embedding_dense_backward(t.y, t.rows, len(t.y), -1, False),
    "masked_select": lambda t: t.x.masked_select(t.mask),
    "nonzero": lambda t: t.mask.nonzero(),
    "sum": lambda t: t.positive.sum(),
    "sum rows": lambda t: t.x.sum(0),
    "mean": lambda t: t.x.mean(-1),
    "var": lambda t: t.x.var(-1),
    "norm": lambda t: torch.linalg.vector_norm(t.x, dim=-1),
    "amax": lambda t: t.x.amax(-1),
    "argmax": lambda t: t.x.argmax(-1),
    "any": lambda t: t.mask.any(-1),
    "cumsum": lambda t: t.x.cumsum(-1),
    "topk": lambda t: t.x.topk(16).values,
    "sort": lambda t: t.x[: 4 * PANEL].sort(stable=True).indices,
    "softmax": lambda t: t.x.softmax(-1),
    "log_softmax": lambda t: t.x.log_softmax(-1),
    "softmax backward": lambda t: aten._softmax_backward_data(t.y, t.positive, -1, t.y.dtype),
    "layer_norm": lambda t: F.layer_norm(t.x, t.vector.shape, t.vector, t.vector),
    "layer_norm backward": lambda t: gradient(lambda x: F.layer_norm(x, t.vector.shape, t.vector), t.x),
    "batch_norm": lambda t: batch_norm(t, t.images),
    "group_norm": lambda t: F.group_norm(t.images, 4, t.channel_weights, t.channel_weights),
    "cross_entropy": lambda t: gradient(lambda x: F.cross_entropy(x, t.rows), t.x),
    "mse_loss": lambda t: F.mse_loss(t.x, t.y),
    "mm": lambda t: t.x[:PANEL] @ t.y,
    "linear": lambda t: F.linear(t.x[:PANEL], t.y, t.vector),
    "bmm": lambda t: t.heads[0] @ t.heads[0].mT,
    "attention": lambda t: F.scaled_dot_product_attention(t.heads, t.heads, t.heads, is_causal=True),
    "conv2d": lambda t: F.conv2d(t.images, t.filters, padding=1),
    "max_pool2d": lambda t: F.max_pool2d(t.images, 3, 2, 1),
    "avg_pool2d": lambda t: F.avg_pool2d(t.images, 2),
    "interpolate": lambda t: F.interpolate(t.images, scale_factor=2.0),
}
