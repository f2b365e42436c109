"""Attention written plainly, in the terms of npu_fusion_attention, for tensors of any precision."""

import itertools
import math

import torch

from harness.bits import unpack

FAR = 2**31 - 1


def heads_first(x, layout, heads):
    """As [B, N, S, D]."""
    if "H" in layout:
        x, layout = x.unflatten(-1, (heads, x.shape[-1] // heads)), layout.replace("H", "ND")
    if layout == "TND":
        x, layout = x[None], "BSND"
    return x.permute([layout.index(axis) for axis in "BNSD"])


def laid_out(x, layout):
    """From [B, N, S, D]."""
    if layout == "TND":
        return x[0].transpose(0, 1)
    x = x.permute(["BNSD".index(axis) for axis in layout.replace("H", "ND")])
    return x.flatten(-2) if "H" in layout else x


def seen_by_mode(queries, keys, mode, before, after, prefix):
    everything = torch.ones(queries, keys, dtype=torch.bool)
    corner = keys - queries
    match mode:
        case 0:
            return everything.tril(after).triu(-before)
        case 1:
            return everything
        case 2:
            return everything.tril()
        case 3:
            return everything.tril(corner)
        case 4:
            return everything.tril(corner + after).triu(corner - before)
    return everything.tril(corner) | (torch.arange(keys) < torch.tensor(prefix).view(-1, 1, 1, 1))


def alibi(slopes, scores, *starts):
    rows, columns = (
        torch.arange(count) + (start or [0])[0] for count, start in zip(scores.shape[2:], starts, strict=True)
    )
    return -slopes[..., None, None] * (rows[:, None] - columns).abs()


def weighed(scores, value, sink, kept):
    """The result, and the softmax's max and sum."""
    floor = torch.full_like(scores.sum(-1, keepdim=True).detach(), torch.finfo(torch.float32).min)
    extra = floor - math.inf if sink is None else sink.view(-1, 1, 1).expand_as(floor)
    largest = torch.cat([scores, extra, floor], -1).amax(-1, keepdim=True).detach()
    total = (torch.cat([scores, extra], -1) - largest).exp().sum(-1, keepdim=True)
    weights = (scores - largest).exp() / total.masked_fill(total == 0, 1)
    return weights * kept @ value, largest.expand(-1, -1, -1, 8), total.detach().expand(-1, -1, -1, 8)


def attention(
    query,
    key,
    value,
    head_num,
    input_layout,
    *,
    pse=None,
    atten_mask=None,
    scale=1.0,
    keep_prob=1.0,
    pre_tockens=FAR,
    next_tockens=FAR,
    prefix=None,
    actual_seq_qlen=None,
    actual_seq_kvlen=None,
    sparse_mode=0,
    softmax_layout="",
    sink=None,
    dropout_mask=None,
    pse_type=1,
    query_rope=None,
    key_rope=None,
    q_start_idx=None,
    kv_start_idx=None,
):
    q = heads_first(query, input_layout, head_num)
    groups = key.shape[-1] // q.shape[-1]
    k, v = (heads_first(x, input_layout, groups) for x in (key, value))
    if query_rope is not None:
        q = torch.cat([q, heads_first(query_rope, input_layout, head_num)], -1)
        k = torch.cat([k, heads_first(key_rope, input_layout, groups)], -1)
    k, v = (x.repeat_interleave(head_num // x.shape[1], 1) for x in (k, v))
    spans = [
        [slice(*pair) for pair in itertools.pairwise([0, *(ends or [x.shape[2]])])]
        for ends, x in ((actual_seq_qlen, q), (actual_seq_kvlen, k))
    ]
    bits = None if keep_prob == 1 else unpack(dropout_mask, 8 * len(dropout_mask)).to(q.dtype) / keep_prob
    parts = []
    for index, (rows, columns) in enumerate(zip(*spans, strict=True)):
        scores = scale * q[:, :, rows] @ k[:, :, columns].mT
        if pse_type == 2:
            slopes = pse[index] if actual_seq_qlen and pse.dim() == 2 else pse
            scores = scores + alibi(slopes, scores, q_start_idx, kv_start_idx)
        elif pse is not None:
            scores = scores + pse * (scale if pse_type == 1 else 1)
        if atten_mask is not None:
            mode = {7: 4 if index == len(spans[0]) - 1 else 3, 8: 2 if index else 4}.get(
                sparse_mode, sparse_mode
            )
            own_prefix = prefix[index] if prefix and actual_seq_qlen else prefix
            seen = seen_by_mode(*scores.shape[2:], mode, pre_tockens, next_tockens, own_prefix)
            if sparse_mode in (0, 1, 5):
                seen = seen & (atten_mask[..., : scores.shape[2], : scores.shape[3]] == 0)
            scores = scores.masked_fill(~seen, -math.inf)
        kept = 1
        if bits is not None:
            kept, bits = bits[: scores.numel()].view(scores.shape), bits[scores.numel() :]
        parts.append(weighed(scores, v[:, :, columns], sink, kept))
    outs, *statistics = zip(*parts, strict=True)
    if input_layout == "TND":
        order = (lambda x: x[0].transpose(0, 1)) if softmax_layout else (lambda x: x.reshape(-1, head_num, 8))
        statistics = [[order(part) for part in each] for each in statistics]
    return laid_out(torch.cat(outs, 2), input_layout), *map(torch.cat, statistics)
