"""FusedInferAttentionScore written plainly, a sequence and a token at a time, for `keyed` entries."""

import itertools
import math

import torch

from harness.dtypes import F32, I8, I32
from harness.quantized import Result, unpacked
from references.attention import heads_first, laid_out, seen_by_mode


def by_head(x, layout, heads):
    return x[None] if layout in ("NTD", "NSD") else heads_first(x, layout, heads)


def in_layout(x, layout):
    """From [B, N, S, D]."""
    return x[0] if layout in ("NTD", "NSD") else laid_out(x, layout)


def token_of(cache, table, token, heads):
    """[heads, size]"""
    block = cache[table[token // cache.shape[-2]]]
    return block.select(-2, token % cache.shape[-2]).reshape(heads, -1)


def spans(lengths, count, room, packed, padding=None):
    if packed:
        return [range(*pair) for pair in itertools.pairwise([0, *lengths])]
    lengths = [room] * count if not lengths else lengths * count if len(lengths) == 1 else lengths
    starts = [0 if padding is None else room - max(int(padding), 0) - length for length in lengths]
    return [
        range(start, start + length * (start >= 0)) for start, length in zip(starts, lengths, strict=True)
    ]


class Keys:
    def __init__(self, v, call, count):
        self.v, self.layout, self.heads = v, v.inputLayout.split("_")[0], v.numKeyValueHeads
        self.words = call.dtype_of("key") == I32
        paged = v.blockTable is not None
        self.packed = "T" in self.layout and not paged
        room = 0 if paged else by_head(v.key[0], self.layout, self.heads).shape[2]
        self.spans = spans(v.actualSeqLengthsKv, count, room, self.packed, v.kvPaddingSize)

    def stored(self, x, sequence, prefix=None):
        """[heads, tokens, size]"""
        x = unpacked(x) if self.words and not x.is_floating_point() else x
        span = self.spans[sequence]
        if self.v.blockTable is not None:
            return torch.stack([token_of(x, self.v.blockTable[sequence], at, self.heads) for at in span], 1)
        own = by_head(x, self.layout, self.heads)[0 if self.packed else sequence][:, list(span)]
        if prefix is None:
            return own
        length = (self.v.actualSharedPrefixLen or [None])[0]
        return torch.cat([by_head(prefix, self.layout, self.heads)[0, :, :length], own], 1)

    def factor(self, given, mode, sequence):
        if mode in (4, 5):
            return self.stored(
                given.reshape(len(given), -1, given.shape[-1], 1).expand(-1, self.heads, -1, 1), sequence
            )
        if mode in (1, 3):
            rows = given.reshape(len(self.spans), -1, given.shape[-1], 1)
            return rows[sequence][:, list(self.spans[sequence])]
        return given.reshape(self.heads if given.numel() > 1 else 1, 1, -1)

    def values(self, name, sequence):
        v = vars(self.v)
        x = self.stored(v[name][0], sequence, v.get(f"{name}SharedPrefix"))
        for part, operation in ("Offset", torch.add), ("Scale", torch.mul):
            given, mode = v.get(f"{name}Antiquant{part}"), v.get(f"{name}AntiquantMode")
            if v.get(f"antiquant{part}") is not None:
                given, mode = v[f"antiquant{part}"][int(name == "value")], v.get("antiquantMode")
            x = x if given is None else operation(x, self.factor(given, mode, sequence))
        return x.double()


def scores_of(v, query, key, rows, columns, sequence):
    scores = v.scaleValue * query @ key.mT
    if v.kvPaddingSize is None:
        rows, columns = range(len(rows)), range(key.shape[1])

    def own(x):
        return x[sequence % len(x)][:, list(rows)][:, :, list(columns)]

    scores = scores if v.pseShift is None else scores + own(v.pseShift)
    if v.attenMask is None:
        return scores
    mode = v.sparseMode or 0
    hidden = ~seen_by_mode(*scores.shape[1:], mode, v.preTokens, v.nextTokens, None)
    return scores.masked_fill(hidden if mode > 1 else hidden | (own(v.attenMask) != 0), -math.inf)


def inferred(v, call):
    layout, out_layout = v.inputLayout.split("_")[0], v.inputLayout.split("_")[-1]
    packed = "T" in layout
    query = torch.cat([by_head(x, layout, v.numHeads) for x in (v.query, v.queryRope) if x is not None], -1)
    queries = spans(v.actualSeqLengths, len(query), query.shape[2], packed, v.queryPaddingSize)
    keys = Keys(v, call, len(queries))
    out = torch.zeros(*query.shape[:3], keys.values("value", 0).shape[-1])
    log_sum = torch.full((*query.shape[:3], 1), -math.inf)
    for sequence, rows in enumerate(queries):
        key, value = keys.values("key", sequence), keys.values("value", sequence)
        key = key if v.keyRope is None else torch.cat([key, keys.stored(v.keyRope, sequence)], -1)
        key, value = (x.repeat_interleave(v.numHeads // keys.heads, 0) for x in (key, value))
        place = (0 if packed else sequence, slice(None), slice(rows.start, rows.stop))
        scores = scores_of(v, query[place], key, rows, keys.spans[sequence], sequence)
        total = scores.logsumexp(-1, keepdim=True)
        log_sum[place] = total if v.learnableSink is None else total.logaddexp(v.learnableSink.view(-1, 1, 1))
        out[place] = (scores - log_sum[place]).exp().nan_to_num(0) @ value
    for factor, operation in (v.quantScale2, torch.mul), (v.quantOffset2, torch.add):
        if factor is not None:
            out = operation(out, factor.reshape(v.numHeads if factor.numel() > 1 else 1, 1, -1))
    result = Result(in_layout(out, out_layout), call.dtype_of("query") if v.quantScale2 is None else I8)
    return result, Result(laid_out(log_sum, "TND") if packed else log_sum, F32) if v.softmaxLseFlag else None
