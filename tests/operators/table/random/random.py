"""Random numbers and dropout. cases/test_random.py tests the distributions."""

import math

import torch

from harness.accuracy import ELEMENTWISE, assert_close
from harness.bits import mask_bytes, unpack
from harness.dtypes import BOOL, F16, F32, F64, FLOATS, I32, I64, MODEL_FLOATS, REALS, U8
from harness.entries import faults, op, refused, registered
from harness.library import NOT_BUILT
from harness.samples import LARGE, SHAPES, unary
from harness.tensors import host

KEY = (1234, 12)


def assert_mean(values, mean, deviation):
    """Within six standard errors, and the rounding of a 16-bit float."""
    if values.numel():
        slack = 6 * deviation / math.sqrt(values.numel()) + abs(mean) / 256
        found = values.double().mean().item()
        assert abs(found - mean) <= slack, f"the mean is {found}, not {mean}"


def same(self, *_):
    return self


def keyed(*middles):
    return lambda make: ((make(shape), *middle, *KEY) for middle in middles for shape in SHAPES)


def check_uniform(got, _want, _self, low, high, *_key):
    assert ((got[0].double() >= low) & (got[0].double() < high)).all()
    assert_mean(got[0], (low + high) / 2, (high - low) / math.sqrt(12))


def bad_ranges(make):
    yield refused("from", make((2,)), 1.0, 0.0, *KEY)
    yield refused("too large", make((2,), F16), 0.0, 1e6, *KEY)


op(
    "aclnnInplaceUniform",
    same,
    keyed((0.0, 1.0), (-3.0, -1.0), (-1.0, 0.0)),
    check=check_uniform,
    bad=bad_ranges,
    client=lambda self, low, high, *_: self.uniform_(low, high),
)


def assert_normal(values, mean, deviation):
    scores = (values.double() - mean) / deviation
    assert_mean(scores, 0, 1)
    assert_mean(scores**2, 1, 2)


def bad_normals(make):
    yield refused("std", make((2,)), 0.0, -1.0, *KEY)
    # github.com/flagos-ai/FlagGems/issues/3267
    yield refused("DT_COMPLEX64", make((2,), torch.complex64), 0.0, 1.0, *KEY)


op(
    "aclnnInplaceNormal",
    same,
    keyed((1.5, 2.0)),
    check=lambda got, _want, _self, mean, deviation, *_: assert_normal(got[0], mean, deviation),
    bad=bad_normals,
    client=lambda self, mean, deviation, *_: self.normal_(mean, deviation),
)

normal = op(
    "aclnnNormalTensorTensor",
    lambda mean, deviation, *_: mean + deviation,
    lambda make: ((make(shape), make.positive(shape[-1:]), *KEY) for shape in SHAPES),
    check=lambda got, _want, mean, deviation, *_: assert_normal(got[0], mean, deviation),
    client=lambda mean, deviation, *_: torch.normal(mean, deviation),
)
normal.twin("aclnnNormalTensorFloat", samples=keyed((2.0,)), client=normal.client)
normal.twin(
    "aclnnNormalFloatTensor",
    samples=lambda make: ((0.5, make.positive(shape), *KEY) for shape in SHAPES),
    client=normal.client,
)
normal.twin(
    "aclnnNormalFloatFloat",
    reference=lambda *_, shape: torch.zeros(shape),
    samples=lambda make: ((0.5, 2.0, *KEY, {"shape": shape}) for shape in SHAPES),
    check=lambda got, _want, mean, deviation, *_, shape: assert_normal(got[0], mean, deviation),
    client=lambda mean, deviation, *_, shape: torch.normal(mean, deviation, shape, device="npu"),
)


def assert_integers(values, low, high):
    values = values.double()
    assert ((values >= low) & (values < high) & (values == values.round())).all()
    assert_mean(values, (low + high - 1) / 2, (high - low) / math.sqrt(12))


def bad_integers(make):
    yield refused("from", make((2,)), 3, 3, *KEY)
    yield refused("cannot hold", make((2,), U8), 0, 257, *KEY)


op(
    "aclnnInplaceRandom",
    same,
    keyed((3, 10)),
    REALS,
    check=lambda got, _want, _self, low, high, *_: assert_integers(got[0], low, high),
    bad=bad_integers,
    client=lambda self, low, high, *_: self.random_(low, high),
)


def check_whole_range(got, _want, self, *_key):
    whole = 2 / torch.finfo(self.dtype).eps if self.is_floating_point() else torch.iinfo(self.dtype).max
    assert_integers(got[0], 0, float(whole + 1))


op(
    "aclnnInplaceRandomWithoutFromTo",
    same,
    keyed(()),
    REALS,
    chips=("950", "910B"),
    check=check_whole_range,
    client=lambda self, *_: self.random_(),
)


def check_bernoulli(got, _want, _self, chance, *_key):
    values, chance = got[0].double(), torch.as_tensor(chance).double()
    assert ((values == 0) & (chance < 1) | (values == 1) & (chance > 0)).all()
    assert_mean(values - chance, 0, 0.5)


bernoulli = op(
    "aclnnInplaceBernoulli",
    same,
    keyed((0.3,), (0.0,), (1.0,)),
    (*REALS, BOOL),
    check=check_bernoulli,
    bad=lambda make: [refused("prob", make((2,)), 1.5, *KEY)],
    client=lambda self, chance, *_: self.bernoulli_(chance),
)
bernoulli.twin(
    "aclnnInplaceBernoulliTensor",
    samples=lambda make: ((make(s), make(s[-1:], F32, -0.3, 1.1).clamp(0, 1), *KEY) for s in SHAPES),
    bad=lambda make: [faults("probability", make((2,)), make.of([0.5, bad]), *KEY) for bad in (2, math.nan)],
    client=bernoulli.client,
)


def check_exponential(got, _want, _self, _count, rate, *_key):
    assert ((got[0] > 0) & got[0].isfinite()).all()
    assert_mean(got[0], 1 / rate, 2 / rate)


def exponential_on_npu(self, _count, rate, *_key):
    return torch.ops.npu.npu_sim_exponential_(self, rate)


op(
    "aclnnSimThreadExponential",
    same,
    lambda make: ((self, self.numel(), 4.0, *KEY) for self in unary(make)),
    MODEL_FLOATS,
    check=check_exponential,
    bad=lambda make: [refused("lambd", make((2,)), 2, 0.0, *KEY)],
    client=exponential_on_npu,
)


def check_permutation(got, want, *_, dtype):
    assert torch.equal(got[0].double().sort().values, want[0].double())
    assert len(got[0]) < 50 or not torch.equal(got[0].double(), want[0].double())


op(
    "aclnnRandperm",
    lambda count, *_, dtype: torch.arange(count),
    lambda make: ((count, *KEY, {"dtype": make.dtype}) for count in (0, 1, 5, 128)),
    (I64, I32, *FLOATS),
    out=lambda *_, dtype: dtype,
    check=check_permutation,
    bad=lambda make: [refused("too large", 257, *KEY, make((257,), U8))],
    client=lambda count, *_, dtype: torch.randperm(count, dtype=dtype, device="npu"),
)


def weighted(make):
    for shape, samples in [((9,), 1), ((3, 20), 5), ((0, 4), 2), (LARGE, 7)]:
        weights = make.positive(shape)
        weights[..., ::3] = 0
        yield from ((weights, samples, replacement, *KEY) for replacement in (False, True))


def check_drawn(got, want, weights, _samples, replacement, *_key):
    assert got[0].shape == want[0].shape
    assert (weights.gather(-1, got[0]) > 0).all()
    assert replacement or (got[0].sort().values.diff() > 0).all()


def bad_weights(make):
    out = make((2, 1), I64)
    for bad in (-1, math.nan, math.inf):
        yield faults("index 1 of row 1", make.of([[1, 1], [1, bad]]), 1, False, *KEY, out)
    yield faults("row 0", make.of([[0, 0], [1, 1]]), 1, True, *KEY, out)
    yield refused("numsamples", make.of([1, 1]), 3, False, *KEY, make((3,), I64))


op(
    "aclnnMultinomial",
    lambda weights, samples, replacement, *_: torch.multinomial(weights, samples, replacement),
    weighted,
    check=check_drawn,
    bad=bad_weights,
)


def assert_mask(mask, count, chance):
    assert_mean(unpack(mask, count), 1 - chance, math.sqrt(chance * (1 - chance)))


masks = op(
    "aclnnDropoutGenMask",
    lambda shape, *_: torch.zeros(mask_bytes(math.prod(shape)), dtype=U8),
    lambda make: ((list(shape), chance, *KEY) for shape in SHAPES for chance in (0.0, 0.1, 1.0)),
    (F32,),
    check=lambda got, _want, shape, chance, *_: assert_mask(got[0], math.prod(shape), chance),
    bad=lambda make: [refused("out", [129], 0.5, *KEY, make((16,), U8))],
    client=lambda shape, chance, *_: torch.ops.npu.npu_dropout_gen_mask(shape, chance, device="npu"),
)
masks.twin(
    "aclnnDropoutGenMaskV2",
    samples=lambda make: ((*sample, F16) for sample in masks.samples(make)),
    client=lambda *given: torch.ops.npu._npu_dropout_gen_mask(torch.empty(1, device="npu"), *given[:4]),
)


def dropped(self, mask, chance):
    return self * unpack(mask, self.numel()).view(self.shape) * (0 if chance == 1 else 1 / (1 - chance))


def dropped_on_npu(self, mask, chance):
    return torch.ops.npu.npu_dropout_backward(self, mask, chance)


def masked(make):
    for self in unary(make):
        yield from ((self, make((mask_bytes(self.numel()),), U8, 0, 255), chance) for chance in (0.3, 1.0))


op(
    "aclnnDropoutDoMask",
    dropped,
    masked,
    bad=lambda make: [refused("mask", make((17,)), make((2,), U8), 0.5, make((17,)))],
    client=dropped_on_npu,
    client_when=lambda self, *_: self.numel() > 0,
)


def check_dropout(got, _want, self, _noise, chance, *_key):
    assert_mask(got[1], self.numel(), chance)
    assert_close(got[0], dropped(self.to(F64), got[1], chance), ELEMENTWISE, [self])


def bad_dropouts(make):
    outputs = make((2,)), make((16,), U8)
    yield refused("optionalNoiseShape", make((2,)), make((1,), I64), 0.5, *KEY, *outputs, status=NOT_BUILT)


op(
    "aclnnDropoutV3",
    lambda self, *_: (self, torch.zeros(mask_bytes(self.numel()), dtype=U8)),
    keyed((None, 0.3)),
    chips=("950", "910B"),
    check=check_dropout,
    bad=bad_dropouts,
    client=lambda self, _noise, chance, *_: torch.ops.npu._npu_dropout(self, chance),
)


def with_stored_key(entry):
    """The twin that a graph captures. Its seed and offset are tensors, and a further offset follows."""

    def samples(make):
        for sample in entry.samples(make):
            at = sample.index(KEY[0]) if entry.name == "aclnnDropoutGenMaskV2" else len(sample) - len(KEY)
            yield *sample[:at], *(make.of([part], I64) for part in KEY), 4, *sample[at + len(KEY) :]

    entry.twin(f"{entry.name}Tensor", samples=samples, no_client="only called while a graph is captured")


for name in (
    "InplaceUniform",
    "InplaceNormal",
    "InplaceRandom",
    "InplaceRandomWithoutFromTo",
    "Multinomial",
    "DropoutGenMaskV2",
):
    with_stored_key(registered[f"aclnn{name}"][0])


def assert_leaky(result, slopes, self, noise, lower, upper, training, *_key):
    if training:
        drawn = slopes[self <= 0]
        assert (slopes[self > 0] == 1).all() and ((drawn >= lower) & (drawn <= upper)).all()
        assert_mean(drawn, (lower + upper) / 2, upper - lower)
    else:
        assert torch.equal(slopes, noise)
        slopes = torch.where(self > 0, 1, (lower + upper) / 2)
    assert_close(result, self.double() * slopes, ELEMENTWISE, [self])


def rrelu_on_npu(self, noise, *settings):
    return noise, torch.ops.aten.rrelu_with_noise(self, noise, *settings[:3])


def rrelu_in_place_on_npu(self, noise, *settings):
    return torch.ops.aten.rrelu_with_noise_(self, noise, *settings[:3]), noise


op(
    "aclnnRReluWithNoise",
    lambda self, noise, *_: (noise, self),
    lambda make: (
        (make(s), make(s), 0.125, 0.5, training, *KEY) for s in SHAPES for training in (True, False)
    ),
    check=lambda got, _want, *arguments: assert_leaky(got[1], got[0], *arguments),
    client=rrelu_on_npu,
).twin(
    "aclnnInplaceRReluWithNoise",
    reference=lambda self, noise, *_: (self, noise),
    check=lambda got, _want, *arguments: assert_leaky(*got, *arguments),
    client=rrelu_in_place_on_npu,
)


def stateless(name, check, draw):
    def bad(make):
        outputs, attributes = [make((2,))], {"dtype": make.dtype}
        yield refused("shape", [3], [1], [0, 0], host(1, I32), attributes, outputs=outputs)
        yield refused("alg", [2], [1], [0, 0], host(2, I32), attributes, outputs=outputs, status=NOT_BUILT)

    op(
        name,
        lambda shape, *_, dtype: torch.zeros(shape, dtype=dtype),
        lambda make: [([40, 100], [1234], [0, 12], host(1, I32), {"dtype": make.dtype})],
        (F32, F16),
        check=lambda got, *_, **__: check(got),
        bad=bad,
        client=lambda shape, *_, dtype: draw(torch.empty(shape, dtype=dtype, device="npu")),
        client_mode="jit",
    )


stateless("StatelessRandomUniformV2", lambda got: check_uniform(got, None, None, 0, 1), torch.Tensor.uniform_)
stateless("StatelessRandomNormalV2", lambda got: assert_normal(got[0], 0, 1), torch.Tensor.normal_)
