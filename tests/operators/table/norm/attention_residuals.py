"""Attention residuals."""

import torch
from torch.nn import functional

from harness.accuracy import NARROW_SUMS
from harness.dtypes import BF16
from harness.quantized import Result, keyed


def layer(make, **more):
    rows = {name: make((3, 20)) for name in ("prefix", "addend")}
    weights = {"proj": make((1, 20), low=-0.5, high=0.5), "norm": make((20,)), "outputNorm": make((20,))}
    usual = {"blocksRef": make((3, 4, 20)), "eps": 1e-3, "valid": 2, "writeIndex": -1, "mix": True}
    return rows | weights | usual | more


def layers(make):
    yield layer(make)
    yield layer(make, fuseAdd=True, writeIndex=3, outputEps=1e-2, saveMaterialized=True)
    yield layer(make, mix=False, writeIndex=2, outputEps=1e-2)
    yield layer(make, valid=0, fuseAdd=True)


def attended(v, _):
    total = (v.prefix + v.addend).to(BF16).double() if v.fuseAdd else v.prefix
    values = torch.cat([v.blocksRef[:, : v.valid if v.mix else 0], total[:, None]], 1)
    shares = functional.linear(functional.rms_norm(values, (20,), v.norm, v.eps), v.proj).softmax(1)
    mixed = (shares * values).sum(1)
    output = functional.rms_norm(mixed, (20,), v.outputNorm, v.outputEps) if v.outputEps else mixed
    bank = v.blocksRef.clone()
    if v.writeIndex >= 0:
        bank[:, v.writeIndex] = total
    results = bank, output, total if v.fuseAdd else None, mixed if v.saveMaterialized else None
    return tuple(each if each is None else Result(each, BF16) for each in results)


def bad_layers(make):
    yield "valid", layer(make, valid=5, output=make((3, 20)))
    yield "writeIndex", layer(make, writeIndex=1, output=make((3, 20)))


keyed(
    "aclnnAttnResFwd",
    attended,
    layers,
    (BF16,),
    bad=bad_layers,
    accuracy=NARROW_SUMS,
    no_client="vllm-ascend's extension calls it",
)
