"""What the calls of ATB share: the client, paged caches and the formula of attention."""

import math

import torch

from harness.dtypes import F64, I32

FRACTAL_NZ = 29
PIECE_BYTES = 32


def client():
    import torch_npu

    return torch_npu


def lengths(values):
    return torch.tensor(values, dtype=I32)


def in_pieces(matrices):
    """[batch, rows, columns] on the device, cut into [batch, pieces, rows, 32 bytes] as vllm-ascend does."""
    torch.npu.config.allow_internal_format = True
    pieces = matrices.flatten(2).unflatten(2, (-1, PIECE_BYTES // matrices.itemsize)).transpose(1, 2)
    result = client().npu_format_cast(pieces.contiguous().npu(), FRACTAL_NZ)
    assert client().get_npu_format(result) == FRACTAL_NZ
    return result


def from_pieces(pieces):
    return pieces.cpu().transpose(1, 2).flatten(2)


def block_table(make, sequences, blocks_each):
    return make.permutation(sequences * blocks_each, I32).view(sequences, blocks_each)


def paged(cache, table, counts):
    """Each sequence's tokens."""
    return [cache[row.long()].flatten(0, 1)[:count] for row, count in zip(table, counts)]


def triangle(queries, keys, hidden=-math.inf):
    """A causal bias, under which the last query sees the last key."""
    return torch.full((queries, keys), hidden, dtype=F64).triu(1 + keys - queries)


def attention(queries, keys, values, scale, biases=None):
    """From lists with each sequence's [tokens, heads, D]. Gives the result, and log-sums [tokens, heads]."""
    results, log_sums = [], []
    for query, key, value, bias in zip(queries, keys, values, biases or [0] * len(queries), strict=True):
        group = query.shape[1] // key.shape[1]
        each_key, each_value = (x.double().repeat_interleave(group, 1) for x in (key, value))
        scores = torch.einsum("qhd,khd->hqk", query.double(), each_key) * scale + bias
        results.append(torch.einsum("hqk,khd->qhd", scores.softmax(-1), each_value))
        log_sums.append(scores.logsumexp(-1).T)
    return torch.cat(results), torch.cat(log_sums)


def rotated(x, cos, sin, halves=True):
    """cos and sin have a value for each pair."""
    a, b = x.double().chunk(2, -1) if halves else (x[..., ::2].double(), x[..., 1::2].double())
    pairs = [a * cos - b * sin, b * cos + a * sin]
    return torch.cat(pairs, -1) if halves else torch.stack(pairs, -1).flatten(-2)


def unwritten(shape, dtype):
    return torch.full(shape, math.nan if dtype.is_floating_point else 99, dtype=dtype).npu()


def on_npu(*tensors):
    return [x.npu() for x in tensors]
