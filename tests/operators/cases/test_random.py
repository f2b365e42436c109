"""The random operators' distributions. Seeds are fixed, and each check allows about five standard errors."""

import itertools
import math

import pytest
import torch

from harness.aclnn import call
from harness.bits import mask_bytes, unpack
from harness.dtypes import BF16, F16, F32, F64, I64, U8
from harness.processes import run_fresh
from harness.tensors import allocate, download, upload

COUNT = 1 << 18
SIGMAS = 5


def drawn(name, dtype, *parameters, key=(7, 0), count=COUNT):
    out = allocate((count,), dtype)
    call(name, out, *parameters, *key)
    return download(out)


def uniform(dtype=F32, **options):
    return drawn("aclnnInplaceUniform", dtype, 0.0, 1.0, **options)


def normal(dtype=F32, **options):
    return drawn("aclnnInplaceNormal", dtype, 0.0, 1.0, **options)


def integers(dtype=I64, **options):
    return drawn("aclnnInplaceRandom", dtype, 0, 100, **options)


def mask(chance=0.1, key=(7, 0), count=COUNT):
    out = allocate((mask_bytes(count),), U8)
    call("aclnnDropoutGenMask", [count], chance, *key, out)
    return unpack(download(out), count)


def assert_uniform(values):
    """Kolmogorov and Smirnov's test."""
    ranks = (torch.arange(len(values), dtype=F64) + 0.5) / len(values)
    assert (values.double().sort().values - ranks).abs().max() * math.sqrt(len(values)) < 2.7


def assert_frequencies(outcomes, chances):
    """The chi-square test, by Wilson and Hilferty's approximation."""
    counts = torch.bincount(outcomes.flatten().long(), minlength=len(chances))
    expected = torch.as_tensor(chances, dtype=F64) * outcomes.numel()
    possible = expected > 0
    assert not counts[~possible].any()
    freedom = int(possible.sum()) - 1
    ratio = ((counts - expected) ** 2 / expected)[possible].sum() / freedom
    assert ratio ** (1 / 3) < 1 - 2 / (9 * freedom) + SIGMAS * math.sqrt(2 / (9 * freedom))


def correlations(a, b):
    """At every circular shift of one against the other, in standard errors."""
    a, b = ((x.double() - x.double().mean()) / x.double().std() for x in (a, b))
    return torch.fft.irfft(torch.fft.rfft(a) * torch.fft.rfft(b).conj()).abs() / math.sqrt(len(a))


def test_the_generator_is_philox():
    known_answer = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # Random123's, for a zero key and counter
    assert uniform(key=(0, 0), count=64)[::16].tolist() == [(word >> 8) / 2**24 for word in known_answer]


@pytest.mark.parametrize("dtype", [F32, F64])
def test_continuous_distributions(dtype):
    assert_uniform(uniform(dtype))
    assert_uniform(torch.special.ndtr(normal(dtype).double()))


def test_the_exponential_distribution():
    assert_uniform(torch.exp(-3 * drawn("aclnnSimThreadExponential", F32, COUNT, 3.0)))


def test_the_moments_and_tails_of_the_normal():
    values = normal(count=8 * COUNT).double()
    for power, mean, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs((values**power).mean() - mean) < SIGMAS * math.sqrt(variance / len(values))
    edges = torch.arange(-4, 4.5, 0.5, dtype=F64)
    below = torch.special.ndtr(edges)
    assert_frequencies(
        torch.bucketize(values, edges), below.diff(prepend=torch.zeros(1), append=torch.ones(1))
    )


@pytest.mark.parametrize("dtype", [F16, BF16, F32])
@pytest.mark.parametrize(("low", "high"), [(0.0, 1.0), (-2.0, -1.0), (1024.0, 1100.1), (1.0, 1.0078125)])
def test_uniform_stays_below_its_bound_after_rounding(dtype, low, high):
    values = drawn("aclnnInplaceUniform", dtype, low, high)
    assert values.min() >= low and values.max() < high and values.max().item() < high


def test_integers_are_even():
    assert_frequencies(integers(), [0.01] * 100)
    # A remainder of 64 bits would give the lowest third of this range twice its share.
    assert_uniform(drawn("aclnnInplaceRandom", I64, -(2**63), 2**62).double() / (3 * 2.0**62) + 2 / 3)


@pytest.mark.parametrize("chance", [0.1, 0.5, 0.75, 1 / 3])
def test_neighboring_mask_bits_are_independent(chance):
    bits = mask(chance, count=4 * COUNT).view(-1, 4).long()
    kept = [sum(pattern) for pattern in itertools.product((0, 1), repeat=4)]
    assert_frequencies(
        (bits << torch.arange(4)).sum(1), [(1 - chance) ** n * chance ** (4 - n) for n in kept]
    )


def test_a_small_chance_is_kept():
    assert_frequencies(mask(1e-4, count=16 * COUNT), [1e-4, 1 - 1e-4])


@pytest.mark.parametrize("draw", [uniform, normal, integers, mask])
def test_calls_and_elements_are_unrelated_at_any_distance(draw):
    first = draw(key=(7, 0))
    limit = SIGMAS + 2  # for the largest of COUNT values
    assert correlations(first, first)[1:].max() < limit * math.sqrt(2)
    for key in [(7, 12), (8, 0), (7 + 2**32, 0), (7, 2**32)]:
        assert correlations(first, draw(key=key)).max() < limit


def test_every_permutation_is_as_likely():
    out = allocate((3,), I64)
    orders = list(itertools.permutations(range(3)))
    outcomes = []
    for offset in range(0, 12 * 1200, 12):
        call("aclnnRandperm", 3, 7, offset, out)
        outcomes.append(orders.index(tuple(download(out).tolist())))
    assert_frequencies(torch.tensor(outcomes), [1 / 6] * 6)


@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial_pairs(replacement):
    chances = torch.tensor([0.1, 0, 0.2, 0.3, 0.4], dtype=F64)
    out = allocate((50_000, 2), I64)
    call("aclnnMultinomial", upload((3 * chances).float().repeat(50_000, 1)), 2, replacement, 7, 0, out)
    pairs = chances[:, None] * chances
    if not replacement:
        pairs = (pairs / (1 - chances[:, None])).fill_diagonal_(0)
    assert_frequencies(download(out) @ torch.tensor([5, 1]), pairs.flatten())


def test_strides_do_not_change_the_values():
    out = allocate((30, 50), F32)
    out.strides = (1, 30)
    call("aclnnInplaceNormal", out, 0.0, 1.0, 7, 0)
    assert torch.equal(download(out).flatten(), normal(count=1500))


def some_of_each():
    return [draw(count=5000).tolist() for draw in (uniform, normal, integers, mask)]


@pytest.mark.parametrize("isa", ["baseline", "avx2"])
def test_instruction_sets_give_the_same_bits(isa):
    assert run_fresh(some_of_each, FOOTHILL_ISA=isa) == some_of_each()


def seeded_runs():
    import torch_npu  # noqa: F401

    def run(seed):
        torch.manual_seed(seed)
        x = torch.ones(1000, device="npu", requires_grad=True)
        dropped = torch.nn.functional.dropout(x, 0.25)
        dropped.backward(x.detach())
        assert torch.equal(x.grad.cpu(), dropped.detach().cpu())
        draws = [dropped, torch.rand_like(x), torch.rand_like(x), torch.randn_like(x)]
        return [draw.tolist() for draw in [*draws, torch.randperm(1000, device="npu")]]

    return run(1), run(1), run(2)


@pytest.mark.parametrize("chip", ["910B", "950"])
def test_manual_seed_repeats_a_run(chip):
    first, again, other = run_fresh(seeded_runs, FOOTHILL_CHIP=chip)
    assert first == again
    assert first[1] != first[2]
    assert all(a != b for a, b in zip(first, other, strict=True))


def test_a_key_in_device_memory_draws_what_the_same_plain_key_does():
    seed, offset = upload(torch.tensor([7])), upload(torch.tensor([20]))
    assert torch.equal(
        drawn("aclnnInplaceNormalTensor", F32, 0.0, 1.0, key=(seed, offset, 4)), normal(key=(7, 24))
    )
    bits = allocate((mask_bytes(COUNT),), U8)
    call("aclnnDropoutGenMaskV2Tensor", [COUNT], 0.1, seed, offset, 4, F16, bits)
    assert torch.equal(unpack(download(bits), COUNT), mask(key=(7, 24)))
    weights, plain, stored = upload(torch.ones(50)), allocate((20,), I64), allocate((20,), I64)
    call("aclnnMultinomial", weights, 20, False, 7, 24, plain)
    call("aclnnMultinomialTensor", weights, 20, False, seed, offset, 4, stored)
    assert torch.equal(download(stored), download(plain))


def test_bernoulli_draws_what_dropout_keeps():
    mask = allocate((mask_bytes(COUNT),), U8)
    call("aclnnDropoutGenMask", [COUNT], 0.25, 7, 0, mask)
    assert torch.equal(drawn("aclnnInplaceBernoulli", U8, 0.75), unpack(download(mask), COUNT))


@pytest.mark.parametrize(
    ("dtype", "low", "high", "ends"), [(F16, 8193, 8224, [8200, 8216]), (BF16, -1030, -999, [-1024, -1000])]
)
def test_rounding_keeps_integers_in_their_range(dtype, low, high, ends):
    values = drawn("aclnnInplaceRandom", dtype, low, high, count=1000)
    assert [values.min(), values.max()] == ends
