"""The further modes of attention for inference: paged and quantised caches, rope, prefixes and padding."""

import torch

from harness.attention import FAR
from harness.dtypes import BF16, BOOL, E4M3FN, F16, F32, I8, I32, I64
from harness.inference import in_layout, inferred
from harness.library import NOT_BUILT
from harness.quantised import Call, codes, keyed, scales

HEADS, KEY_HEADS, BLOCK = 4, 2, 16
LENGTHS = [39, 5]
TABLE = [[3, 0, 1], [2, 99, -1]]
CAUSAL = torch.ones(2048, 2048, dtype=BOOL).triu(1)
COMMON = {"numKeyValueHeads": KEY_HEADS, "scaleValue": 0.1, "preTokens": FAR, "nextTokens": FAR}


def paged(make, layout, rank, size=32, rope=False, queries=1, heads=HEADS, held=None, **more):
    def query(width):
        shape = (1, heads, queries + 1, width) if "T" in layout else (2, heads, queries, width)
        return in_layout(make(shape), layout.split("_")[0]).contiguous()

    def cache(width, dtype=None):
        shapes = {
            3: (4, BLOCK, KEY_HEADS * width),
            4: (4, KEY_HEADS, BLOCK, width),
            5: (4, KEY_HEADS, width // 16, BLOCK, 16),
        }
        return codes(make, shapes[rank], dtype) if dtype else make(shapes[rank])

    return COMMON | {
        "query": query(size),
        "key": [cache(size, held)],
        "value": [cache(size, held)],
        "queryRope": query(64) if rope else None,
        "keyRope": cache(64) if rope else None,
        "blockTable": make.of(TABLE, I32),
        "blockSize": BLOCK,
        "actualSeqLengths": [queries, queries + 1] if "T" in layout else None,
        "actualSeqLengthsKv": LENGTHS,
        "numHeads": heads,
        "inputLayout": layout,
        **more,
    }


def plain(make, layout="BNSD", queries=3, held=None, **more):
    def tensor(heads, length, dtype=None):
        shape = in_layout(torch.empty(2, heads, length, 32), layout.split("_")[0]).shape
        return codes(make, shape, dtype) if dtype else make(shape)

    tensors = {name: [tensor(KEY_HEADS, 9, held)] for name in ("key", "value")}
    return (
        COMMON | tensors | {"query": tensor(HEADS, queries), "numHeads": HEADS, "inputLayout": layout, **more}
    )


def separately(make, mode, shape, offsets=True):
    call = {}
    for name in ("key", "value"):
        call[f"{name}AntiquantMode"] = mode
        call[f"{name}AntiquantScale"] = scales(make, shape, make.dtype if mode in (0, 2) else F32)
        call[f"{name}AntiquantOffset"] = (
            make(shape, make.dtype if mode in (0, 2) else F32) if offsets else None
        )
    return call


def serving_calls(make):
    yield paged(make, "BSH", 3, softmaxLseFlag=True)
    yield paged(make, "TND", 3, queries=3, learnableSink=make((HEADS,)))
    yield paged(
        make, "TND", 3, queries=2, heads=40, learnableSink=make((40,)), attenMask=CAUSAL, sparseMode=3
    )
    yield paged(make, "TND", 4, queries=20, attenMask=CAUSAL, sparseMode=4, preTokens=6, nextTokens=0)
    yield paged(make, "BNSD", 4, heads=12, attenMask=make.mask((2, 1, 1, 48)), pseShift=make((1, 12, 1, 48)))
    yield paged(make, "BNSD_NBSD", 4, 128, rope=True)
    yield paged(make, "TND_NTD", 5, 128, rope=True, queries=9, softmaxLseFlag=True)
    unpaged = {name: [make((KEY_HEADS, 24, 128))] for name in ("key", "value")}
    rest = {"keyRope": make((KEY_HEADS, 24, 64)), "blockTable": None, "actualSeqLengthsKv": [19, 24]}
    yield paged(make, "NTD_TND", 3, 128, rope=True, queries=3) | unpaged | rest


def quantised_calls(make):
    yield paged(make, "BNSD", 5, held=I8, **separately(make, 0, (KEY_HEADS, 1, 32), False))
    yield paged(make, "BSH", 3, held=I8, queries=9, **separately(make, 1, (2, 48)))
    yield paged(make, "BSH", 3, held=I8, **separately(make, 4, (4, BLOCK)))
    yield paged(make, "BNSD", 4, held=I8, **separately(make, 5, (4, KEY_HEADS, BLOCK)))
    yield plain(make, queries=1, held=I8, **separately(make, 2, (KEY_HEADS,)))
    yield plain(make, queries=1, held=I32, **separately(make, 3, (2, KEY_HEADS, 9)))
    yield plain(make, "BSH", held=I8, antiquantScale=scales(make, (2,), make.dtype))
    yield plain(make, "BSND", quantScale2=make.of([40.0], F32))
    yield plain(make, quantScale2=make((HEADS, 32), F32, 20, 200), quantOffset2=make((HEADS, 32), F32))


def padded_calls(make):
    prefixes = {f"{name}SharedPrefix": make((1, KEY_HEADS, 6, 32)) for name in ("key", "value")}
    yield plain(make, **prefixes, attenMask=make.mask((2, 1, 3, 15)))
    yield plain(make, **prefixes, actualSharedPrefixLen=[4], actualSeqLengthsKv=[2, 9])
    left = {"kvPaddingSize": make.of([2], I64), "actualSeqLengthsKv": [4, 7]}
    yield plain(make, queries=1, **left | {"actualSeqLengthsKv": [4, 8]})
    yield plain(make, queries=1, attenMask=make.mask((2, 1, 1, 9)), **left)
    left |= {"queryPaddingSize": make.of([1], I64), "actualSeqLengths": [2, 1]}
    yield plain(make, "BSND", attenMask=CAUSAL, sparseMode=3, **left)


def older_calls(make):
    yield from quantised_calls(make)
    yield from padded_calls(make)
    yield plain(make, "NSD")


def in_client_words(tensors, **renamed):
    def snake(name):
        return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)

    call = {
        renamed.get(name, snake(name)): value for name, value in vars(tensors).items() if value is not None
    }
    return call | {name: call[name][0] for name in ("key", "value")}


def second_form(torch_npu, t, _):
    options = in_client_words(
        t,
        actualSeqLengths="actual_seq_qlen",
        actualSeqLengthsKv="actual_seq_kvlen",
        numHeads="num_query_heads",
        scaleValue="softmax_scale",
        softmaxLseFlag="return_softmax_lse",
    )
    return torch_npu.npu_fused_infer_attention_score_v2(**options)


def first_form(torch_npu, t, _):
    return torch_npu.npu_fused_infer_attention_score(**in_client_words(t, scaleValue="scale"))


def bad_calls(make):
    good = paged(make, "BSH", 3, attentionOut=make((2, 1, HEADS * 32)))
    yield "blockTable", good | {"actualSeqLengthsKv": [19, 17]}, {"deferred": True}
    yield "actualSeqLengthsKv", good | {"actualSeqLengthsKv": [49, 5]}
    yield "blocks of 32", good | {"blockSize": 32}
    yield "multiple of 16", good | {"blockSize": 8}
    yield "keyRope", good | {"queryRope": make((2, 1, HEADS * 64))}
    yield "TND", good | {"learnableSink": make((HEADS,))}
    yield "Left padding", good | {"kvPaddingSize": make.of([1], I64)}
    yield "keySharedPrefix", good | {"keySharedPrefix": make((1, 4, 64))}
    yield "only for a quantised", good | separately(make, 2, (KEY_HEADS,))
    good |= paged(make, "BSH", 3, held=I8)
    yield "antiquant scales", good
    yield "keyAntiquantScale", good | separately(make, 1, (2, 38))
    mixed = {"valueAntiquantMode": 4, "valueAntiquantScale": scales(make, (4, BLOCK))}
    yield "in pages", good | separately(make, 1, (2, 48), False) | mixed, {"status": NOT_BUILT}
    yield "keyAntiquantMode 6", good | separately(make, 6, (2, 48)), {"status": NOT_BUILT}


def incremental(v, call):
    return inferred(
        Call(**vars(v) | {"actualSeqLengths": None, "actualSeqLengthsKv": v.actualSeqLengths}), call
    )


def incremental_calls(make):
    yield paged(make, "BNSD", 4, actualSeqLengths=LENGTHS)
    factors = {"antiquantScale": scales(make, (2, 64), F16), "antiquantOffset": make((2, 64))}
    yield plain(make, "BSH", 1, I8, actualSeqLengths=[3, 6], kvPaddingSize=make.of([-1], I64), **factors)


for number, calls, client, bad in (
    (3, older_calls, first_form, None),
    (4, serving_calls, second_form, bad_calls),
):
    keyed(
        f"aclnnFusedInferAttentionScoreV{number}", inferred, calls, (BF16, F16), client, bad, chips=("910B",)
    )
keyed(
    "aclnnFusedInferAttentionScoreV5",
    inferred,
    lambda make: [paged(make, "BNSD", 4, held=E4M3FN, **separately(make, 0, (1,), False))],
    (BF16,),
    first_form,
    chips=("950",),
)
keyed(
    "aclnnIncreFlashAttentionV4",
    incremental,
    incremental_calls,
    (F16,),
    chips=("910B",),
    no_client="the first entry covers it",
)
