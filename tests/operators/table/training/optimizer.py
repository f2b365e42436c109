"""Fused optimizer steps, and loss scaling for mixed precision."""

import math

import torch

from harness.dtypes import F32, I32, MODEL_FLOATS
from harness.entries import op
from harness.samples import SHAPES
from harness.tensors import host


def adam_states(make):
    for number, shape in enumerate(SHAPES):
        amsgrad, maximize = number % 2 == 1, number % 3 == 1
        state = make(shape), make(shape), make.positive(shape), make.positive(shape) if amsgrad else None
        yield (
            *state,
            make(shape),
            make.of(number, F32),
            0.125,
            0.875,
            0.96875,
            0.25,
            2**-20,
            amsgrad,
            maximize,
        )


def adamw(weight, mean, square, largest, gradient, taken, lr, beta1, beta2, decay, eps, amsgrad, maximize):
    lists = [weight], [gradient], [mean], [square], [largest] if amsgrad else [], [(taken + 1).float()]
    torch._fused_adamw_(
        *lists,
        lr=lr,
        beta1=beta1,
        beta2=beta2,
        weight_decay=decay,
        eps=eps,
        amsgrad=amsgrad,
        maximize=maximize,
    )
    return weight, mean, square, largest


op("aclnnApplyAdamWV2", adamw, adam_states, MODEL_FLOATS)


def sgd_states(make):
    for number in range(6):
        lists = ([make(shape) for shape in SHAPES[number::3]] for _ in range(3))
        scale = make.of(4.0, F32) if number % 2 else None
        yield *lists, scale, 0.25 * (number % 3), 0.875, 0.125, 0.5, number < 2, number == 2, number == 3


def sgd(weights, gradients, buffers, scale, *settings):
    names = "weight_decay", "momentum", "lr", "dampening", "nesterov", "maximize", "is_first_step"
    scale = scale if scale is None else scale.float()
    torch._fused_sgd_(weights, gradients, buffers, grad_scale=scale, **dict(zip(names, settings)))
    return weights, gradients, buffers


op("aclnnFusedSgd", sgd, sgd_states, MODEL_FLOATS)


def scaled_gradients(make):
    for already_found in (0.0, 1.0):
        for last in (1.0, math.inf, -math.inf, math.nan):
            gradients = [make((3, 5)), make.of([2.0, last]), make((0,)), make((67,))]
            yield gradients, make.of([already_found], F32), make.of([0.25], F32)


def unscale(gradients, found, inverse):
    found = found.float()
    torch._amp_foreach_non_finite_check_and_unscale_(gradients, found, inverse.float())
    return gradients, found


op("aclnnForeachNonFiniteCheckAndUnscale", unscale, scaled_gradients, MODEL_FLOATS)


def scales(make):
    for scale, streak, found in ((8.0, 0, 0.0), (8.0, 2, 0.0), (8.0, 2, 1.0), (3e38, 2, 0.0)):
        yield make.of([scale]), make.of([streak], I32), make.of([found]), 2.0, 0.5, 3


def update_scale(scale, streak, *arguments):
    scale, streak = scale.clone(), streak.clone()
    torch._amp_update_scale_(scale, streak, *arguments)
    return scale, streak


op("aclnnAmpUpdateScale", update_scale, scales, (F32,), widen=False)


def named_adam(name, reference, numbers, forms, on_npu, after=lambda _: []):
    """The inputs are the weights, both moments, some numbers, the gradient, and perhaps more numbers."""

    def samples(make):
        for shape, form in zip([(3, 5), (67,)], forms, strict=True):
            state = make(shape), make(shape), make.positive(shape)
            first, last = ([host(each, make.dtype) for each in part] for part in (numbers, after(shape)))
            yield *state, *first, make(shape), *last, form

    def client(weight, mean, square, *rest, **form):
        unused = {"max_grad_norm": None} if name == "ApplyAdamW" else {}
        return getattr(torch.ops.npu, on_npu).out(*rest, **form, **unused, out=(weight, mean, square))

    op(name, reference, samples, MODEL_FLOATS, client=client)


def moments(mean, square, gradient, beta1, beta2):
    return gradient.lerp(mean, beta1), gradient.square().lerp(square, beta2)


def tensorflow_adam(weight, mean, square, power1, power2, lr, beta1, beta2, eps, gradient, use_nesterov, **_):
    mean, square = moments(mean, square, gradient, beta1, beta2)
    push = gradient.lerp(mean, beta1) if use_nesterov else mean
    return weight - lr * math.sqrt(1 - power2) / (1 - power1) * push / (square.sqrt() + eps), mean, square


def second_adamw_step(weight, mean, square, _, __, lr, decay, beta1, beta2, eps, gradient, **form):
    state = weight.clone(), mean.clone(), square.clone(), None
    return adamw(*state, gradient, torch.tensor(1.0), lr, beta1, beta2, decay, eps, **form)[:3]


def bert_adam(weight, mean, square, lr, beta1, beta2, eps, gradient, most, norm, decay):
    mean, square = moments(mean, square, gradient * min(1, most / norm), beta1, beta2)
    return weight - lr * (mean / (square.sqrt() + eps) + decay * weight), mean, square


ADAM_NUMBERS = [0.5, 0.75, 0.125, 0.875, 0.96875, 2**-10]
ADAMW_NUMBERS = [0.875, 0.96875, 0.125, 0.25, 0.875, 0.96875, 2**-10]
ADAM_FORMS = [{"use_locking": flag, "use_nesterov": flag} for flag in (False, True)]
ADAMW_FORMS = [{"amsgrad": False, "maximize": flag} for flag in (False, True)]

named_adam("ApplyAdamD", tensorflow_adam, ADAM_NUMBERS, ADAM_FORMS, "npu_apply_adam")
named_adam("ApplyAdamW", second_adamw_step, ADAMW_NUMBERS, ADAMW_FORMS, "npu_apply_adam_w")
named_adam(
    "ApplyAdamV2",
    bert_adam,
    [0.125, 0.875, 0.96875, 2**-10],
    [{}, {}],
    "npu_bert_apply_adam",
    after=lambda shape: [1.5, len(shape), 0.25],
)


def adam_of_tensors(name, reference, numbers, forms, on_npu, unused=()):
    """The same for aclnn, whose numbers are in device memory, and whose flags come last."""

    def samples(make):
        for shape, form in zip([(3, 5), (67,)], forms, strict=True):
            state = make(shape), make(shape), make.positive(shape)
            yield *state, *(make.of([each]) for each in numbers), make(shape), *unused, *form.values()

    def stepped(*arguments):
        flags = dict(zip(forms[0], arguments[-2:], strict=True))
        return reference(*arguments[:3], *numbers, arguments[3 + len(numbers)], **flags)

    def client(*arguments):
        return getattr(torch.ops.npu, on_npu).out(*numbers, *arguments[3 + len(numbers) :], out=arguments[:3])

    op(name, stepped, samples, MODEL_FLOATS, chips=("950", "910B"), client=client)


adam_of_tensors("aclnnApplyAdam", tensorflow_adam, ADAM_NUMBERS, ADAM_FORMS, "npu_apply_adam")
adam_of_tensors("aclnnApplyAdamW", second_adamw_step, ADAMW_NUMBERS, ADAMW_FORMS, "npu_apply_adam_w", [None])
