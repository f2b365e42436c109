"""vllm-ascend's operators for an offloaded cache, against the steps of their descriptions."""

import itertools

import torch

from harness.dtypes import BF16, F16, F32, I8, I32
from harness.quantized import FAULTS, Result, keyed
from references.sparse_attention import index_scores

NO_SLOT, NOT_OFFLOADED, FIRST, LATER = -(2**31), -3, -2, -1
PAGE, PAGES, TOP = 16, 5, 8
VLLM = {"no_client": "vllm-ascend's extension calls it", "chips": ("910B", "910_93"), "expand": False}


def table(make, requests):
    return make((requests, PAGES), F32).argsort(1).to(I32)


def slots_of(row):
    return (row[:, None] * PAGE + torch.arange(PAGE)).flatten()


def queries_of(v):
    return [range(*bounds) for bounds in itertools.pairwise([0, *v.actualSeqLengthsQuery.tolist()])]


def whole(make, shape, dtype=None):
    """Small whole numbers give exact scores, so that ties fall alike."""
    return make(shape, I8, -3, 3).to(dtype or make.dtype)


def indexer_calls(make):
    # For each request: its state, queries, keys, offloaded keys, capacity and row of the pool.
    for requests in [
        [(NOT_OFFLOADED, 3, 9, 0, 0, 2), (FIRST, 2, 70, 64, 32, 0), (LATER, 3, 80, 64, 32, 3)],
        [(LATER, 2, 50, 48, 16, 1), (FIRST, 4, 20, 16, 16, 4)],
        [
            (0, 1, 70, 64, 32, 0),
            (LATER, 3, 80, 64, 16, 3),
            (FIRST, 1, 64, 64, 32, 2),
            (NOT_OFFLOADED, 1, 9, 0, 0, 5),
        ],
    ]:
        states, counts, lengths, offloaded, capacities, rows = (
            make.of(each, I32) for each in zip(*requests, strict=True)
        )
        tokens = int(counts.sum())
        pool = torch.arange(PAGE * PAGES, dtype=I32).repeat(5, 1)
        shuffled = make((64,), F32).argsort()
        pool[3] = NO_SLOT
        pool[3, shuffled[:32]] = torch.arange(32, dtype=I32)
        yield {
            "indexWeights": whole(make, (tokens, 4)),
            "queryDequantScale": make((tokens, 4), F32),
            "query": whole(make, (tokens, 4, 128)),
            "indexKeyDequantScale": make((PAGES, PAGE, 1), F32),
            "indexKeyCache": whole(make, (PAGES, PAGE, 1, 128)),
            "indexBlockTable": table(make, len(requests)),
            "actualSeqLengthsQuery": counts.cumsum(0).to(I32),
            "actualSeqLengthsKey": lengths,
            "offloadSeqLengthsKey": offloaded,
            "numCacheTokens": capacities,
            "requestState": states,
            "reqPoolEntries": rows,
            "cacheSlotsPool": pool,
            "missSrcIdsRef": make((len(requests), 64), I32),
            "missDstSlotsRef": make((len(requests), 64), I32),
            "is_valid": len(requests) < 4,
        }


def placed(state, wanted, old, capacity, length):
    """Each resident token's slot, and the tokens to fetch."""
    if state == NOT_OFFLOADED:
        return {token: token for token in range(len(old))}, []
    if state == FIRST:
        fetched = (sorted(wanted) + sorted(set(range(length)) - wanted))[:capacity]
        return {token: slot for slot, token in enumerate(fetched)}, fetched
    slots = {token: slot for token, slot in enumerate(old) if 0 <= slot < capacity}
    fetched = sorted(wanted - set(slots))
    for token, victim in zip(fetched, sorted(set(slots) - wanted), strict=False):
        slots[token] = slots.pop(victim)
    return slots, fetched


def managed(v, call):
    query, key = v.query.double(), v.indexKeyCache.double()
    if call.dtype_of("query") == I8:
        query, key = query * v.queryDequantScale[..., None], key * v.indexKeyDequantScale[..., None]
    sources, targets = (torch.full((len(query), 1, TOP), -1) for _ in range(2))
    query_misses, misses = torch.zeros(len(query)).long(), torch.zeros_like(v.requestState)
    miss_sources, miss_slots, pool = (
        x.clone() for x in (v.missSrcIdsRef, v.missDstSlotsRef, v.cacheSlotsPool)
    )
    for request, tokens in enumerate(queries_of(v) if call.is_valid else []):
        state, row, length = (
            int(x[request]) for x in (v.requestState, v.reqPoolEntries, v.offloadSeqLengthsKey)
        )
        best = {}
        for token in tokens:
            seen = v.actualSeqLengthsKey[request] - (tokens[-1] - token) if state == NOT_OFFLOADED else length
            scores = index_scores(
                query, key, v.indexWeights, token, slots_of(v.indexBlockTable[request])[:seen]
            )
            best[token] = scores.argsort(descending=True, stable=True)[:TOP].tolist()
        slots, fetched = placed(
            state, set().union(*best.values()), pool[row].tolist(), v.numCacheTokens[request], length
        )
        for token, ids in best.items():
            if state != NOT_OFFLOADED:
                ids.sort(key=lambda each: (each not in fetched, each))
            sources[token, 0, : len(ids)] = torch.tensor(ids)
            targets[token, 0, : len(ids)] = torch.tensor([slots[each] for each in ids])
            query_misses[token] = len(set(ids) & set(fetched))
        pool[row] = torch.tensor([slots.get(token, NO_SLOT) for token in range(pool.shape[1])])
        misses[request] = len(fetched)
        miss_sources[request, : len(fetched)] = torch.tensor(fetched)
        miss_slots[request, : len(fetched)] = pool[row, fetched]
    return tuple(
        Result(x, I32) for x in (sources, targets, query_misses, miss_sources, miss_slots, misses, pool)
    )


def quantized_calls(make):
    for call in indexer_calls(make):
        scales = {name: 2 ** whole(make, call[name].shape, F16) for name in call if name.endswith("Scale")}
        yield call | scales | {name: call[name].to(I8) for name in ("query", "indexKeyCache")}


keyed("aclnnFusedLightningIndexerManage", managed, indexer_calls, (BF16, F16), **VLLM)
keyed("aclnnFusedQuantLightningIndexerManage", managed, quantized_calls, (BF16,), **VLLM)


def attention_calls(make):
    # The last request has no capacity in the second call, and no keys in the third.
    for capacities, misses, lengths in [
        ([16, 32], [3, 2], [20, 35]),
        ([16, 0], [16, 0], [18, 7]),
        ([16, 16], [0, 0], [18, 0]),
    ]:
        key = make((2 * PAGES, PAGE, 1, 32))
        slots = make((4, 1, 16), F32).argsort(2)[..., :TOP].to(I32)
        yield {
            "query": make((4, 2, 32)),
            "keyRef": key,
            "value": key.clone(),
            "topkDstSlots": slots,
            "numCacheTokens": make.of(capacities, I32),
            "hbmBlockTable": table(make, 2) + make.of([[0], [PAGES]], I32),
            "actualSeqLengthsQuery": make.of([3, 4], I32),
            "actualSeqLengthsKv": make.of(lengths, I32),
            "queryRope": make((4, 2, 64)),
            "keyRopeRef": make((2 * PAGES, PAGE, 1, 64)),
            "dramKeyRope": make((PAGES, PAGE, 64)),
            "dramKey": make((PAGES, PAGE, 32)),
            "dramBlockTable": table(make, 2),
            "topkSrcIds": 3 * slots + 20,
            "topkMissCounts": make.of([2, 0, TOP, 1 if lengths[1] else 0], I32),
            "missSrcIds": make((2, 16), I32, 0, PAGE * PAGES - 1),
            "missDstSlots": make((2, 16), F32).argsort(1).to(I32),
            "missCounts": make.of(misses, I32),
            "scaleValue": 0.125,
            "sparseBlockSize": 1,
            "layoutQuery": "TND",
            "layoutKv": "PA_BSND",
            "sparseMode": 3,
        }


def fetched_and_attended(v, call):
    cache = torch.cat([v.keyRef, v.keyRopeRef], 3).flatten(0, 2)
    host = torch.cat([v.dramKey, v.dramKeyRope], 2).flatten(0, 1)
    out = torch.zeros_like(v.query)
    for request, tokens in enumerate(queries_of(v)):
        on_device, on_host = slots_of(v.hbmBlockTable[request]), slots_of(v.dramBlockTable[request])
        lists = [
            (v.topkSrcIds[token, 0], v.topkDstSlots[token, 0], v.topkMissCounts[token]) for token in tokens
        ]
        if (v.missCounts >= v.numCacheTokens).any():
            lists = [(v.missSrcIds[request], v.missDstSlots[request], v.missCounts[request])]
        for sources, slots, count in lists:
            cache[on_device[slots[:count]]] = host[on_host[sources[:count]]]
        capacity, length = int(v.numCacheTokens[request]), int(v.actualSeqLengthsKv[request])
        for token in tokens if length else []:
            listed = v.topkDstSlots[token, 0].tolist() if capacity else []
            keys = cache[on_device[[*listed, *range(capacity, length - (tokens[-1] - token))]]]
            scores = torch.cat([v.query[token], v.queryRope[token]], 1) @ keys.T * v.scaleValue
            out[token] = scores.softmax(1) @ keys[:, :32]
    results = cache[:, :32].view_as(v.keyRef), cache[:, 32:].view_as(v.keyRopeRef), out
    return tuple(Result(x, call.dtype_of("query")) for x in results)


def bad_attention_calls(make):
    good = next(attention_calls(make)) | {"attentionOut": make((4, 2, 32))}
    yield "dramBlockTable", good | {"topkSrcIds": good["topkSrcIds"] + PAGE * PAGES}, FAULTS
    yield "dramBlockTable", good | {"dramBlockTable": good["dramBlockTable"] + PAGES}, FAULTS
    yield "sparseMode", good | {"sparseMode": 0}


keyed(
    "aclnnFusedScatterCopySparseFlashAttention",
    fetched_and_attended,
    attention_calls,
    (BF16, F16),
    bad=bad_attention_calls,
    **VLLM,
)
