"""The formulas of multi-head latent attention's prologue, and calls of it at any size."""

import math
from dataclasses import dataclass

import torch

from harness.dtypes import E4M3FN, E8M0, F32, I8, I64
from harness.quantized import Result, by_mx_blocks, by_rows, codes, nearest, small_floats, stretched

PLAIN, UP_ONLY, INT8, MXFP8, FP8 = range(5)
BY_TENSOR, BY_CHANNEL, BY_TILE = range(1, 4)


def rms_normed(x, gamma, epsilon):
    return x / (x.square().mean(-1, keepdim=True) + epsilon).sqrt() * gamma


def rotated(x, cos, sin, interleaved=True):
    first, second = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    return torch.cat([first, second], -1) * cos + torch.cat([-second, first], -1) * sin


def with_tokens(cache, slots, tokens, piece=None):
    """A cache of one head after writing. With a `piece`, its blocks are in NZ."""
    blocks, width = len(cache), cache.shape[-1]
    cache = cache.double().clone(memory_format=torch.contiguous_format)
    view = cache.view(blocks, width // (piece or width), -1, piece or width).transpose(1, 2)
    for slot, token in zip(slots.flatten().tolist(), tokens.reshape(-1, *view.shape[2:]), strict=True):
        if slot >= 0:
            view[divmod(slot, view.shape[1])] = token
    return cache


@dataclass
class Sizes:
    hidden: int
    query_rank: int
    heads: int
    head: int
    rank: int
    rope: int
    block: int


# That a chip takes. The second version needs a hidden size of 7168.
SMALLEST = Sizes(hidden=1024, query_rank=1536, heads=1, head=128, rank=512, rope=64, block=16)


def prologue_call(make, sizes, weights=PLAIN, cache=0, tokens=(2, 3), **more):
    """A call with a cache of five blocks, whose first token is padding."""
    count, code = math.prod(tokens), I8 if weights <= INT8 else E4M3FN
    call = {
        "weightUk": make((sizes.heads, sizes.head, sizes.rank)) / 8,
        "rmsnormGammaCq": make((sizes.query_rank,)),
        "rmsnormGammaCkv": make((sizes.rank,)),
        "ropeSin": make((*tokens, sizes.rope)),
        "ropeCos": make((*tokens, sizes.rope)),
        "rmsnormEpsilonCq": 0.5,
        "rmsnormEpsilonCkv": 0.25,
        "cacheMode": "PA_BSND",
        "weightQuantMode": weights,
        "kvCacheQuantMode": cache,
        "queryQuantMode": int(cache == BY_TENSOR),
        "qcQrScale": 1.0,
        "kcScale": 1.0,
    }

    def add(name, scale, shape, is_quantized, lines, depth):
        call[name] = codes(make, shape, code) if is_quantized else make(shape)
        unit = (1 / 64 if code == I8 else 1) / (1 if scale == "X" else math.sqrt(depth))
        if weights == MXFP8:
            call[f"dequantScale{scale}Optional"] = small_floats(make, (lines, depth // 32), E8M0)
        elif is_quantized:
            factors = make((lines, 1) if scale == "X" else (1, lines), F32, 0.5, 1)
            call[f"dequantScale{scale}Optional"] = factors * unit
        elif scale != "X":
            call[name] = call[name] / 2 ** (depth.bit_length() // 2)

    add("tokenX", "X", (*tokens, sizes.hidden), weights >= INT8, count, sizes.hidden)
    for name, depth, lines, first_mode in (
        ("Dq", sizes.hidden, sizes.query_rank, INT8),
        ("UqQr", sizes.query_rank, sizes.heads * (sizes.head + sizes.rope), UP_ONLY),
        ("DkvKr", sizes.hidden, sizes.rank + sizes.rope, INT8),
    ):
        add(f"weight{name}", f"W{name}", (depth, lines), weights >= first_mode, lines, depth)
    if weights in (UP_ONLY, FP8):
        call["smoothScalesCqOptional"] = make((1, sizes.query_rank), F32, 0.5, 2)

    slots = torch.cat([torch.tensor([-1]), make.permutation(5 * sizes.block)])[:count].view(tokens)
    call |= dict.fromkeys(["cacheIndex", "cacheIndexOptional"], slots.to(I64))
    for name, width, is_quantized in ("kv", sizes.rank, cache), ("kr", sizes.rope, cache == BY_CHANNEL):
        shape = 5, sizes.block, 1, width
        call[f"{name}CacheRef"] = codes(make, shape, code) if is_quantized else make(shape)
        if is_quantized and cache != BY_TILE:
            shape = (1, width) if cache == BY_CHANNEL else (1,)
            call[f"quantScaleC{name}Optional"] = make(shape, F32, 10, 40)
    return call | more


def dequantized(values, scale, is_mx):
    """Of rows that run along the depth."""
    if scale is None:
        return values.double()
    return values * (stretched(scale, 1, 32, values.shape[1]) if is_mx else scale.reshape(-1, 1))


def latent_keys(v):
    """Each token's latent and embedded key."""
    latent, rope = projected(v, "DkvKr").split([len(v.rmsnormGammaCkv), v.ropeCos.shape[-1]], 1)
    latent = rms_normed(latent, v.rmsnormGammaCkv, v.rmsnormEpsilonCkv) * v.kcScale
    return latent, rotated(rope, v.ropeCos.flatten(0, -2), v.ropeSin.flatten(0, -2))


def projected(v, name, rows=None):
    is_mx = v.weightQuantMode == MXFP8
    rows = dequantized(v.tokenX.flatten(0, -2), v.dequantScaleXOptional, is_mx) if rows is None else rows
    weight, scale = getattr(v, f"weight{name}"), getattr(v, f"dequantScaleW{name}Optional")
    return rows @ dequantized(weight.t(), scale, is_mx).t()


def compressed_query(v, call):
    """Its values, and the results that encode them."""
    normed = rms_normed(projected(v, "Dq"), v.rmsnormGammaCq, v.rmsnormEpsilonCq) * v.qcQrScale
    dtype = call.dtype_of("weightUqQr")
    if v.weightQuantMode == PLAIN:
        return normed, Result(normed, dtype), None
    if v.weightQuantMode == MXFP8:
        rows, scale = by_mx_blocks(normed.to(call.dtype_of("weightUk")).double(), dtype)
    else:
        rows, scale = by_rows(
            normed * (1 if v.smoothScalesCqOptional is None else v.smoothScalesCqOptional), dtype
        )
    scale = Result(scale.values.view(len(normed), -1), scale.dtype)
    return dequantized(nearest(rows.values, dtype), scale.values, v.weightQuantMode == MXFP8), rows, scale


def after_prologue(v, call):
    """`slots` and `pieces` are notes that give the tokens' slots and the caches' pieces in NZ."""
    dtype, tokens = call.dtype_of("weightUk"), v.tokenX.shape[:-1]
    factors = v.quantScaleCkvOptional, v.quantScaleCkrOptional
    if v.kvCacheQuantMode == BY_TENSOR:
        factors = factors[0].flatten()[0], None
    caches = []
    for name, rows, factor, piece in zip(
        ("kvCacheRef", "krCacheRef"), latent_keys(v), factors, v.pieces or (None, None), strict=True
    ):
        slots = v.cacheIndex if v.slots is None else v.slots
        written = with_tokens(getattr(v, name), slots, rows if factor is None else rows * factor, piece)
        caches.append(Result(written, call.dtype_of(name)))

    values, compressed, compressed_scale = compressed_query(v, call)
    both = projected(v, "UqQr", values).view(*tokens, len(v.weightUk), -1)
    query, rope = both.split([v.weightUk.shape[1], v.ropeCos.shape[-1]], -1)
    query = Result(torch.einsum("...nd,ndr->...nr", query, v.weightUk), dtype)
    rope, scale = rotated(rope, v.ropeCos[..., None, :], v.ropeSin[..., None, :]), None
    if v.kvCacheQuantMode == BY_TENSOR:
        query, scale = by_rows(query.values, call.dtype_of("tokenX"))
        rope = rope * factors[0] / scale.values[..., None]
        scale = Result(scale.values.reshape(-1, len(v.weightUk), 1), F32)
    compressed = Result(compressed.values.view(*tokens, -1), compressed.dtype)
    return *caches, query, Result(rope, dtype), scale, compressed, compressed_scale
