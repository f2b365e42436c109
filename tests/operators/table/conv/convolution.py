from dataclasses import dataclass

import torch

from harness.accuracy import NARROW_SUMS, SUMS
from harness.dtypes import FLOATS, I64
from harness.entries import faults, op, refused

KEEP_DTYPE, USE_HF32 = 0, 3


@dataclass
class Layer:
    input: tuple
    weight: tuple
    stride: tuple = (1,)
    padding: tuple = (0,)
    dilation: tuple = (1,)
    output_padding: tuple | None = None  # a transposed layer has one
    groups: int = 1

    def settings(self):
        axes = len(self.input) - 2
        lists = self.stride, self.padding, self.dilation, self.output_padding or (0,)
        stride, padding, dilation, extra = (list(each) * (axes // len(each)) for each in lists)
        return stride, padding, dilation, self.output_padding is not None, extra, self.groups

    def output(self):
        return torch.convolution(
            torch.zeros(self.input), torch.zeros(self.weight), None, *self.settings()
        ).shape


LAYERS = [
    Layer((2, 3, 7, 6), (4, 3, 3, 3), padding=(1,)),
    Layer((3, 5, 4, 3), (7, 5, 1, 1)),
    Layer((2, 4, 7, 8), (3, 4, 1, 1), stride=(2,)),
    Layer((1, 4, 9, 11), (6, 2, 3, 2), stride=(2, 3), padding=(3, 0), dilation=(1, 2), groups=2),
    Layer((2, 3, 13), (6, 1, 4), stride=(2,), padding=(2,), dilation=(4,), groups=3),
    Layer((2, 2, 4, 5, 3), (3, 2, 2, 3, 1), stride=(1, 2, 1), padding=(1, 1, 0)),
    Layer((2, 4, 3, 4), (4, 3, 3, 2), stride=(2,), padding=(1, 0), output_padding=(1, 0), groups=2),
    Layer((1, 2, 5), (2, 3, 2), dilation=(3,), output_padding=(2,)),
    Layer((2, 4, 3, 2), (4, 2, 1, 1), output_padding=(0,), groups=2),
    Layer((0, 3, 5, 5), (2, 3, 3, 3)),
    Layer((3, 33, 19, 20), (3, 33, 3, 3), padding=(1,)),  # several tiles and partial sums
]


def forward(make):
    for index, layer in enumerate(LAYERS):
        bias = None if index % 3 == 1 else make((layer.output()[1],))
        yield make(layer.input), make(layer.weight), bias, *layer.settings(), KEEP_DTYPE
    yield make((1, 2, 5, 5)), make((3, 2, 2, 2)), None, *LAYERS[0].settings(), USE_HF32


def backward(make):
    def sample(layer, mask, mode=KEEP_DTYPE):
        tensors = make(layer.output()), make(layer.input), make(layer.weight)
        return *tensors, [layer.output()[1]], *layer.settings(), mask, mode

    for layer in LAYERS:
        yield sample(layer, [True] * 3)
    yield sample(LAYERS[0], [False, True, False], USE_HF32)
    yield sample(LAYERS[0], [True, False, True])


def bad_layers(make):
    def call(fragment, weight=(4, 2, 3), bias=(4,), out=(1, 4, 3), stride=1, extra=None, groups=1):
        settings = [stride], [0], [1], extra is not None, [extra or 0], groups
        return refused(fragment, make((1, 2, 5)), make(weight), make(bias), *settings, make(out), KEEP_DTYPE)

    yield call("channels", weight=(4, 3, 3))
    yield call("does not fit", weight=(4, 2, 6))
    yield call("bias", bias=(3,))
    yield call("output", out=(1, 4, 4))
    yield call("stride", stride=0)
    yield call("groups", groups=0)
    yield call("groups", weight=(3, 1, 3), groups=2)
    yield call("outputPadding", weight=(2, 4, 3), extra=1)


def huge_integers(make):
    x, weight = make.of([[[2**27 + 1]]]), make.of([[[2**27 + 1]]])
    yield faults("fp64", x, weight, None, [1], [0], [1], False, [0], 1, make((1, 1, 1)), KEEP_DTYPE)


def in_fp64(*arguments):
    """PyTorch's CPU back end cannot dilate integers."""
    return torch.convolution(*(a.double() if torch.is_tensor(a) else a for a in arguments)).long()


def on_npu(function):
    """The client takes cubeMathType from a switch."""

    def call(*arguments):
        before = torch.npu.conv.allow_hf32
        torch.npu.conv.allow_hf32 = arguments[-1] == USE_HF32
        try:
            return function(*arguments[:-1])
        finally:
            torch.npu.conv.allow_hf32 = before

    return call


def gradients(*arguments):
    results = torch.ops.aten.convolution_backward(*arguments)
    return tuple(result if wanted else None for result, wanted in zip(results, arguments[-1], strict=True))


def convolution(name, function, samples, dtypes=FLOATS, **fields):
    op(
        name,
        lambda *arguments: function(*arguments[:-1]),
        samples,
        dtypes,
        accuracy=lambda *arguments: SUMS if arguments[-1] == KEEP_DTYPE else NARROW_SUMS,
        client=on_npu(function),
        **fields,
    )


convolution("aclnnConvolution", torch.convolution, forward, bad=bad_layers)
op(
    "aclnnConvolution",
    lambda x, weight, bias, *_: torch.conv2d(x, weight, bias, padding=(1, 2)),
    lambda make: [
        (
            make((1, 2, 5, 5)),
            make((3, 2, 2, 2)),
            make((3,)),
            [1, 1],
            [1, 1, 2, 2],
            [1, 1],
            False,
            [0, 0],
            1,
            KEEP_DTYPE,
        )
    ],
    FLOATS,
    accuracy=NARROW_SUMS,
    client=lambda x, weight, bias, *_: torch._nnpack_spatial_convolution(x, weight, bias, (1, 2)),
)
convolution(
    "aclnnConvolution",
    lambda *arguments: in_fp64(*arguments) if arguments[0].is_cpu else torch.convolution(*arguments),
    forward,
    (I64,),
    bad=huge_integers,
)
convolution("aclnnConvolutionBackward", gradients, backward)


def depthwise_layers(make):
    yield make((2, 3, 6, 7)), make((6, 1, 3, 2)), [3, 2], make((6,)), [2, 1], [1, 0], [1, 2], KEEP_DTYPE
    yield make((1, 4, 5, 5)), make((4, 1, 3, 3)), [3, 3], None, [1, 1], [1, 1], [1, 1], USE_HF32


def depthwise(x, weight, kernel, bias, *settings):
    if x.is_cpu:
        return torch.conv2d(x, weight, bias, *settings, x.shape[1])
    return torch.ops.aten._conv_depthwise2d(x, weight, kernel, bias, *settings)


def time_major_layers(make):
    yield make((7, 2, 3)), make((3, 3, 4)), make((4,)), 0, KEEP_DTYPE
    yield make((2, 1, 5)), make((4, 5, 2)), make((2,)), 2, USE_HF32


def time_major_gradients(make):
    for x, weight, bias, pad, mode in time_major_layers(make):
        yield make((len(x) + 2 * pad - len(weight) + 1, x.shape[1], len(bias))), x, weight, bias, pad, mode


convolution("aclnnConvDepthwise2d", depthwise, depthwise_layers)
convolution("aclnnConvTbc", torch.conv_tbc, time_major_layers)
convolution("aclnnConvTbcBackward", torch.ops.aten.conv_tbc_backward, time_major_gradients)
