"""Operators that embed, quantize and cache keys."""

import torch

from harness.accuracy import ELEMENTWISE
from harness.dtypes import BF16, E4M3FN, F16, F32, I8, I32, I64
from harness.library import NOT_BUILT
from harness.quantized import FAULTS, Result, client_type, codes, keyed
from references.mla_prolog import rms_normed, rotated, with_tokens

DTYPES = F16, BF16
CHIPS = {"chips": ("910B", "950")}


def latent_call(make, mode, index, widths=(64, 512), code=None):
    """Two sequences of three tokens."""
    blocks = (2, 1, 4) if mode == "Norm" else (5, 2, 1)
    call = {
        "kv": make((2, 1, 3, sum(widths))),
        "gamma": make(widths[1:]),
        "cos": make((2, 1, 3, 64)),
        "sin": make((2, 1, 3, 64)),
        "index": make.of(index, I64),
        "epsilon": 1e-2,
        "cacheMode": mode,
        "isOutputKv": mode != "Norm",
    }
    for cache, scale, width in zip(("kCacheRef", "ckvCacheRef"), ("kRope", "ckv"), widths, strict=True):
        call[cache] = codes(make, (*blocks, width), code) if code else make((*blocks, width))
        call[f"{scale}ScaleOptional"] = make((width,), F32, 10, 60) if code else None
    return call


def latent_calls(make, **more):
    yield latent_call(make, "Norm", [[3, 0, 1], [-1, 2, 0]], **more)
    yield latent_call(make, "PA", [9, 0, -1, 4, 5, 2], **more)
    yield latent_call(make, "PA_BNSD", [1, 2, 3, 4, 5, 6], code=I8, **more)
    yield latent_call(make, "PA_NZ", [9, 0, -1, 4, 5, 2], **more)
    yield latent_call(make, "PA_BLK_BNSD", [8, 2, -1, 4], **more)
    yield latent_call(make, "PA_BLK_NZ", [0, 6, 2, 8], code=I8, **more)


def float8_calls(make):
    """As vllm-ascend calls it on a 950."""
    call = latent_call(make, "PA", [9, 0, -1, 4, 5, 2], widths=(64, 32))
    yield call | {"ckvCacheRef": codes(make, (5, 2, 1, 32), E4M3FN), "ckvScaleOptional": make.of([30], F32)}


def whole_key_calls(make):
    for call in latent_calls(make, widths=(192, 128)):
        yield call | {"kv": make((2, 1, 3, 192)), "gamma": make((192,)), "v": make((2, 1, 3, 128))}


def slots_of(v):
    if v.cacheMode == "Norm":
        return torch.where(v.index < 0, -1, v.index + torch.tensor([[0], [4]]))
    if "BLK" not in v.cacheMode:
        return v.index
    starts = v.index.view(2, 2)[:, [0, 0, 1]]
    return torch.where(starts < 0, -1, starts + torch.tensor([0, 1, 0]))


def cached_latents(v, call):
    if v.v is None:
        value, key = v.kv.split([len(v.gamma), 64], -1)
        value, key = rms_normed(value, v.gamma, v.epsilon), rotated(key, v.cos, v.sin)
    else:
        value, key = v.v, rms_normed(v.kv, v.gamma, v.epsilon)
        key = torch.cat([rotated(key[..., :64], v.cos, v.sin), key[..., 64:]], -1)

    def cached(name, tokens, scale):
        piece = (16 if scale is None else 32) if "NZ" in v.cacheMode else None
        tokens = tokens if scale is None else tokens * scale
        return Result(with_tokens(getattr(v, name), slots_of(v), tokens, piece), call.dtype_of(name))

    caches = cached("kCacheRef", key, v.kRopeScaleOptional), cached("ckvCacheRef", value, v.ckvScaleOptional)
    return (*caches, *(Result(each, call.dtype_of("kv")) for each in (key, value) if v.isOutputKv))


def cache_latents(torch_npu, t, _):
    return torch_npu.npu_kv_rmsnorm_rope_cache(
        *(t.kv, t.gamma, t.cos, t.sin, t.index, t.kCacheRef, t.ckvCacheRef),
        k_rope_scale=t.kRopeScaleOptional,
        c_kv_scale=t.ckvScaleOptional,
        v=t.v,
        epsilon=t.epsilon,
        cache_mode=t.cacheMode,
        is_output_kv=t.isOutputKv,
    )


def bad_latent_calls(make):
    def call(mode, index, **more):
        outputs = {"isOutputKv": True, "kRopeOut": make((2, 1, 3, 64)), "ckvOut": make((2, 1, 3, 512))}
        return latent_call(make, mode, index, **more) | outputs

    paged = call("PA", range(6))
    yield "Index 10 in index", call("PA", range(5, 11)), FAULTS
    yield "Index 4 in index", call("Norm", [[0, 1, 2], [2, 3, 4]]), FAULTS
    yield "Index 10 in index", call("PA_BLK_NZ", [0, 2, 4, 10]), FAULTS
    yield "512 and 64", call("PA", range(6), widths=(64, 32))
    yield "names no layout", paged | {"cacheMode": "PA_BSND"}
    yield "but the keys have", paged | {"ckvCacheRef": make((2, 5, 1, 512))}
    yield "given together", paged | {"ckvScaleOptional": make((512,), F32)}
    yield "kCacheRef", paged | {"kCacheRef": make((5, 2, 1, 64), I8)}
    offset = paged | {"ckvOffsetOptional": make((512,), F32)}
    yield "ckvOffsetOptional", offset
    yield "ckvOffsetOptional", offset, {"chip": "950", "status": NOT_BUILT}


NAME = "aclnnKvRmsNormRopeCache"
keyed(NAME, cached_latents, latent_calls, DTYPES, cache_latents, bad_latent_calls, **CHIPS)
keyed(NAME, cached_latents, float8_calls, (BF16,), cache_latents, chips=("950",))
keyed(f"{NAME}V2", cached_latents, whole_key_calls, DTYPES, cache_latents, **CHIPS)


def qkv_call(make, angles, code=None):
    """Two sequences of three tokens, with four heads of 32 for the query and two each for key and value."""
    cache = (3, 2, 4, 32) if code else (3, 4, 4, 16)
    factors = {"Scale": make((2, 32), F32, 0.02, 0.1), "Offset": make((2, 32), F32)} if code else {}
    return {
        "qkv": make((6, 8 * 32)),
        "index": make.of([11, 0, -1, 5, 6, 2], I64),
        "qkvSize": [2, 3, 8, 32],
        "headNums": [4, 2, 2],
        "epsilon": 1e-2,
        "cacheMode": "PA_NZ",
        **{name: make((32,)) for name in ("qGamma", "kGamma")},
        **{name: make((angles, 32)) for name in ("cos", "sin")},
        **{name: make(cache, code) for name in ("kCacheRef", "vCacheRef")},
        **{
            f"{side}{name}Optional": factor * n
            for side, n in (("k", 1), ("v", 2))
            for name, factor in factors.items()
        },
    }


def cached_qkv(v, call):
    query, key, value = v.qkv.view(v.qkvSize).split(v.headNums, 2)
    cos, sin = (angles.view(2, -1, 1, 32) for angles in (v.cos, v.sin))
    query, key = (
        rotated(rms_normed(x, gamma, v.epsilon), cos, sin, interleaved=False)
        for x, gamma in ((query, v.qGamma), (key, v.kGamma))
    )

    def cached(cache, tokens, scale, offset):
        tokens = tokens if scale is None else tokens / scale + offset
        by_token = with_tokens(cache.transpose(1, 2).flatten(2), v.index, tokens)
        return Result(by_token.unflatten(2, (-1, cache.shape[3])).transpose(1, 2), call.dtype_of("kCacheRef"))

    plain = [Result(x.reshape(6, -1), call.dtype_of("qkv")) for x in (query, key, value)]
    return (
        plain[0],
        cached(v.kCacheRef, key, v.kScaleOptional, v.kOffsetOptional),
        cached(v.vCacheRef, value, v.vScaleOptional, v.vOffsetOptional),
        *(plain if v.kScaleOptional is not None else []),
    )


def cache_qkv(torch_npu, t, _):
    written = torch.empty_like(t.qkv[:, :128].contiguous()), t.kCacheRef, t.vCacheRef
    before = torch_npu.npu_qkv_rms_norm_rope_cache(
        *(t.qkv, t.qGamma, t.kGamma, t.cos, t.sin, t.index, *written, t.qkvSize, t.headNums),
        k_scale=t.kScaleOptional,
        v_scale=t.vScaleOptional,
        k_offset=t.kOffsetOptional,
        v_offset=t.vOffsetOptional,
        epsilon=t.epsilon,
        is_output_qkv=t.kScaleOptional is not None,
    )
    return (*written, *before)


def bad_qkv_calls(make):
    call = qkv_call(make, 6) | {"qOut": make((6, 128))}
    yield "Index 11 in index", call | {"vCacheRef": make((2, 4, 4, 16))}, FAULTS
    yield "add up to 8", call | {"headNums": [4, 2, 1]}
    yield "must have shape [6, 32]", call | dict.fromkeys(["cos", "sin"], make((3, 32)))
    yield "cacheMode", call | {"cacheMode": "Norm"}, {"status": NOT_BUILT}


keyed(
    "aclnnQkvRmsNormRopeCache",
    cached_qkv,
    lambda make: [qkv_call(make, 6, I8), qkv_call(make, 2)],
    DTYPES,
    cache_qkv,
    bad_qkv_calls,
    **CHIPS,
)


def contiguous_call(make, tokens, factors, **more):
    return {
        "x": make((*tokens, 7 * 16)),
        "indices": make.of([2, 0], I32),
        "sizeSplits": [48, 32, 32],
        "quantMode": "static",
        "layout": "BSND",
        "cacheMode": "contiguous",
        **{name: make((*tokens, 1, 16)) for name in ("cos", "sin")},
        **{name: make((3, 5, 2, 16), I8) for name in ("kCacheRef", "vCacheRef")},
        **{name: make(factors, F32, 10, 60) for name in ("scaleK", "scaleV")},
    } | more


def contiguous_calls(make):
    offsets = {name: make((32,), F32) for name in ("offsetKOptional", "offsetVOptional")}
    yield contiguous_call(make, (2, 3), (32,), kvOutput=True, **offsets)
    yield contiguous_call(make, (2,), (16,))


def cached_contiguously(v, call):
    query, key, value = v.x.unflatten(-1, (7, 16)).split([3, 2, 2], -2)
    query, key = (rotated(x, v.cos, v.sin, interleaved=False) for x in (query, key))

    def cached(cache, tokens, scale, offset):
        cache = cache.double()
        tokens = tokens * scale.view(-1, 16) + (0 if offset is None else offset.view(-1, 16))
        for row, start, new in zip(cache, v.indices, tokens.view(2, -1, 2, 16), strict=False):
            row[start : start + len(new)] = new
        return Result(cache, I8)

    return (
        cached(v.kCacheRef, key, v.scaleK, v.offsetKOptional),
        cached(v.vCacheRef, value, v.scaleV, v.offsetVOptional),
        *(Result(x, call.dtype_of("x")) for x in (query, key, value)[: 3 if v.kvOutput else 1]),
    )


def cache_contiguously(torch_npu, t, _):
    *plain, keys, values = torch_npu.npu_rope_quant_kvcache(
        *(t.x, t.cos, t.sin, t.kCacheRef, t.vCacheRef, t.indices, t.scaleK, t.scaleV, t.sizeSplits),
        offset_k=t.offsetKOptional,
        offset_v=t.offsetVOptional,
        kv_output=bool(t.kvOutput),
    )
    return keys, values, *plain


def bad_contiguous_calls(make):
    call = contiguous_call(make, (2, 3), (32,), qOut=make((2, 3, 3, 16)))
    yield "room for 3 tokens", call | {"indices": make.of([0, 3], I32)}, FAULTS
    yield "sizeSplits", call | {"sizeSplits": [80, 16, 16]}
    yield "DT_INT32", call | {"x": make((2, 3, 112), I32)}, {"status": NOT_BUILT}
    yield "quantMode", call | {"quantMode": "dynamic"}, {"status": NOT_BUILT}


keyed(
    "aclnnDequantRopeQuantKvcache",
    cached_contiguously,
    contiguous_calls,
    DTYPES,
    cache_contiguously,
    bad_contiguous_calls,
    ELEMENTWISE,
    **CHIPS,
)


def scattering(make, indices, code=I8, **more):
    return {
        "selfRef": codes(make, (3, 2, 5, 32), code),
        "indices": make.of(indices, I32),
        "updates": make((2, 2, 2, 32)),
        "quantScales": make((1, 1, 1, 32), F32, 0.01, 0.1),
        "axis": -2,
        "quantAxis": -1,
        "reduction": 1,
        "roundMode": "rint",
    } | more


def scatterings(make):
    yield scattering(make, [3, 0])
    yield scattering(make, [[2, 1], [0, 3]], quantZeroPointsOptional=make((32,), I32))


def scattered(v, call):
    values = v.updates / v.quantScales + (
        0 if v.quantZeroPointsOptional is None else v.quantZeroPointsOptional
    )
    cache = v.selfRef.double()
    places = v.indices.tolist() if v.indices.dim() == 2 else enumerate(v.indices.tolist())
    for (batch, start), new in zip(places, values, strict=True):
        cache[batch, :, start : start + 2] = new
    return Result(cache, call.dtype_of("selfRef"))


def scatter(torch_npu, t, call):
    code = call.dtype_of("selfRef")
    return torch_npu.npu_quant_scatter(
        *(t.selfRef, t.indices, t.updates, t.quantScales, t.quantZeroPointsOptional),
        dst_type=None if code == I8 else client_type(code),
    )


def bad_scatterings(make):
    call = scattering(make, [3, 0])
    yield "starts at 4", call | {"indices": make.of([0, 4], I32)}, FAULTS
    yield "quantAxis", call | {"quantAxis": 1}
    yield "axis", call | {"axis": -1}
    yield "quantScales", call | {"quantScales": make((2,), F32)}
    narrow = {"selfRef": make((3, 5, 8), I8), "updates": make((2, 2, 8)), "quantScales": make((8,), F32)}
    yield "32 bytes", call | narrow
    yield "reduction", call | {"reduction": 0}, {"status": NOT_BUILT}


keyed("aclnnInplaceQuantScatter", scattered, scatterings, DTYPES, scatter, bad_scatterings, ELEMENTWISE)
keyed(
    "aclnnInplaceQuantScatterV2",
    scattered,
    lambda make: [*scatterings(make), scattering(make, [1, 2], E4M3FN)],
    DTYPES,
    scatter,
    accuracy=ELEMENTWISE,
    chips=("950",),
)
