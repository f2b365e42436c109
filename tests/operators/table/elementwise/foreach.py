"""One operation on each tensor of a list."""

import torch

from harness.accuracy import ELEMENTWISE, EXACT, NARROW_SUMS, SUMS
from harness.dtypes import F16, I8, MODEL_FLOATS
from harness.entries import faults, op, refused
from harness.samples import NONEMPTY_SHAPES, each, extended, listed, within

ROUNDINGS = {1: "round", 2: "floor", 3: "ceil", 5: "trunc", 7: "frac"}
FUNCTIONS = (
    "abs neg sign reciprocal sqrt exp expm1 log log1p log2 log10 sin cos tan "
    "asin acos atan sinh cosh tanh sigmoid erf erfc"
)


def tensors(count):
    return lambda make: (tuple(make.positive(shape) for _ in range(count)) for shape in NONEMPTY_SHAPES)


def foreach(name, reference, client, samples, numbers=False, **fields):
    op(
        f"aclnnForeach{name}",
        each(reference),
        listed(samples, numbers),
        MODEL_FLOATS,
        client=client,
        **fields,
    )


def with_tensor(name, reference, count, number, dtype=None, **fields):
    """An older form, which takes its number in a tensor."""
    samples = extended(listed(tensors(count)), lambda make: make.of(number, dtype))
    op(
        f"aclnnForeach{name}",
        lambda *arguments: each(reference)(*arguments[:-1], arguments[-1].item()),
        samples,
        MODEL_FLOATS,
        no_client="the client prefers the V2 form",
        **fields,
    )


def keyword(function, name):
    return lambda *arguments: function(*arguments[:-1], **{name: arguments[-1]})


def in_steps(first, *_):
    """test_halves.py has the exact values."""
    return NARROW_SUMS if first[0].dtype == F16 else ELEMENTWISE


def unequal_lists(make):
    yield refused("x2", [make((3,)), make((3,))], [make((3,))], [make((3,)), make((3,))])


for name in ("Add", "Sub", "Mul", "Div", "Maximum", "Minimum", "Pow"):
    single = getattr(torch, {"Maximum": "clamp_min", "Minimum": "clamp_max"}.get(name, name.lower()))
    many = getattr(torch, f"_foreach_{name.lower()}")
    if name in ("Add", "Sub"):
        foreach(
            f"{name}ListV2",
            keyword(single, "alpha"),
            keyword(many, "alpha"),
            extended(tensors(2), 1.5),
            accuracy=in_steps,
        )
        with_tensor(f"{name}List", keyword(single, "alpha"), 2, 1.5, accuracy=in_steps)
    else:
        foreach(f"{name}List", single, many, tensors(2), bad=unequal_lists)
    with_tensor(f"{name}Scalar", single, 1, 1.5)
    foreach(f"{name}ScalarV2", single, many, extended(tensors(1), 1.5))
    foreach(f"{name}ScalarList", single, many, extended(tensors(1), lambda make: make.number()), numbers=True)

op(
    "aclnnForeachPowScalarAndTensor",
    lambda base, exponents: [base**exponent for exponent in exponents],
    lambda make: ((1.5, exponents) for (exponents,) in listed(tensors(1))(make)),
    MODEL_FLOATS,
    client=torch._foreach_pow,
)
for name in ("addcmul", "addcdiv"):
    single, many = keyword(getattr(torch, name), "value"), getattr(torch, f"_foreach_{name}")
    foreach(f"{name.title()}ScalarV2", single, many, extended(tensors(3), 1.5), accuracy=in_steps)
    with_tensor(f"{name.title()}Scalar", single, 3, 1.5, accuracy=in_steps)
    op(
        f"aclnnForeach{name.title()}ScalarList",
        lambda *arguments, many=many: many(*arguments[:-1], arguments[-1].cpu()),
        lambda make: ((*lists, make((len(lists[0]),))) for lists in listed(tensors(3))(make)),
        MODEL_FLOATS,
        accuracy=in_steps,
    )
foreach("LerpScalar", torch.lerp, torch._foreach_lerp, extended(tensors(2), 0.125))
foreach("LerpList", torch.lerp, torch._foreach_lerp, tensors(3))
for name in FUNCTIONS.split():
    foreach(name.capitalize(), getattr(torch, name), getattr(torch, f"_foreach_{name}"), within(0.05, 0.95))
for order in (1.0, 2.0):
    foreach("Norm", torch.linalg.vector_norm, torch._foreach_norm, extended(tensors(1), order), accuracy=SUMS)


def copied(sources):
    targets = [torch.empty_like(source) for source in sources]
    torch._foreach_copy_(targets, sources)
    return targets


def zeroed(targets):
    torch._foreach_zero_(targets)
    return targets


foreach("Copy", torch.clone, copied, tensors(1), accuracy=EXACT)
foreach("ZeroInplace", torch.zeros_like, zeroed, tensors(1), accuracy=EXACT, fills=True)


def rounded(x, mode):
    return getattr(torch, ROUNDINGS[mode])(x)


def unknown_modes(make):
    yield faults("roundMode", [make((3,))], make.of(4, I8), [make((3,))])


for mode in ROUNDINGS:
    with_tensor("RoundOffNumber", rounded, 1, mode, I8, accuracy=EXACT, bad=unknown_modes)
    foreach(
        "RoundOffNumberV2",
        rounded,
        lambda xs, mode: getattr(torch, f"_foreach_{ROUNDINGS[mode]}")(xs),
        extended(tensors(1), mode),
        accuracy=EXACT,
    )
