"""Choosing each token's experts."""

import math

import torch

from harness.accuracy import ELEMENTWISE
from harness.dtypes import BF16, BOOL, F16, F32, I32, I64
from harness.quantized import FAULTS, Result, keyed

DTYPES = F32, BF16, F16
CHIPS = {"chips": ("910B", "950")}


def logits(make, *shape):
    """No two of a row are equal or opposite, so neither scores nor their sums tie."""
    ranks = torch.stack([make.permutation(shape[-1]) for _ in range(math.prod(shape[:-1]))])
    return ((ranks - shape[-1] // 2) / 8 + 1 / 32).view(shape).to(make.dtype)


def best(values, count):
    return values.sort(dim=-1, descending=True, stable=True).indices[..., :count]


def gating(make, experts=24, **more):
    usual = {"k": 3, "kGroup": 1, "groupCount": 1, "routedScalingFactor": 2.5, "eps": 1e-3}
    return {"x": logits(make, 5, experts)} | usual | more


def gatings(make):
    yield gating(make, outFlag=True)
    yield gating(make, x=torch.zeros(2, 8, dtype=make.dtype), normType=1)
    for mode in 0, 1:
        groups = {"kGroup": 2, "groupCount": 4, "groupSelectMode": mode}
        yield gating(
            make, normType=mode, biasOptional=make((24,), low=-0.5, high=0.5), outFlag=True, **groups
        )
        yield gating(make, normType=mode, renorm=1, outFlag=True, **groups)
    yield gating(make, x=make((0, 8)))


def hashed_gatings(make):
    for kind, dtype in (0, I32), (1, I64):
        tables = {
            "inputIdsOptional": make.index((5,), 9, dtype),
            "tid2eidOptional": make.index((9, 3), 24, I32),
        }
        yield gating(make, normType=kind, **tables)


def weights_of(scores, experts, v):
    weights = scores.gather(1, experts)
    return v.routedScalingFactor * (
        weights / (weights.sum(1, keepdim=True) + v.eps) if v.normType or v.renorm else weights
    )


def gated(v, call):
    scores = [v.x.softmax(1), v.x.sigmoid(), v.x.exp().log1p().sqrt()][v.normType or 0]
    bias = 0 if v.biasOptional is None else v.biasOptional
    is_text = torch.ones(len(v.x), dtype=BOOL)
    if v.biasVlOptional is not None:
        is_text = ~torch.isin(v.inputIdsOptional, v.imageSentinelLo + torch.arange(v.imageSentinelCount))
        bias = torch.where(is_text[:, None], bias, v.biasVlOptional)
    groups = (scores + bias).unflatten(1, (v.groupCount, -1))
    ratings = groups.topk(2 if v.groupSelectMode else 1).values.sum(2)
    barred = torch.full_like(ratings, -math.inf).scatter(1, best(ratings, v.kGroup), 0)
    experts = best((groups + barred[..., None]).flatten(1), v.k)
    if v.tid2eidOptional is not None:
        experts[is_text] = v.tid2eidOptional[v.inputIdsOptional[is_text].clamp(min=0)]
    weights = Result(weights_of(scores, experts, v), call.dtype_of("x"))
    if (table := v.routingTableOptional) is not None:
        experts = table[torch.arange(len(experts))[:, None] % len(table), experts]
    return weights, Result(experts, I32), Result(scores, F32) if v.outFlag else None


def gate(torch_npu, t, _):
    hashed = (
        {} if t.inputIdsOptional is None else {"input_ids": t.inputIdsOptional, "tid2eid": t.tid2eidOptional}
    )
    return torch_npu.npu_moe_gating_top_k(
        t.x,
        t.k,
        bias=t.biasOptional,
        k_group=t.kGroup,
        group_count=t.groupCount,
        group_select_mode=t.groupSelectMode or 0,
        renorm=t.renorm or 0,
        norm_type=t.normType or 0,
        out_flag=bool(t.outFlag),
        routed_scaling_factor=t.routedScalingFactor,
        eps=t.eps,
        **hashed,
    )


def bad_gatings(make):
    call = gating(make, yOut=make((5, 3)), expertIdxOut=make((5, 3), I32))
    yield "does not divide", call | {"groupCount": 5}
    yield "more than 2", call | {"groupCount": 12, "kGroup": 4}
    yield "2048 in all", call | {"x": make((1, 2049))}
    yield "k is 7", call | {"groupCount": 4, "k": 7}
    yield "renorm", call | {"renorm": 2}


def bad_hashed_gatings(make):
    call = next(hashed_gatings(make)) | {"yOut": make((5, 3)), "expertIdxOut": make((5, 3), I32)}
    yield "inputIds", call | {"inputIdsOptional": make.of([0, 1, 9, 2, 3], I32)}, FAULTS
    yield "tid2eid", call | {"tid2eidOptional": torch.full((9, 3), 24)}, FAULTS


def bad_v2_gatings(make):
    yield from bad_hashed_gatings(make)
    call = next(hashed_gatings(make)) | {"yOut": make((5, 3)), "expertIdxOut": make((5, 3), I32)}
    yield "inputIdsOptional", call | {"inputIdsOptional": make.index((5, 1), 9, I32)}


keyed("aclnnMoeGatingTopK", gated, gatings, DTYPES, gate, bad_gatings, **CHIPS)
keyed("aclnnMoeGatingTopKV2", gated, hashed_gatings, DTYPES, gate, bad_v2_gatings, **CHIPS)


def vllm_gatings(make):
    replicas = {"routingTableOptional": make.index((2, 24), 99, I32)}
    yield from (call | replicas for call in gatings(make) if call["x"].shape == (5, 24))
    yield from hashed_gatings(make)
    images = gating(
        make,
        normType=2,
        outFlag=True,
        biasOptional=make((24,)),
        biasVlOptional=make((24,)),
        inputIdsOptional=make.of([-1, 20, 8, 21, 3], I32),
        imageSentinelLo=20,
        imageSentinelCount=2,
    )
    yield images
    yield images | replicas | {"tid2eidOptional": make.index((9, 3), 24, I32)}


keyed(
    "aclnnMoeGatingTopKHash",
    gated,
    vllm_gatings,
    DTYPES,
    bad=bad_hashed_gatings,
    no_client="vllm-ascend's extension calls it",
    **CHIPS,
)


def gating_grads(kind):
    def calls(make):
        x = make((5, 12), F32).double()
        scores = (x.sigmoid() if kind else x.softmax(1)).float()
        tensors = {"xNorm": scores, "gradY": make((5, 4)), "expertIdx": best(x, 4).int()}
        for renorm in 0, 1:
            yield tensors | {"normType": kind, "renorm": renorm, "routedScalingFactor": 1.5, "eps": 1e-2}

    return calls


def gating_grad(v, call):
    x = (v.xNorm.logit() if v.normType else v.xNorm.log()).requires_grad_()
    weights_of(x.sigmoid() if v.normType else x.softmax(1), v.expertIdx, v).backward(v.gradY)
    return Result(x.grad, call.dtype_of("gradY"))


keyed(
    "aclnnMoeGatingTopKBackward",
    gating_grad,
    gating_grads(1),
    DTYPES,
    lambda torch_npu, t, _: torch_npu.npu_moe_gating_top_k_backward(
        t.xNorm, t.gradY, t.expertIdx, norm_type=1, routed_scaling_factor=t.routedScalingFactor, eps=t.eps
    ),
    **CHIPS,
)
keyed(
    "aclnnMoeGatingTopKBackward",
    gating_grad,
    gating_grads(0),
    (F32,),
    chips=("950",),
    no_client="the entry above has it",
)


def softmax_gatings(make):
    yield {"x": logits(make, 6, 17), "k": 4, "finishedOptional": make.mask((6,))}
    yield {"x": logits(make, 2, 3, 9), "k": 2, "outputSoftmaxResultFlag": True}
    yield {"x": logits(make, 2, 3, 9), "k": 9, "finishedOptional": make.mask((2, 3)), "renorm": 1}


def softmax_gated(v, call, renorm=False):
    experts = best(v.x, v.k)
    weights = v.x.gather(-1, experts).softmax(-1) if renorm else v.x.softmax(-1).gather(-1, experts)
    if v.finishedOptional is not None:
        experts = experts.masked_fill(v.finishedOptional[..., None].bool(), v.x.shape[-1])
    return Result(weights, call.dtype_of("x")), Result(experts, I32)


def column_major(v):
    rows = torch.arange(math.prod(v.x.shape[:-1])).view(v.x.shape[:-1])
    return Result(rows[..., None] + rows.numel() * torch.arange(v.k), I32)


keyed(
    "aclnnMoeGatingTopKSoftmax",
    lambda v, call: (*softmax_gated(v, call), column_major(v)),
    softmax_gatings,
    DTYPES,
    lambda torch_npu, t, _: torch_npu.npu_moe_gating_top_k_softmax(t.x, t.finishedOptional, t.k),
    **CHIPS,
)
keyed(
    "aclnnMoeGatingTopKSoftmaxV2",
    lambda v, call: (
        *softmax_gated(v, call, v.renorm),
        Result(v.x.softmax(-1), F32) if v.outputSoftmaxResultFlag else None,
    ),
    softmax_gatings,
    DTYPES,
    lambda torch_npu, t, _: torch_npu.npu_moe_gating_top_k_softmax_v2(
        t.x, k=t.k, finished=t.finishedOptional, renorm=t.renorm, output_softmax=t.outputSoftmaxResultFlag
    ),
    **CHIPS,
)


def updates(make):
    table = torch.cat([make((6, 1), I32, 1, 3), make.index((6, 3), 40, I32)], 1)
    call = {"expertIds": make.index((7, 4), 6, make.dtype), "eplbTable": table}
    pruning = {
        "expertScalesOptional": make.positive((7, 4), F32),
        "pruningThresholdOptional": torch.full((1, 4), 0.23),
    }
    yield call | {"localRankId": 5, "worldSize": 8}
    yield call | {"localRankId": -1, "worldSize": -1, "balanceMode": 1} | pruning
    yield call | {"localRankId": 3, "worldSize": 4, "activeMaskOptional": torch.arange(7) < 5} | pruning


def bad_updates(make):
    call = next(updates(make)) | {"balancedExpertIds": make((7, 4))}
    yield "Index 6 in expertIds", call | {"expertIds": torch.full((7, 4), 6, dtype=I32)}, FAULTS
    yield "from 1 to 3 copies", call | {"eplbTable": torch.full((6, 4), 4, dtype=I32)}, FAULTS
    yield "localRankId", call | {"localRankId": 8}


def updated(v, call):
    rows = v.eplbTable[v.expertIds]
    copies = rows[..., :1]
    if v.balanceMode:
        copy = torch.arange(len(rows))[:, None, None] % copies
    else:
        copy = v.localRankId // (v.worldSize / copies).ceil().long()
    experts = Result(rows.gather(2, copy + 1).squeeze(2), call.dtype_of("expertIds"))
    if (scales := v.expertScalesOptional) is None:
        return experts
    kept = scales >= scales.sum(1, keepdim=True) * v.pruningThresholdOptional
    return experts, Result(
        kept if v.activeMaskOptional is None else kept & v.activeMaskOptional.bool()[:, None], BOOL
    )


keyed(
    "aclnnMoeUpdateExpert",
    updated,
    updates,
    (I32, I64),
    lambda torch_npu, t, _: torch_npu.npu_moe_update_expert(
        t.expertIds,
        t.eplbTable,
        expert_scales=t.expertScalesOptional,
        pruning_threshold=t.pruningThresholdOptional,
        active_mask=t.activeMaskOptional,
        local_rank_id=t.localRankId,
        world_size=t.worldSize,
        balance_mode=t.balanceMode or 0,
    ),
    bad_updates,
    ELEMENTWISE,
    chips=("910B", "910_93"),
)
