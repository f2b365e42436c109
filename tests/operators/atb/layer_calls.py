"""The other operations through torch_npu, against fp64. Each function takes the `make` of a 16-bit dtype."""

import torch

from harness.accuracy import ELEMENTWISE, EXACT, SUMS, assert_close
from harness.dtypes import F16, F32, I8, I32
from harness.quantized import Result, nearest, packed_scale, scale_values
from harness.samples import Maker
from operators.atb.support import (
    block_table,
    client,
    from_pieces,
    in_pieces,
    lengths,
    on_npu,
    rotated,
    unwritten,
)

SLOTS = [40, -1, 0, 17, 47]
EPSILON = 1e-5


def cached(cache, tokens):
    rows = cache.flatten(0, 1).flatten(1).to(tokens.dtype, copy=True)
    for slot, token in zip(SLOTS, tokens):
        if slot >= 0:
            rows[slot] = token.flatten()
    return rows.unflatten(0, cache.shape[:2])


def placed(cache, pieces):
    return in_pieces(cache) if pieces else cache.npu()


def fetched(cache, pieces):
    return from_pieces(cache) if pieces else cache.cpu().flatten(2)


def caching(make, pieces=False):
    """Heads of 16 make a plain cache look like one in pieces."""
    for dtype, size in [(I8, 32), (make.dtype, 16)]:
        tokens = [make((5, 16, size), dtype), make((5, 16, 32))]
        caches = [make((3, 16, *x.shape[1:]), x.dtype) for x in tokens]
        results = [placed(cache, pieces) for cache in caches]
        client()._npu_reshape_and_cache(*on_npu(*tokens), *results, lengths(SLOTS).npu())
        for result, cache, given in zip(results, caches, tokens):
            assert_close(fetched(result, pieces), cached(cache, given), EXACT)


def caching_keys_alone(make):
    key, cache = make((5, 16 * 16)), make((3, 16, 16, 16))
    result = cache.npu()
    client()._npu_reshape_and_cache_siso(key.npu(), result, lengths(SLOTS).npu())
    assert_close(result.cpu().flatten(2), cached(cache, key), EXACT)


def loading_from_a_cache(make):
    counts, starts, table = [20, 0, 7], [16, 0, 32], block_table(make, 3, 3)
    caches = [make((9, 16, 2, size)) for size in (32, 16)]
    load = client().atb.npu_paged_cache_load

    def verify(results, starts):
        for result, cache in zip(results, caches, strict=True):
            rows = [
                cache[row.long()].flatten(0, 1)[start:][:n] for row, start, n in zip(table, starts, counts)
            ]
            assert_close(result.cpu().flatten(1), torch.cat(rows).flatten(1), EXACT)

    verify(load(*on_npu(*caches, table, lengths(counts)), seq_starts=lengths(starts).npu()), starts)
    verify(load(*on_npu(*caches, table, lengths([0, 20, 20, 27])), cumsum=True), [0] * 3)
    key, value = (unwritten((27, width), make.dtype) for width in (64, 32))
    verify(load(*map(in_pieces, caches), *on_npu(table, lengths(counts)), key=key, value=value), [0] * 3)


def rotating(make):
    # torch_npu keeps the first table of cosines and sines that it is given.
    table = Maker(F16)((10, 32))
    positions = make.index((6,), 10)
    cos, sin = table[positions, None].double().chunk(2, -1)
    for halves in (True, False):
        tensors = [make((6, heads, 32)) for heads in (4, 2)]
        results = [x.flatten(1).npu() for x in tensors]
        client()._npu_rotary_embedding(positions.npu(), *results, 32, table.npu(), halves)
        for result, x in zip(results, tensors):
            assert_close(result.cpu(), rotated(x, cos, sin, halves).flatten(1), ELEMENTWISE, [x])


def accumulating_a_product(make):
    x, weight, total = make((19, 5)), make((19, 33)), make((5, 33), F32)
    result = total.npu()
    client()._npu_matmul_add_fp32(*on_npu(x, weight), result)
    assert_close(result.cpu(), total + x.double().T @ weight.double(), SUMS, [x, weight])


def normalized(x, gamma, beta=0):
    x = x.double()
    return x * (x.square().mean(-1, keepdim=True) + EPSILON).rsqrt() * gamma + beta


def quantizing(make):
    x, gamma, beta, out = make((3, 2, 48)), make((1, 48)), make((1, 48)), unwritten((3, 2, 48), I8)
    scale, offset = make.positive((48,)) / 32, make((48,), I8)
    client()._npu_quantize_per_tensor(*on_npu(x, scale, offset), out)
    Result(x.double() / scale + offset, I8).verify(out.cpu(), ELEMENTWISE, [x])
    client()._npu_quantize_per_tensor(*on_npu(x, scale[:1], offset[:0]), out)
    Result(x.double() / scale[0], I8).verify(out.cpu(), ELEMENTWISE, [x])
    client()._npu_quant_rms_norm(*on_npu(x, gamma, beta, scale[:1], offset[:1]), out, EPSILON)
    Result(normalized(x, gamma, beta) / scale[0] + offset[0], I8).verify(out.cpu(), SUMS, [x])


def in_best_groups(scores, groups, kept, summed):
    grouped = scores.double().unflatten(1, (groups, -1))
    ratings = grouped.topk(summed).values.sum(-1)
    return (grouped * (ratings >= ratings.topk(kept).values[:, -1:])[..., None]).flatten(1)


def choosing_groups(make):
    scores = make((5, 24))
    for summed in (1, 3):
        result = scores.npu()
        client()._npu_group_topk(result, k=2, group_num=4, n=summed)
        assert_close(result.cpu(), in_best_groups(scores, 4, 2, summed), EXACT)


def gating(make):
    x, bias = make((5, 64)), make.positive((64,)) / 8
    scores = x.double().sigmoid()
    experts = in_best_groups(scores + bias, 8, 3, 2).topk(4).indices
    own = scores.gather(1, experts)

    def gate(**options):
        choice = {"group_num": 8, "group_topk": 3, "n": 2, "k": 4}
        return [y.cpu() for y in client().atb.npu_fused_add_topk_div(*on_npu(x, bias), **choice, **options)]

    for options, want in [({"scale": 2.5}, own / own.sum(1, keepdim=True) * 2.5), ({"is_norm": False}, own)]:
        weights, chosen = gate(**options)
        assert_close(weights, want, SUMS, [x])
        assert_close(chosen, experts, EXACT)
    counts, copies = make((64,), I32, 1, 3), torch.arange(64 * 3, dtype=I32).view(64, 3)
    _, chosen = gate(mapping_num=counts.npu(), mapping_table=copies.npu(), enable_expert_mapping=True)
    assert torch.equal(chosen // 3, experts)
    assert (chosen % 3 < counts[experts]).all()


class Projection:
    """RMS norm, int8 codes by a fixed scale or each token's own, and a product."""

    def __init__(self, make, depth, width, fixed):
        self.norm, self.weight = [make((depth,)), make((depth,))], make((width, depth), I8)
        descale = make.positive((width,), F32) / (8192 if fixed else 512)
        self.descale = packed_scale(descale) if make.dtype == F16 else descale
        self.factors = [make.positive((1,)) / 16, make((1,), I8), make((width,), I32)] if fixed else []

    def arguments(self, pieces):
        weight = in_pieces(self.weight[None]) if pieces else self.weight.npu()
        return [*on_npu(*self.norm), weight, self.descale.npu()]

    def options(self, number):
        return {
            f"{name}{number}": x.npu()
            for name, x in zip(["quant_scale", "quant_offset", "bias"], self.factors)
        }

    def __call__(self, x):
        y = normalized(x, *self.norm)
        if self.factors:
            scale, offset, bias = self.factors
            return (nearest(y / scale + offset, I8) @ self.weight.double().T + bias) * scale_values(
                self.descale
            )
        scale = y.abs().amax(-1, keepdim=True) / 127
        return nearest(y / scale, I8) @ self.weight.double().T * scale_values(self.descale) * scale


def preparing_latent_attention(make):
    """The weights are ordered as vllm-ascend orders them."""
    for fixed, pieces in [(True, True), (False, False)]:
        down, up = Projection(make, 64, 512 + 64 + 32, fixed), Projection(make, 32, 2 * (128 + 64), fixed)
        x, gamma, absorbed = make((5, 64)), make((512,)), make((2, 128, 512))
        cos, sin = make((5, 32)), make((5, 32))
        caches = [make((3, 16, 1, size)) for size in (512, 64)]
        results = client().atb.npu_mla_preprocess(
            *(x.npu(), *down.arguments(pieces), *up.arguments(pieces)),
            *on_npu(gamma, cos.repeat(1, 2), sin.repeat(1, 2)),
            *(placed(tensor, pieces) for tensor in (absorbed, *caches)),
            lengths(SLOTS).npu(),
            **down.options(0) | up.options(1),
            cache_mode="nzcache" if pieces else "krope_ctkv",
            quant_mode="per_tensor_quant_asymm" if fixed else "per_token_quant_symm",
        )
        key, key_rope, latent = down(x).split([512, 64, 32], 1)
        query, rope = up(latent).view(5, 2, -1).split(128, -1)
        wanted = [
            torch.einsum("thd,hde->the", query, absorbed.double()),
            cached(caches[0], normalized(key, gamma)),
            rotated(rope, cos[:, None], sin[:, None]),
            cached(caches[1], rotated(key_rope, cos, sin)),
        ]
        got = [results[0].cpu(), fetched(results[1], pieces), results[2].cpu(), fetched(results[3], pieces)]
        for result, want in zip(got, wanted):
            assert_close(result, want, SUMS, [x])
