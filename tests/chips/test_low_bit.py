"""Every code and rounding tie of the 8- and 4-bit types, against ml_dtypes and en_dtypes."""

import ctypes
import dataclasses
import math

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from harness import aclnn
from harness.accuracy import EXACT, assert_close
from harness.aclnn import call
from harness.dtypes import (
    BF16,
    E1M2,
    E2M1,
    E4M3FN,
    E5M2,
    E8M0,
    EVERY,
    F16,
    F32,
    F64,
    FLOAT4,
    FLOAT8,
    HIF8,
    I4,
    I32,
    I64,
    U8,
    WIDE_UNSIGNED,
    category,
)
from harness.library import acl, type_bits, type_code
from harness.low_bit import ORACLES, decoded, encoded
from harness.processes import run_fresh
from harness.tensors import allocate, download, nibbles, raw, tagged, upload

SMALL_FLOATS = FLOAT8 + FLOAT4
# Where the next value would lie, if the format went on.
BEYOND = {E4M3FN: 480, E5M2: 2**16, HIF8: 49152, E8M0: 2.0**128, E2M1: 8, E1M2: 2}


def on_950(function, *arguments, **variables):
    run_fresh(function, *arguments, FOOTHILL_CHIP="950", **variables)


def cast(source, dtype):
    out = allocate(tagged(source).tensor.shape, dtype)
    call("aclnnCast", upload(source), dtype, out)
    return download(out)


def every_code(dtype):
    return torch.arange(2 ** type_bits(dtype)).to(U8)


def ties(dtype):
    """The points halfway between neighboring values, of both signs."""
    values = decoded(every_code(dtype), dtype).double()
    ladder = torch.cat([values[values.isfinite()].abs(), torch.tensor([BEYOND[dtype]], dtype=F64)]).unique()
    middles = (ladder[1:] + ladder[:-1]) / 2
    return torch.cat([middles, -middles])


def beside(values):
    return torch.cat(
        [values.nextafter(torch.tensor(end, dtype=values.dtype)) for end in (-math.inf, math.inf)]
    )


def assert_codes(values, dtype, like=None):
    """`values` must take the codes that the oracle gives to `like`, or to themselves."""
    like = values if like is None else like
    got, want = cast(values, dtype), encoded(like, dtype).tensor
    if dtype == E8M0:
        # Its two least values are subnormal in fp32, where ml_dtypes rounds up rather than to nearest.
        tiny = (like > 0) & (like < 2.0**-126)
        want = torch.where(tiny, (like >= 1.5 * 2.0**-127).to(U8), want)
    wrong = got != want
    assert not wrong.any(), f"{values[wrong][:5]} gave {got[wrong][:5]}, not {want[wrong][:5]}"


def check_decoding(dtype):
    codes = every_code(dtype)
    values = decoded(codes, dtype)
    assert torch.equal(cast(raw(codes, dtype), F32).signbit()[values == 0], values.signbit()[values == 0])
    for target in EVERY + WIDE_UNSIGNED:
        held = (values.abs() < 2**62) | (category(target) != 1)
        want = values[held].long() if category(target) == 1 else values[held].double()
        assert_close(cast(raw(codes[held], dtype), target), want, EXACT)
    for target in set(SMALL_FLOATS) - {dtype}:
        held = ~values.isnan()
        assert torch.equal(cast(raw(codes[held], dtype), target), cast(values[held], target))


def check_encoding(dtype):
    middles = ties(dtype).float()
    edges = torch.tensor([0.0, 1e-45, 3.4e38, math.inf, math.nan])
    noise = torch.randint(-(2**31), 2**31, (100_000,), generator=torch.Generator().manual_seed(0))
    values = decoded(every_code(dtype), dtype)
    for each in (values, middles, beside(middles), edges, -edges, noise.to(I32).view(F32)):
        assert_codes(each, dtype)
    for half in (F16, BF16):
        every = torch.arange(-(2**15), 2**15).to(torch.int16).view(half)
        assert_codes(every[~every.isnan()], dtype)
    for source in EVERY + WIDE_UNSIGNED:
        assert_codes(
            torch.arange(128).to(source), dtype, like=torch.arange(128).to(source).to(torch.cfloat).real
        )


def check_single_rounding(dtype):
    """Through fp32, these neighbors of a tie would land on it."""
    middles = ties(dtype)
    assert_codes(middles, dtype)
    assert_codes(beside(middles), dtype, like=beside(middles.float()))
    whole = middles[(middles.abs() > 4) & (middles.abs() < 2**62)]
    whole = whole[whole == whole.round()]
    assert_codes(torch.cat([whole.long() - 1, whole.long() + 1]), dtype, like=nudged(whole))
    filled = allocate((1,), dtype)
    for number, like in zip(beside(middles[3:5]).tolist(), beside(middles[3:5].float()), strict=True):
        call("aclnnInplaceFillScalar", filled, number)
        assert download(filled) == encoded(like, dtype).tensor


def nudged(whole):
    """One less and one more, or the next fp32 where that is further."""
    below, above = beside(whole.float()).chunk(2)
    return torch.cat([torch.minimum(below, whole.float() - 1), torch.maximum(above, whole.float() + 1)])


def check_scalars(dtype):
    out = allocate((1,), F32)
    for code, want in enumerate(decoded(every_code(dtype), dtype)):
        aclnn.create_scalar = lambda bits: acl.aclCreateScalar(
            ctypes.byref(ctypes.c_uint8(bits)), type_code(dtype)
        )
        call("aclnnInplaceFillScalar", out, code)
        assert_close(download(out), want.view(1), EXACT)


@pytest.mark.parametrize("check", [check_decoding, check_scalars])
@pytest.mark.parametrize("dtype", ORACLES)
def test_every_code(check, dtype):
    on_950(check, dtype)


@pytest.mark.parametrize("check", [check_encoding, check_single_rounding])
@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_every_tie(check, dtype):
    on_950(check, dtype)


def test_both_oracles_agree_on_e2m1():
    values = torch.cat([ties(E2M1).float(), beside(ties(E2M1).float())])
    assert (
        values.numpy().astype(ml_dtypes.float4_e2m1fn).view(np.uint8) == encoded(values, E2M1).tensor.numpy()
    ).all()


def check_int4():
    whole = torch.arange(-128, 128)
    for source in (torch.int8, I32, I64):
        assert (
            cast(whole.to(source), I4).tolist()
            == (whole.numpy().astype(ml_dtypes.int4).view(np.uint8) & 15).tolist()
        )
    assert_codes(torch.arange(-8, 7.9, 0.25), I4)
    packed = allocate((4,), I4)  # op-plugin's test_dtype_cast_int4
    call("aclnnCast", upload(torch.tensor([1, 2, 3, 4], dtype=I32)), I4, packed)
    assert packed.buffer.read().tolist() == [33, 67]


def test_int4_truncates_and_wraps():
    run_fresh(check_int4)


def check_shared_bytes():
    """The ends of each row of three share a byte with its neighbors, which other threads write."""
    codes = torch.randint(16, (100_001, 4), generator=torch.Generator().manual_seed(0)).to(U8)
    source = dataclasses.replace(upload(raw(codes, I4)), shape=(len(codes), 3))
    whole = upload(raw(torch.full((3 * len(codes) + 3,), 9), I4))
    for strides, order in [((3, 1), codes[:, :3]), ((1, len(codes)), codes[:, :3].t())]:
        call(
            "aclnnInplaceCopy",
            dataclasses.replace(whole, shape=source.shape, strides=strides, offset=1),
            source,
        )
        assert download(whole).tolist() == [9, *order.flatten().tolist(), 9, 9]


def test_threads_share_bytes():
    run_fresh(check_shared_bytes, FOOTHILL_THREADS=3)


def codes_on_host(tensor, dtype):
    held = tensor.cpu().view(U8)
    return (
        held if type_bits(dtype) == 8 else torch.from_numpy(nibbles(held.numpy().ravel())).view(len(held), -1)
    )


def check_client():
    import torch_npu

    x = torch.randn(6, 10, generator=torch.Generator().manual_seed(0)) * 3
    custom = {HIF8: "hifloat8", E2M1: "float4_e2m1fn_x2", E1M2: "float4_e1m2fn_x2", I4: "int4"}
    for dtype, name in custom.items():
        narrow = torch_npu.npu_dtype_cast(x.npu(), getattr(torch_npu, name))
        want = encoded(x, dtype).tensor
        assert torch.equal(codes_on_host(narrow, dtype), want), dtype
        if dtype != I4:  # the client gives an int4 input's result half of its length
            wide = torch_npu.npu_dtype_cast(narrow, F32, input_dtype=getattr(torch_npu, name))
            assert torch.equal(wide.cpu(), decoded(want, dtype)), dtype

    for name in (E4M3FN, E5M2, E8M0):
        dtype = getattr(torch, name)
        narrow, want = x.abs().npu().to(dtype), x.abs().to(dtype)
        assert torch.equal(narrow.cpu().view(U8), want.view(U8)), name
        assert torch.equal(narrow.t()[1::2].to(BF16).cpu(), want.t()[1::2].to(BF16)), name
        assert torch.equal(F.pad(narrow, (1, 2), value=2).float().cpu(), F.pad(want.float(), (1, 2), value=2))
        if name != E8M0:
            torch_npu.scatter_update_(narrow, torch.tensor([3] * 6).npu(), x[:, :2].to(dtype).npu(), 1)
            want[:, 3:5] = x[:, :2].to(dtype)
            assert torch.equal(narrow.cpu().view(U8), want.view(U8)), name

    fp4 = torch_npu.npu_dtype_cast(x.npu(), torch_npu.float4_e2m1fn_x2).view(torch.float4_e2m1fn_x2)
    want = encoded(F.pad(x, (2, 4, 1, 0), value=1.5), E2M1).tensor
    assert torch.equal(codes_on_host(F.pad(fp4, (2, 4, 1, 0), value=1.5).view(U8), E2M1), want)


def test_torch_npu():
    on_950(check_client)
