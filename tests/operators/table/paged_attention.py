"""Attention for inference with a paged cache, rope inputs or a sink, as vllm-ascend calls it."""

import itertools

import torch

from harness.attention import FAR
from harness.dtypes import BF16, F16, I32
from harness.quantised import Result, keyed

HEADS, KEY_HEADS, BLOCK = 4, 2, 16
LENGTHS = [19, 5]
TABLE = [[3, 0, -1], [2, 99, -1]]


def cache(make, rank, size):
    shapes = {
        3: (BLOCK, KEY_HEADS * size),
        4: (KEY_HEADS, BLOCK, size),
        5: (KEY_HEADS, size // 16, BLOCK, 16),
    }
    return make((4, *shapes[rank]))


def paged(make, layout, rank, size=32, rope=False, **more):
    def queries(width):
        shapes = {"BSH": (2, 1, HEADS * width), "BNSD": (2, HEADS, 1, width), "TND": (4, HEADS, width)}
        return make(shapes[layout.split("_")[0]])

    return {
        "query": queries(size),
        "key": [cache(make, rank, size)],
        "value": [cache(make, rank, size)],
        "queryRope": queries(64) if rope else None,
        "keyRope": cache(make, rank, 64) if rope else None,
        "blockTable": make.of(TABLE, I32),
        "blockSize": BLOCK,
        "actualSeqLengths": [3, 4] if layout.startswith("TND") else None,
        "actualSeqLengthsKv": LENGTHS,
        "numHeads": HEADS,
        "numKeyValueHeads": KEY_HEADS,
        "scaleValue": 0.1,
        "preTokens": FAR,
        "nextTokens": FAR,
        "inputLayout": layout,
    } | more


def calls(make):
    yield paged(make, "BSH", 3)
    yield paged(make, "TND", 3, learnableSink=make((HEADS,)))
    yield paged(make, "BNSD_NBSD", 4, 128, rope=True)
    yield paged(make, "TND_NTD", 5, 128, rope=True)
    unpaged = {name: [make((24, KEY_HEADS, 128))] for name in ("key", "value")}
    rest = {"keyRope": make((24, KEY_HEADS, 64)), "blockTable": None, "actualSeqLengthsKv": [19, 24]}
    yield paged(make, "TND", 3, 128, rope=True) | unpaged | rest


def tokens_in(stored, table, sequence):
    """[tokens, heads, size]"""
    if table is None:
        return stored.split(LENGTHS)[sequence]
    tokens = []
    for token in range(LENGTHS[sequence]):
        block = stored[table[sequence, token // BLOCK]]
        tokens.append(block.select(-2, token % BLOCK).reshape(KEY_HEADS, -1))
    return torch.stack(tokens)


def for_each_head(*arguments):
    return tokens_in(*arguments).repeat_interleave(HEADS // KEY_HEADS, 1)


def attended(v, call):
    ends = v.actualSeqLengths if v.inputLayout.startswith("TND") else [1, 2]
    rows = []
    for sequence, (first, end) in enumerate(itertools.pairwise([0, *ends])):
        scores = sum(
            torch.einsum(
                "qhd,khd->qhk",
                query.reshape(ends[-1], HEADS, -1)[first:end],
                for_each_head(key, v.blockTable, sequence),
            )
            for query, key in [(v.query, v.key[0]), (v.queryRope, v.keyRope)]
            if key is not None
        )
        weights = (scores * v.scaleValue).exp()
        total = weights.sum(-1, keepdim=True) + (
            0 if v.learnableSink is None else v.learnableSink.exp()[:, None]
        )
        values = for_each_head(v.value[0], v.blockTable, sequence)
        rows.append(torch.einsum("qhk,khd->qhd", weights / total, values))
    out = torch.cat(rows).reshape(v.query.shape)
    return Result(out.transpose(0, 1) if "_" in v.inputLayout else out, call.dtype_of("query"))


def on_npu(torch_npu, t, _):
    return torch_npu.npu_fused_infer_attention_score_v2(
        t.query,
        t.key[0],
        t.value[0],
        query_rope=t.queryRope,
        key_rope=t.keyRope,
        block_table=t.blockTable,
        block_size=BLOCK,
        actual_seq_qlen=t.actualSeqLengths,
        actual_seq_kvlen=t.actualSeqLengthsKv,
        num_query_heads=HEADS,
        num_key_value_heads=KEY_HEADS,
        softmax_scale=t.scaleValue,
        input_layout=t.inputLayout,
        learnable_sink=t.learnableSink,
    )[0]


def bad_calls(make):
    good = paged(make, "BSH", 3, attentionOut=make((2, 1, HEADS * 32)))
    yield "blockTable", good | {"actualSeqLengthsKv": [19, 17]}, {"deferred": True}
    yield "actualSeqLengthsKv", good | {"actualSeqLengthsKv": [49, 5]}
    yield "blocks of 32", good | {"blockSize": 32}
    yield "multiple of 16", good | {"blockSize": 8}
    yield "keyRope", good | {"queryRope": make((2, 1, HEADS * 64))}
    yield "TND", good | {"learnableSink": make((HEADS,))}


keyed("aclnnFusedInferAttentionScoreV4", attended, calls, (BF16, F16), on_npu, bad_calls, chips=("910B",))
keyed(
    "aclnnIncreFlashAttentionV4",
    attended,
    lambda make: [paged(make, "BNSD", 4, actualSeqLengths=LENGTHS)],
    (F16,),
    chips=("910B",),
    no_client="the first entry covers it",
)
