"""The stages of vllm-ascend's chunked delta rule, a token at a time."""

import itertools

import torch

from harness.dtypes import BF16, F16, F32
from harness.library import NOT_BUILT
from harness.quantized import Result, keyed

SIZE = 4
VLLM = {"no_client": "vllm-ascend's extension calls it"}


def calls(make):
    for batches, bounds, chunks, gates in [(2, None, 3, "g"), (1, [0, 5, 5, 10], 4, "g"), (1, None, 3, "gk")]:
        states = batches * (len(bounds or "01") - 1)
        yield {name: make((batches, 2, 10, 8), None, -0.5, 0.5) for name in "qk"} | {
            "w": make((batches, 4, 10, 8), None, -0.5, 0.5),
            "u": make((batches, 4, 10, 6)),
            "v": make((batches, 4, 10, 6)),
            "states": make((batches, 4, chunks, 8, 6)),
            gates: make((batches, 4, 10) if gates == "g" else (batches, 4, 10, 8), F32, -1, 0),
            "initialState": make((states, 4, 8, 6), F32) if batches == 1 else None,
            "outputFinalState": batches == 1,
            "saveNewValue": True,
            "chunkSize": SIZE,
            "cuSeqlens": bounds,
            "chunkIndices": bounds and [0, 0, 0, 1, 1, 0, 1, 1],
            "scale": 0.75,
        }


def chunks_of(v):
    """Yields each sequence's number, with a chunk's tokens."""
    for sequence, (first, end) in enumerate(itertools.pairwise(v.cuSeqlens or [0, v.k.shape[2]])):
        yield from ((sequence, range(at, min(at + SIZE, end))) for at in range(first, end, SIZE))


def states_and_values(v, call):
    key, values, before = v.k.repeat_interleave(2, 1), torch.zeros_like(v.u), []
    gate = torch.zeros(v.u.shape[:3]) if v.g is None else v.g
    states = [torch.zeros(len(key), 4, 8, 6)] if v.initialState is None else list(v.initialState.split(1))
    for sequence, tokens in chunks_of(v):
        before.append(state := states[sequence])
        state = state * gate[:, :, tokens[-1], None, None].exp()
        if v.gk is not None:
            state = state * 2 ** v.gk[:, :, tokens[-1], :, None]
        for token in tokens:
            values[:, :, token] = v.u[:, :, token] - (v.w[:, :, token, :, None] * before[-1]).sum(2)
            decay = (gate[:, :, tokens[-1]] - gate[:, :, token]).exp()[..., None, None]
            state = state + decay * key[:, :, token, :, None] * values[:, :, token, None]
        states[sequence] = state
    final = Result(torch.cat(states), F32) if v.outputFinalState else None
    return Result(torch.stack(before, 2), call.dtype_of("k")), Result(values, call.dtype_of("k")), final


def outputs(v, call):
    query, key = (x.repeat_interleave(2, 1) for x in (v.q, v.k))
    growth = torch.ones(*v.v.shape[:3], 1) if v.g is None else v.g.exp()[..., None]
    out = torch.zeros_like(v.v)
    for chunk, (_, tokens) in enumerate(chunks_of(v)):
        state = v.h[:, :, chunk]
        for token in tokens:
            state = state + key[:, :, token, :, None] * (v.v / growth)[:, :, token, None]
            out[:, :, token] = ((query * growth)[:, :, token, :, None] * state).sum(2) * v.scale
    return Result(out, call.dtype_of("k"))


def bad_calls(make):
    _, good, _ = calls(make)
    good |= {"h": good["states"], "vNew": good["v"], "outputFinalState": False}
    yield "cuSeqlens", good | {"cuSeqlens": [0, 5, 11]}
    yield "chunkIndices", good | {"chunkIndices": [0, 0]}
    yield "useExp2", good | {"useExp2": True}, {"status": NOT_BUILT}


keyed("aclnnChunkGatedDeltaRuleFwdHVllm", states_and_values, calls, (BF16, F16), bad=bad_calls, **VLLM)
keyed(
    "aclnnChunkFwdOVllm",
    outputs,
    lambda make: (call | {"h": call["states"]} for call in calls(make)),
    (BF16, F16),
    **VLLM,
)
