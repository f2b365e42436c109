"""The vector code of each fp32 function, over its whole range and on each instruction set."""

import math

import pytest
import torch

from harness.accuracy import EXACT, RELATIVE, assert_close
from harness.aclnn import call
from harness.processes import run_fresh
from harness.tensors import allocate, download, upload

pytestmark = pytest.mark.c_interface

UNARY = "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Erfc Erfinv Expm1 Log Log10 Log1p Log2 Sin Sinh Tan"
SPECIAL = [
    0.0,
    1e-45,
    1e-38,
    0.5,
    1 - 2**-24,
    1,
    1 + 2**-23,
    2,
    3,
    88.9,
    89.5,
    2**24,
    2**31,
    3e38,
    math.inf,
    math.nan,
]


def computed(name, *inputs):
    out = allocate(inputs[0].shape, torch.float32)
    call(f"aclnn{name}", *map(upload, inputs), out)
    return download(out)


def check_functions():
    torch.manual_seed(0)
    special = torch.tensor(SPECIAL + [-value for value in SPECIAL])
    any_bits = torch.randint(-(2**31), 2**31, (20_000,)).int().view(torch.float32)
    zeros_of_waves = (torch.randint(700_000, (20_000,)).double() * math.pi / 2).float()
    near_one = 1 - torch.rand(5000) ** 8
    x = torch.cat(
        [special, any_bits, zeros_of_waves, near_one, *(torch.randn(5000) * size for size in (1, 5, 50))]
    )
    for name in UNARY.split():
        want = getattr(torch, name.lower())(x.double())
        assert_close(computed(name, x), want, RELATIVE)

    a, b = torch.cat(
        [torch.cartesian_prod(special, special), x[torch.randint(len(x), (60_000, 2))]]
    ).T.contiguous()
    b = torch.where(torch.rand_like(b) < 0.2, b.round(), b)
    for name, function in ("PowTensorTensor", torch.pow), ("Atan2", torch.atan2):
        assert_close(computed(name, a, b), function(a.double(), b.double()), RELATIVE)
    assert_close(computed("FmodTensor", a, b), torch.fmod(a.double(), b.double()).float(), EXACT)

    whole = torch.arange(-30.0, 30)
    for name, base in ("Log2", 2), ("Log10", 10):
        assert_close(computed(name, (base ** whole.double()).float()), whole, EXACT)
    assert_close(computed("PowTensorTensor", whole, torch.full_like(whole, 3)), whole * whole * whole, EXACT)


@pytest.mark.parametrize("isa", ["baseline", "avx2", "best"])
def test_functions(isa):
    run_fresh(check_functions, FOOTHILL_ISA=isa)
