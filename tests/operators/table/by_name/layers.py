"""By-name layers, which torch_npu takes for private formats and under JIT."""

import torch
from torch.nn import functional

from harness.accuracy import EXACT, NARROW_SUMS, SUMS
from harness.chips import current_chip
from harness.dtypes import F32, FLOATS, I32, MODEL_FLOATS, U16
from harness.entries import op, refused
from harness.library import NOT_BUILT
from harness.tensors import unspecified

aten = torch.ops.aten
EPSILON = 2**-10  # attributes travel as fp32


def named(name, reference, samples, dtypes=FLOATS, **fields):
    op(name, reference, samples, dtypes, **{"client_mode": "jit", "accuracy": SUMS, **fields})


def rounded_as_the_chip(*_, **__):
    return NARROW_SUMS if current_chip() in ("910", "310P") else SUMS


def on_cube(name, reference, samples, **fields):
    named(name, reference, samples, accuracy=rounded_as_the_chip, **fields)


def products(first, second, batch=(), bias=True):
    def samples(make):
        for a, b in ((False, False), (True, False), (False, True), (True, True)):
            x1, x2 = make((*batch, *((5, 3) if a else (3, 5)))), make((*batch, *((4, 5) if b else (5, 4))))
            yield x1, x2, *([make((4,))] if bias and a != b else []), {first: a, second: b}

    return samples


def product(x1, x2, bias=None, **transposes):
    a, b = transposes.values()
    factors = x1.mT if a else x1, x2.mT if b else x2
    return torch.matmul(*factors) if bias is None else torch.addmm(bias, *factors)


def linear(x1, x2, bias=None, **_):
    return torch.ops.npu.npu_linear(x1, x2, bias)


TRANSPOSES = "transpose_x1", "transpose_x2"
on_cube("MatMul", product, products(*TRANSPOSES))
on_cube(
    "MatMulV2",
    product,
    products(*TRANSPOSES),
    client=linear,
    client_when=lambda *_, transpose_x1, transpose_x2: transpose_x2 and not transpose_x1,
)
on_cube("BatchMatMul", product, products("adj_x1", "adj_x2", batch=(2,), bias=False))


# Shapes of x and the filter, then strides, pads, dilations and groups.
FILTERINGS = [
    ((2, 3, 7, 6), (4, 3, 3, 3), [1, 1], [1, 1], [1, 1], 1),
    ((1, 4, 9, 11), (6, 2, 3, 2), [2, 3], [2, 0], [1, 2], 2),
    ((2, 18, 4, 3), (17, 18, 1, 1), [1, 1], [0, 0], [1, 1], 1),
    ((2, 4, 4, 6, 5), (6, 2, 2, 3, 1), [1, 2, 3], [1, 1, 0], [2, 1, 1], 2),
]


def filterings(make, axes=2):
    """x, the filter, the gradient of y, and the attributes."""
    for x, weight, stride, padding, dilation, groups in FILTERINGS:
        if len(stride) != axes:
            continue
        pads = [pad for pad in padding for _ in range(2)]
        lists = {"strides": [1, 1, *stride], "pads": pads, "dilations": [1, 1, *dilation]}
        attributes = {**lists, "groups": groups, "data_format": "NCHW" if axes == 2 else "NCDHW"}
        y = convolve(torch.zeros(x), torch.zeros(weight), **attributes)
        yield make(x), make(weight), make(y.shape), attributes


def convolve(x, weight, bias=None, *, strides, pads, dilations, groups, **_):
    function = functional.conv2d if x.dim() == 4 else functional.conv3d
    return function(x, weight, bias, strides[2:], pads[::2], dilations[2:], groups)


def gradient(forward, x, grad):
    """By autograd, which on the npu reaches the client's own backward."""
    x = x.detach().requires_grad_()
    with torch.autograd.set_multithreading_enabled(False):  # autograd's thread keeps its first JIT mode
        return torch.autograd.grad(forward(x), x, grad)[0]


def bad_convolutions(make):
    x, weight, y, attributes = next(filterings(make))
    yield refused("strides", x, weight, {**attributes, "strides": [2, 1, 1, 1]}, outputs=[y])
    yield refused("uneven", x, weight, {**attributes, "pads": [0, 2, 1, 1]}, outputs=[y], status=NOT_BUILT)
    yield refused("NHWC", x, weight, {**attributes, "data_format": "NHWC"}, outputs=[y], status=NOT_BUILT)
    yield refused("shape", x, weight, attributes, outputs=[x])


def transposings(make, axes):
    for y, weight, x, settings in filterings(make, axes):
        least = convolve_transposed(
            None, torch.zeros(x.shape), torch.zeros(weight.shape), **settings, output_padding=[0] * x.dim()
        )
        extra = [0, 0, *(whole - part for whole, part in zip(y.shape[2:], least.shape[2:], strict=True))]
        yield list(y.shape), x, weight, make(y.shape[1:2]), {**settings, "output_padding": extra}


def convolve_transposed(
    _size, x, weight, bias=None, *, strides, pads, dilations, groups, output_padding, **_
):
    function = functional.conv_transpose2d if x.dim() == 4 else functional.conv_transpose3d
    return function(x, weight, bias, strides[2:], pads[::2], output_padding[2:], groups, dilations[2:])


def convolutions(axes):
    on_cube(
        f"Conv{axes}D",
        convolve,
        lambda make: ((x, w, make(w.shape[:1]), settings) for x, w, _, settings in filterings(make, axes)),
        bad=bad_convolutions if axes == 2 else None,
    )
    on_cube(
        f"Conv{axes}DBackpropInput",
        lambda size, w, dy, **settings: gradient(lambda x: convolve(x, w, **settings), w.new_zeros(size), dy),
        lambda make: ((list(x.shape), w, dy, settings) for x, w, dy, settings in filterings(make, axes)),
    )
    on_cube(
        f"Conv{axes}DBackpropFilter",
        lambda x, size, dy, **settings: gradient(lambda w: convolve(x, w, **settings), x.new_zeros(size), dy),
        lambda make: ((x, list(w.shape), dy, settings) for x, w, dy, settings in filterings(make, axes)),
    )
    on_cube(f"Conv{axes}DTranspose", convolve_transposed, lambda make: transposings(make, axes))


convolutions(2)
convolutions(3)

WINDOWS = [([2, 2], [2, 2], [0, 0], False), ([3, 2], [2, 1], [1, 0], True)]
IMAGES = (2, 3, 8, 7)


def max_pool(x, *, ksize, strides, pads, ceil_mode, **dilation):
    (dilation,) = dilation.values()
    return functional.max_pool2d(x, ksize[1:3], strides[1:3], pads[1:3], dilation[1:3], ceil_mode)


def max_poolings(make, dilation="dilation"):
    for *lists, ceil_mode in WINDOWS:
        settings = zip(("ksize", "strides", "pads", dilation), [*lists, [1, 1]], strict=True)
        yield make.distinct((1, 3, 8, 7)), {**{k: [1, *v, 1] for k, v in settings}, "ceil_mode": ceil_mode}


def max_pool_gradients(make):
    for x, settings in max_poolings(make, "dilations"):
        yield x, make(max_pool(x.float(), **settings).shape), make((1, 3, 4, 2)), settings


named(
    "MaxPoolWithArgmaxV1",
    lambda x, **settings: (max_pool(x, **settings), unspecified((1, 3, 4, 2), U16)),
    max_poolings,
    accuracy=EXACT,
    client=max_pool,
)
named(
    "MaxPoolGradWithArgmaxV1",
    lambda x, grad, _, **settings: gradient(lambda x: max_pool(x, **settings), x, grad),
    max_pool_gradients,
)


def average_pool(x, *, ksize, strides, pads, ceil_mode, exclusive, divisor_override=None):
    return functional.avg_pool2d(
        x, ksize[2:], strides[2:], pads[::2], ceil_mode, not exclusive, divisor_override
    )


def average_poolings(make):
    for size, stride, (top, left), ceil_mode in WINDOWS:
        lists = {"ksize": [1, 1, *size], "strides": [1, 1, *stride], "pads": [top, top, left, left]}
        for exclusive in (False, True):
            yield make(IMAGES), {**lists, "ceil_mode": ceil_mode, "exclusive": exclusive}


def average_pool_gradients(make):
    for x, settings in average_poolings(make):
        yield list(x.shape), make(average_pool(x.float(), **settings).shape), settings


def with_divisor(make):
    yield from average_poolings(make)
    x, settings = next(average_poolings(make))
    yield x, {**settings, "divisor_override": 3}


named("AvgPoolV2", average_pool, with_divisor)
named(
    "AvgPoolV2Grad",
    lambda size, dy, **settings: gradient(lambda x: average_pool(x, **settings), dy.new_zeros(size), dy),
    average_pool_gradients,
)
named(
    "AdaptiveAvgPool2d",
    functional.adaptive_avg_pool2d,
    lambda make: ((make(IMAGES), {"output_size": size}) for size in ([3, 2], [1, 5])),
)
named(
    "AdaptiveAvgPool2dGrad",
    lambda dy, orig_input_shape: aten._adaptive_avg_pool2d_backward(dy, dy.new_zeros(orig_input_shape)),
    lambda make: ((make((2, 3, *size)), {"orig_input_shape": list(IMAGES)}) for size in ([3, 2], [1, 5])),
)

OTHER_AXES = (0, 2, 3)
STEP = "the client calls it only as one step of batch norm, which tests/chips/test_models.py runs"


def batches(make):
    """x, its gradient, a gain, a bias, and its true statistics, which are fp32."""
    for shape in ((4, 3, 5, 2), (3, 19, 1, 1)):
        x = make(shape)
        variance, mean = torch.var_mean(x.float(), OTHER_AXES, correction=0)
        yield x, make(shape), make(shape[1:2], F32), make(shape[1:2], F32), mean, variance + 0.5


def batch_norm(name, reference, arguments, attributes=None, **fields):
    def samples(make):
        return ((*arguments(*batch), {"epsilon": EPSILON, **(attributes or {})}) for batch in batches(make))

    named(name, reference, samples, MODEL_FLOATS, **fields)


def sums(x, **_):
    return x.sum(OTHER_AXES), x.square().sum(OTHER_AXES)


def update(x, _sum, _squares, gain, bias, mean, variance, *, factor, epsilon):
    y = functional.batch_norm(x, mean, variance, gain, bias, True, factor, epsilon)
    return y, mean, variance, x.mean(OTHER_AXES), x.var(OTHER_AXES, correction=0)


def backward(dy, x, gain, mean, variance, epsilon, training):
    rstd = (variance + epsilon).rsqrt()
    return aten.native_batch_norm_backward(
        dy, x, gain, mean, variance, mean, rstd, training, epsilon, [True] * 3
    )


def with_parameter_gradients(x, dy, gain, _, mean, variance):
    _, of_gain, of_bias = backward(dy.float(), x.float(), gain, mean, variance, EPSILON, True)
    return dy, x, of_gain, of_bias, gain, mean, variance


batch_norm(
    "BNInfer",
    lambda x, gain, bias, mean, variance, epsilon: functional.batch_norm(
        x, mean, variance, gain, bias, eps=epsilon
    ),
    lambda x, _, *rest: (x, *rest),
)
batch_norm("BNTrainingReduce", sums, lambda x, *_: (x,), out=F32, no_client=STEP)
batch_norm(
    "BNTrainingUpdate",
    update,
    lambda x, _, *rest: (x, *sums(x.float()), *rest),
    {"factor": 0.25},
    out=(None, F32, F32, F32, F32),
    when=lambda x, *_, **__: x.size(2) > 1,  # a variance from three values and their squares can cancel
    no_client=STEP,
)
batch_norm(
    "BNTrainingUpdateGrad",
    lambda dy, x, mean, variance, epsilon: backward(dy, x, mean, mean, variance, epsilon, True)[1:],
    lambda x, dy, _, __, mean, variance: (dy, x, mean, variance),
    out=F32,
    no_client=STEP,
)
batch_norm(
    "BNTrainingReduceGrad",
    lambda dy, x, _, __, gain, mean, variance, epsilon: backward(dy, x, gain, mean, variance, epsilon, True)[
        0
    ],
    with_parameter_gradients,
    no_client=STEP,
)
batch_norm(
    "BNInferGrad",
    lambda dy, gain, variance, epsilon: backward(dy, dy, gain, gain, variance, epsilon, False)[0],
    lambda _, dy, gain, __, ___, variance: (dy, gain, variance),
    no_client=STEP,
)


def rows(make):
    return ((make((3, 4, 5)), {"axes": [axis]}) for axis in (0, 1, -1))


named("SoftmaxV2", lambda x, axes: x.softmax(*axes), rows)
named(
    "SoftmaxGrad",
    lambda y, grad, axes: aten._softmax_backward_data(grad, y, *axes, y.dtype),
    lambda make: ((x.softmax(*given["axes"]), make(x.shape), given) for x, given in rows(make)),
)
named("LogSoftmaxV2", lambda x, axes: x.log_softmax(*axes), rows)
named(
    "LogSoftmaxGrad",
    lambda grad, y, axis: aten._log_softmax_backward_data(grad, y, *axis, y.dtype),
    lambda make: (
        (make(x.shape), x.log_softmax(*given["axes"]), {"axis": given["axes"]}) for x, given in rows(make)
    ),
)

REDUCTIONS = ["none", "mean", "sum"]


def scores(make):
    for reduction in REDUCTIONS:
        yield (
            make((9, 5)),
            make.index((9,), 5, I32),
            make.positive((5,)),
            {"reduction": reduction, "ignore_index": 1},
        )


def score_gradients(make):
    for x, target, weight, settings in scores(make):
        grad = make(target.shape if settings["reduction"] == "none" else ())
        yield x, grad, target, weight, make.positive(()), settings


def nll_loss(x, target, weight, reduction, ignore_index):
    return aten.nll_loss_forward(x, target.long(), weight, REDUCTIONS.index(reduction), ignore_index)


def nll_loss_gradient(x, grad, target, weight, total, reduction, ignore_index):
    return aten.nll_loss_backward(
        grad, x, target.long(), weight, REDUCTIONS.index(reduction), ignore_index, total
    )


named("NLLLoss", nll_loss, scores)
named("NLLLossGrad", nll_loss_gradient, score_gradients)
