"""Choosing the next token, and stepping a batch on to it."""

import math

import torch

from harness.accuracy import EXACT
from harness.dtypes import BF16, F16, F32, I32, I64
from harness.quantized import FAULTS, Result, keyed

DTYPES = F32, BF16, F16
CHIPS = {"chips": ("910B", "950")}
SIZE = 23


def filterings(make):
    k, p = make.of([1, 5, SIZE, 9, 12], I32), make.of([0.5, 0.85, 0.3, 0, 1])
    for settings in {"k": k, "p": p}, {"k": k}, {"p": p}:
        yield {"logits": make((5, SIZE))} | settings
        yield {"logits": make((5, SIZE)).round()} | settings


def filtered(v, call):
    rows = v.logits.clone()
    for at, row in enumerate(rows):
        if v.k is not None:
            row[row < row.topk(v.k[at]).values[-1]] = -math.inf
        if v.p is not None:
            values, tokens = row.sort(stable=True)
            row[tokens[:-1][values.softmax(0).cumsum(0)[:-1] <= 1 - v.p[at]]] = -math.inf
    return Result(rows, call.dtype_of("logits"))


def bad_filterings(make):
    call = {"logits": make((2, 4)), "out": make((2, 4))}
    yield "from 1 to 4", call | {"k": make.of([1, 5], I32)}, FAULTS
    yield "from 1 to 4", call | {"k": make.of([0, 1], I32)}, FAULTS
    yield "Tensor p", call | {"p": make((3,))}
    yield "DT_INT64", call | {"k": make.of([1, 1], I64)}


keyed(
    "aclnnApplyTopKTopP",
    filtered,
    filterings,
    DTYPES,
    lambda torch_npu, t, _: torch_npu.npu_top_k_top_p(t.logits, t.p, t.k),
    bad_filterings,
    EXACT,
    **CHIPS,
)


def sampling(make, **more):
    return {
        "logits": make((7, SIZE)),
        "topK": make.of([4, 0, 12, 99, 1, -1, 20], I32),
        "topP": make.of([1, 0.7, 0.8, 1.5, 0.5, 1, 0]),
        "eps": 1e-2,
        "isNeedLogits": True,
        "ksMax": 1024,
        "inputIsLogits": True,
    } | more


def first_samplings(make):
    yield sampling(make, isNeedLogits=False)
    yield sampling(make, qOptional=make((7, SIZE), F32))


def samplings(make):
    yield from first_samplings(make)
    least = {"minPsOptional": make.of([0.3, 0, 1, 0.2, -1, 1, 0.5])}
    yield sampling(make, qOptional=make((7, SIZE), F32), ksMax=3, **least)
    yield sampling(make, isNeedSampleResult=True, **least)
    yield sampling(
        make, logits=make((7, SIZE), low=0, high=0.2), inputIsLogits=False, isNeedSampleResult=True
    )


def candidates(v, at):
    """A row's surviving tokens with their shares, in the order that the noise meets them."""
    row, k, p = v.logits[at], v.topK[at], v.topP[at]
    min_p = 0 if v.minPsOptional is None else v.minPsOptional[at]
    uses_k = 1 <= k <= min(SIZE, math.ceil(v.ksMax / 8) * 8)
    tokens = torch.arange(SIZE)
    if uses_k or p < 1 or min_p >= 1:
        tokens = row.argsort(descending=True, stable=True)[: k if uses_k else None]
    shares = row[tokens].softmax(0) if v.inputIsLogits else row[tokens]
    if p <= 0:
        return tokens[:1], torch.ones(1) if v.inputIsLogits else shares[:1]
    kept = shares >= shares.max() * min_p if min_p < 1 else torch.arange(len(tokens)) == 0
    kept &= (shares.cumsum(0) - shares < p) | (p >= 1)
    return tokens[kept], shares[kept]


def sampled(v, _):
    best = torch.zeros(len(v.logits), dtype=I64)
    logits = torch.full_like(v.logits, -math.inf if v.inputIsLogits else 0)
    all_tokens, all_shares = torch.zeros_like(logits, dtype=I64), torch.zeros_like(logits)
    for at in range(len(best)):
        tokens, shares = candidates(v, at)
        noise = 1 if v.qOptional is None else v.qOptional[at, : len(tokens)].abs() + v.eps
        best[at] = tokens[(shares / noise).argmax()]
        logits[at, tokens] = v.logits[at, tokens]
        all_tokens[at, : len(tokens)], all_shares[at, : len(tokens)] = tokens, shares
    results = Result(best, I64), Result(logits, F32) if v.isNeedLogits else None
    return (*results, Result(all_tokens, I64), Result(all_shares, F32)) if v.isNeedSampleResult else results


def sample(torch_npu, t, _):
    best, logits = torch_npu.npu_top_k_top_p_sample(
        *(t.logits, t.topK, t.topP),
        q=t.qOptional,
        eps=t.eps,
        is_need_logits=t.isNeedLogits,
        min_ps=t.minPsOptional,
        ks_max=t.ksMax,
        input_is_logits=t.inputIsLogits,
        post_sample="multiNomial" if t.isNeedSampleResult else "qSample",
    )
    if not t.isNeedSampleResult:
        return best, logits
    assert (logits.gather(1, best[:, None]) == t.logits.gather(1, best[:, None])).all(), (
        "a token was filtered"
    )
    return None, logits


def bad_samplings(make):
    call = sampling(make, isNeedLogits=False, logitsSelectIdxOut=make((7,), I64))
    yield "topK", call | {"topK": make((6,), I32)}
    yield "qOptional", call | {"qOptional": make((7, 2), F32)}
    yield "ksMax", call | {"ksMax": 0}
    yield "no tokens", call | {"logits": make((7, 0))}


keyed(
    "aclnnTopKTopPSample",
    sampled,
    first_samplings,
    DTYPES,
    no_client="the client prefers aclnnTopKTopPSampleV2",
    **CHIPS,
)
keyed("aclnnTopKTopPSampleV2", sampled, samplings, DTYPES, sample, bad_samplings, **CHIPS)

STEPPED = "inputTokens", "inputPositions", "seqLens", "slotMapping"


def step(make, sequences, queries, each):
    return {
        **{name: make.index((sequences * each,), 12) for name in STEPPED},
        "sampledTokenIds": make.index((queries, each), 99),
        "blockTables": make.index((sequences, 4), 50),
        "numSeqs": sequences,
        "numQueries": queries,
        "blockSize": 4,
    }


def draft_step(make):
    sampled = make.of([[7, -1, -1], [5, 3, -1], [9, 0, 4]])
    drafts = {"specToken": make.index((3, 2), 99), "acceptedNum": make.of([0, 1, 2])}
    return step(make, 3, 3, 3) | drafts | {"sampledTokenIds": sampled}


def stepped(v, _):
    rows = [(0, 0, length, -1) for length in v.seqLens.tolist()]
    for at, (token,) in enumerate(v.sampledTokenIds.tolist()):
        column, offset = divmod(length := rows[at][2], v.blockSize)
        block = v.blockTables[0, column] + at * v.blockTables.shape[1]
        rows[at] = token, length, length + 1, block * v.blockSize + offset
    return tuple(Result(column, I64) for column in torch.tensor(rows).t())


def draft_stepped(v, _):
    last = torch.stack([row[row >= 0][-1:] for row in v.sampledTokenIds])
    positions = v.inputPositions.view(v.numSeqs, -1) + v.acceptedNum[:, None] + 1
    slots = v.blockTables.gather(1, positions // v.blockSize) * v.blockSize + positions % v.blockSize
    columns = torch.cat([last, v.specToken], 1), positions, positions + 1, slots
    return tuple(Result(column.flatten(), I64) for column in columns)


def advance(torch_npu, t, _):
    torch_npu.npu_advance_step_flashattn(
        *(t.inputTokens, t.sampledTokenIds, t.inputPositions, t.seqLens, t.slotMapping, t.blockTables),
        *(t.numSeqs, t.numQueries, t.blockSize),
        spec_token=t.specToken,
        accepted_num=t.acceptedNum,
    )
    return tuple(getattr(t, name) for name in STEPPED)


def bad_steps(make):
    yield "4 blocks", step(make, 3, 2, 1) | {"seqLens": make.of([1, 16, 0])}, FAULTS
    yield "must exceed", step(make, 3, 3, 1)
    yield "blockSize", step(make, 3, 2, 1) | {"blockSize": 0}


def bad_draft_steps(make):
    yield "4 blocks", draft_step(make) | {"acceptedNum": make.of([0, 0, 16])}, FAULTS
    yield "numQueries", draft_step(make) | {"numQueries": 2}


keyed("aclnnAdvanceStep", stepped, lambda make: [step(make, 5, 3, 1)], (I64,), advance, bad_steps, EXACT)
keyed(
    "aclnnAdvanceStepV2",
    draft_stepped,
    lambda make: [draft_step(make)],
    (I64,),
    advance,
    bad_draft_steps,
    EXACT,
)
