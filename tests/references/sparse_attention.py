"""Attention over chosen keys, and the lightning indexer, written plainly and a token at a time."""

import itertools

import torch

from harness.dtypes import F32, F64, I32
from harness.quantized import Call, Result, exact
from harness.reference import default_dtype

NO_WINDOW = {"preTokens": 2**63 - 1, "nextTokens": 2**63 - 1}


def by_token(x):
    return x.flatten(0, -3)


def sequences(x, lengths):
    """Each sequence's tokens, counted through all batches."""
    lengths = None if lengths is None else [int(length) for length in lengths]
    if x.dim() == 3:
        return [range(*pair) for pair in itertools.pairwise([0, *lengths])]
    room = x.shape[1]
    return [range(i * room, i * room + count) for i, count in enumerate(lengths or [room] * len(x))]


def paged_sequences(table, lengths, size):
    return [
        [int(pages[at // size]) * size + at % size for at in range(length)]
        for pages, length in zip(table, lengths, strict=True)
    ]


def visible(query, key, query_lengths, key_lengths, causal, table=None):
    """For each query, where the keys that it may see lie."""
    keys = sequences(key, key_lengths) if table is None else paged_sequences(table, key_lengths, key.shape[1])
    seen = [[] for _ in by_token(query)]
    for rows, slots in zip(sequences(query, query_lengths), keys, strict=True):
        for later, row in enumerate(reversed(rows)):
            seen[row] = list(slots)[: max(len(slots) - later * causal, 0)]
    return seen


def chosen(slots, blocks, size=1):
    positions = [block * size + at for block in blocks.tolist() for at in range(size) if block >= 0]
    return [slots[position] for position in positions if position < len(slots)]


def statistics(scores):
    """The max and the sum of a softmax over what may be no keys."""
    lowest = torch.full((*scores.shape[:-1], 1), torch.finfo(F32).min)
    largest = torch.cat([scores, lowest], -1).amax(-1, keepdim=True).detach()
    return largest, (scores - largest).exp().sum(-1, keepdim=True)


def selected(query, key, value, seen, blocks, size, scale, sinks=None):
    """The result, the max and the sum, each as [tokens, heads, size]."""
    query, key, value, blocks = map(by_token, (query, key, value, blocks))
    group = query.shape[1] // key.shape[1]
    found = []
    for token, head in itertools.product(range(len(query)), range(key.shape[1])):
        slots = chosen(seen[token], blocks[token, head], size)
        scores = scale * query[token, head * group : (head + 1) * group] @ key[slots, head].T
        largest, total = statistics(scores if sinks is None else torch.cat([scores, sinks[:, None]], 1))
        found.append(((scores - largest).exp() / total @ value[slots, head], largest, total.detach()))
    return [torch.cat(parts).unflatten(0, query.shape[:2]) for parts in zip(*found, strict=True)]


def with_rope(x, rope):
    return x if rope is None else torch.cat([x, rope], -1)


def index_scores(query, key, weights, token, slots):
    return weights.flatten(0, -2)[token] @ (by_token(query)[token] @ by_token(key)[slots, 0].T).relu()


def gradients(output, v, call, *names):
    """`output()` is a number made from the named tensors, of which any may be absent."""
    given = {name: getattr(v, name).requires_grad_() for name in names if getattr(v, name) is not None}
    found = torch.autograd.grad(output(), [*given.values()], materialize_grads=True)
    results = {name: Result(x, call.dtype_of(name)) for name, x in zip(given, found, strict=True)}
    return tuple(map(results.get, names))


def backward_of(formula, index, grad, *names):
    """A gradient's formula, where the argument named `grad` is that of the forward result `index`."""

    def backward(v, call):
        def total():
            return (formula(v, call)[index].values * getattr(v, grad)).sum()

        return gradients(total, v, call, *names)

    return backward


def saved(formula, call):
    """A forward formula's results, rounded as the gradient gets them."""
    given = Call(**call)
    with default_dtype(F64):
        results = formula(given.mapped(exact), given)
    return [result.values.to(result.dtype).contiguous() for result in results]


def lists(make, tokens, count, choices):
    """Distinct choices for each token and key head, of which the last is often unused."""
    rows = torch.stack([make.permutation(choices, I32)[:count] for _ in range(torch.Size(tokens).numel())])
    rows[::2, -1] = -1
    return rows.view(*tokens, count)


def layouts(make, heads, size, paged=True):
    """A query and a key in each layout, with their lengths."""
    yield make((2, 2, heads, size)), make((2, 7, 1, size)), None, None, None
    yield make((2, 3, heads, size)), make((2, 6, 1, size)), make.of([3, 1], I32), make.of([2, 6], I32), None
    yield make((5, heads, size)), make((9, 1, size)), make.of([3, 3, 4], I32), make.of([6, 7, 9], I32), None
    if paged:
        table = make.of([[2, 0], [1, 99]], I32)
        yield (
            make((3, heads, size)),
            make((3, 16, 1, size)),
            make.of([2, 3], I32),
            make.of([19, 4], I32),
            table,
        )


def layout_of(x, table=None):
    return "PA_BSND" if table is not None else "TND" if x.dim() == 3 else "BSND"
