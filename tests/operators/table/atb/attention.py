"""ATB's attention operations."""

import math

import torch

from harness.dtypes import BF16, F16, F32, I8, I32
from harness.formats import FRACTAL_NZ
from harness.library import NOT_BUILT
from harness.quantized import FAULTS, Result, keyed
from harness.tensors import host, labelled, unspecified
from operators.atb.support import attention, block_table, paged, triangle

HALF_FLOATS = (F16, BF16)
COMMON = {"chips": ("910B",), "no_client": "tests/operators/atb calls it through torch_npu"}
UNBUILT = {"status": NOT_BUILT}
SCALE = 0.25
NO_DTYPE = -1


def lengths(values):
    return host(values, I32)


def listed(counts):
    return counts.long().tolist()


def causal(query_counts, key_counts):
    return list(map(triangle, query_counts, key_counts))


def compressed_mask(make, side):
    return triangle(side, side, 1).to(make.dtype)


def paged_formula(t, call):
    counts = listed(t.contextLens)
    query_counts = [1] * len(counts) if t.qSeqLens is None else listed(t.qSeqLens)
    if call.in_pieces:
        t.keyCache, t.valueCache = (
            x.transpose(1, 2).reshape(6, 16, 2, 32) for x in (t.keyCache, t.valueCache)
        )
    key_cache = t.keyCache
    value_cache = key_cache[..., : call.mlaVHeadSize] if t.valueCache is None else t.valueCache
    if t.kDescale is not None:
        key_cache = key_cache * t.kDescale.view(key_cache.shape[2:])
        value_cache = value_cache * t.vDescale.view(value_cache.shape[2:])
    keys, values = (paged(cache, t.blockTables, counts) for cache in (key_cache, value_cache))
    biases = None if t.mask is None else causal(query_counts, counts)
    return Result(attention(t.query.split(query_counts), keys, values, SCALE, biases)[0], call.query.dtype)


def decoding(make, held=None):
    return {
        "query": make((3, 4, 32)),
        "keyCache": make((6, 16, 2, 32), held or make.dtype),
        "valueCache": make((6, 16, 2, 32), held or make.dtype),
        "blockTables": block_table(make, 3, 2),
        "contextLens": lengths([20, 1, 32]),
        "headNum": 4,
        "kvHeadNum": 2,
        "qkScale": SCALE,
        "outDataType": NO_DTYPE,
    }


def paged_calls(make):
    yield decoding(make)
    yield decoding(make) | {"contextLens": torch.tensor([7, 32, 16], dtype=I32)}
    yield decoding(make) | {"valueCache": None, "mlaVHeadSize": 16}
    descales = {name: make.positive((64,), F32) / 128 for name in ("kDescale", "vDescale")}
    yield decoding(make, I8) | descales | {"quantType": 1}
    several = {"query": make((7, 4, 32)), "qSeqLens": lengths([4, 1, 2]), "calcType": 1}
    yield decoding(make) | several | {"mask": compressed_mask(make, 32), "maskType": 5}


def bad_paged(make):
    good = decoding(make) | {"attnOut": unspecified((3, 4, 32), make.dtype)}
    yield "scaleType = 1", good | {"scaleType": 1}, UNBUILT
    yield "must hold tokens of 8 heads", good | {"headNum": 8}
    yield "must be on the device", good | {"blockTables": lengths([[0, 1]] * 3)}
    yield "these parameters call for 5", good | {"mask": make((3, 32))}
    yield "the cache has blocks 0 to 5", good | {"blockTables": torch.full((3, 2), 6, dtype=I32)}, FAULTS


keyed("PagedAttentionOperation", paged_formula, paged_calls, HALF_FLOATS, bad=bad_paged, **COMMON)


def calls_in_pieces(make):
    """The older chips take only caches of [blocks, pieces, block size, 16], labelled FRACTAL_NZ."""
    caches = {name: labelled(make((6, 4, 16, 16)), FRACTAL_NZ) for name in ("keyCache", "valueCache")}
    yield decoding(make) | caches | {"in_pieces": True}


keyed("PagedAttentionOperation", paged_formula, calls_in_pieces, (F16,), **COMMON | {"chips": ("310P",)})


def self_formula(t, call):
    query_counts = listed(t.seqLen)
    if t.blockTables is None:
        counts, keys, values = query_counts, t.key.split(query_counts), t.value.split(query_counts)
    else:
        counts = listed(t.kvSeqLen)
        keys, values = (paged(cache, t.blockTables, counts) for cache in (t.key, t.value))
    biases = causal(query_counts, counts) if call.maskType else None
    return Result(attention(t.query.split(query_counts), keys, values, SCALE, biases)[0], call.query.dtype)


def prefill(make):
    tensors = {"query": make((9, 4, 16)), "key": make((9, 2, 16)), "value": make((9, 2, 16))}
    heads = {"headNum": 4, "kvHeadNum": 2, "qScale": 1.0, "qkScale": SCALE}
    return tensors | heads | {"seqLen": lengths([6, 3]), "calcType": 3}


def after_a_prefix(make):
    caches = {name: make((4, 128, 2, 16)) for name in ("key", "value")}
    pages = {"blockTables": block_table(make, 2, 2), "kvSeqLen": lengths([134, 3]), "calcType": 4}
    return prefill(make) | caches | pages | {"mask": compressed_mask(make, 128), "maskType": 3}


def self_calls(make):
    yield prefill(make)
    yield prefill(make) | {"mask": compressed_mask(make, 128), "maskType": 3}
    yield after_a_prefix(make)


def bad_self(make):
    good = prefill(make) | {"output": unspecified((9, 4, 16), make.dtype)}
    yield "windowSize = 4", good | {"windowSize": 4}, UNBUILT
    yield "must be on the host", good | {"seqLen": torch.tensor([6, 3], dtype=I32)}


keyed("SelfAttentionOperation", self_formula, self_calls, HALF_FLOATS, bad=bad_self, **COMMON)


def prefix_calls(make):
    yield after_a_prefix(make)
    yield after_a_prefix(make) | {"mask": None, "maskType": 9}


def bad_prefix(make):
    good = after_a_prefix(make) | {"attnOut": unspecified((9, 4, 16), make.dtype)}
    yield "multiple of 128", good | {"kvSeqLen": lengths([100, 3])}
    yield "maskType = 4", good | {"maskType": 4}, UNBUILT


keyed("AtbSelfAttentionPrefixEncoder", self_formula, prefix_calls, HALF_FLOATS, bad=bad_prefix, **COMMON)


def latent_formula(t, call):
    counts = listed(t.contextLens)
    keys = paged(torch.cat([t.ctKV, t.kRope], -1), t.blockTables, counts)
    queries = torch.cat([t.qNope, t.qRope], -1).split(1)
    out, log_sums = attention(queries, keys, [key[..., :512] for key in keys], call.qkScale)
    return Result(out, call.qNope.dtype), Result(log_sums[..., None], F32) if call.calcType == 2 else None


def latent(make):
    tensors = {"qNope": make((2, 2, 512)), "qRope": make((2, 2, 64))}
    caches = {"ctKV": make((2, 16, 1, 512)), "kRope": make((2, 16, 1, 64))}
    pages = {"blockTables": block_table(make, 2, 1), "contextLens": lengths([16, 3])}
    return tensors | caches | pages | {"headNum": 2, "kvHeadNum": 1, "qkScale": 1 / 64, "cacheMode": 1}


def latent_calls(make):
    yield latent(make)
    yield latent(make) | {"calcType": 2}


def bad_latent(make):
    good = latent(make) | {"attenOut": unspecified((2, 2, 512), make.dtype)}
    yield "must have 512, 512 and 64", good | {"qRope": make((2, 2, 32)), "kRope": make((2, 16, 1, 32))}
    yield "maskType = 1", good | {"maskType": 1}, UNBUILT


keyed("AtbMLA", latent_formula, latent_calls, HALF_FLOATS, bad=bad_latent, **COMMON)


def ring_formula(t, call):
    counts = listed(t.seqLen)
    queries, keys = torch.cat([t.qNope, t.qRope], -1), torch.cat([t.kNope, t.kRope], -1)
    biases = causal(counts, counts) if call.maskType else None
    out, log_sums = attention(
        queries.split(counts), keys.split(counts), t.value.split(counts), call.qkScale, biases
    )
    if t.prevOut is not None:
        total = torch.logaddexp(log_sums, t.prevLse.T)
        out = out * (log_sums - total).exp()[..., None] + t.prevOut * (t.prevLse.T - total).exp()[..., None]
        log_sums = total
    return Result(out, call.qNope.dtype), Result(log_sums.T, F32)


def ring(make):
    wide = {name: make((5, 2, 128)) for name in ("qNope", "kNope", "value")}
    ropes = {name: make((5, 2, 64)) for name in ("qRope", "kRope")}
    return wide | ropes | {"seqLen": lengths([2, 3]), "headNum": 2, "qkScale": 1 / 32, "calcType": 1}


def ring_calls(make):
    yield ring(make)
    yield ring(make) | {"mask": compressed_mask(make, 16), "maskType": 1}
    earlier = make((2, 5), F32).clone()
    earlier[0, 0] = -math.inf
    yield ring(make) | {"prevOut": make((5, 2, 128)), "prevLse": earlier, "calcType": 0}


def bad_ring(make):
    outputs = {"output": unspecified((5, 2, 128), make.dtype), "softmaxLse": unspecified((2, 5), F32)}
    yield "inputLayout = 1", ring(make) | outputs | {"inputLayout": 1}, UNBUILT


keyed("AtbRingMLA", ring_formula, ring_calls, HALF_FLOATS, bad=bad_ring, **COMMON)
