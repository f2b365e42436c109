"""PyTorch's modules, forward and backward through torch_npu, against the same modules in fp64 on the host."""

import copy
import itertools

import pytest
import torch
from torch import nn
from torch.nn.utils import rnn

from harness import client
from harness.accuracy import NARROW_SUMS, SUMS, assert_close
from harness.processes import run_fresh

LENGTHS = [2, 5, 4]


def flattened(results):
    return [results] if torch.is_tensor(results) else [leaf for each in results for leaf in flattened(each)]


def plain(module, x):
    return flattened(module(x))


def packed(module, x):
    """An LSTM takes torch_npu's packing, which keeps the padding, and whose gradient is wrong."""
    y, last = module(rnn.pack_padded_sequence(x.detach(), LENGTHS, enforce_sorted=False))
    # torch_npu passes on no gradient of the last states of a packed sequence's reverse direction.
    last = [state.detach() if module.bidirectional else state for state in flattened(last)]
    return [rnn.pad_packed_sequence(y)[0], *last]


def packed_on_host(module, x):
    """The other layers take PyTorch's packing."""
    y, last = module(rnn.pack_padded_sequence(x.cpu(), LENGTHS, enforce_sorted=False).to(x.device))
    return [y.data, last]


def results_and_gradients(module, x, call):
    x = x.detach().requires_grad_()
    results = call(module, x)
    loss = sum((result.float() if result.is_npu else result).square().sum() for result in results)
    gradients = torch.autograd.grad(loss, [x, *module.parameters()], materialize_grads=True)
    return [each.detach().cpu() for each in (*results, *gradients)]


def compare(module, shape, call=plain, dtype=torch.float32):
    module, x = module.to(dtype), torch.randn(shape).to(dtype)
    want = results_and_gradients(copy.deepcopy(module).double(), x.double(), call)
    got = results_and_gradients(module.npu(), x.npu(), call)
    accuracy = SUMS if dtype == torch.float32 else NARROW_SUMS
    for index, pair in enumerate(zip(got, want, strict=True)):
        assert_close(*pair, accuracy, [x], name=f"result {index} of {module}, {call.__name__}")


def check_recurrent_layers():
    client.start()
    torch.manual_seed(0)
    both = (False, True)
    for kind, layers, bias, two_ways in itertools.product((nn.LSTM, nn.GRU, nn.RNN), (1, 2, 3), both, both):
        settings = {"num_layers": layers, "bias": bias, "bidirectional": two_ways}
        compare(kind(4, 6, batch_first=layers == 2, **settings), (5, 3, 4))
        if layers < 3:  # torch_npu runs no deeper LSTM on packed sequences
            compare(kind(4, 6, **settings), (5, 3, 4), packed if kind is nn.LSTM else packed_on_host)
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        for kind in (nn.LSTM, nn.GRU, nn.RNN):
            compare(kind(4, 6), (5, 4), dtype=dtype)
            compare(kind(4, 6, 2, bidirectional=True), (5, 3, 4), dtype=dtype)
    for kind, bias in itertools.product((nn.LSTMCell, nn.GRUCell, nn.RNNCell), both):
        compare(kind(4, 6, bias), (3, 4))


def check_convolutions():
    client.start()
    torch.manual_seed(0)
    signal, frames = torch.randn(2, 1, 256), torch.randn(3, 1, 64)  # not rounded, although HF32 is allowed
    want = torch.conv1d(signal.double(), frames.double(), stride=64)
    assert_close(torch.conv1d(signal.npu(), frames.npu(), stride=64).cpu(), want, SUMS, [frames])
    torch.npu.conv.allow_hf32 = False
    for axes, groups in itertools.product((1, 2, 3), (1, 2, 4)):
        settings = {"stride": 2, "padding": 1, "dilation": groups % 3, "groups": groups}
        shape = (2, 4, *(5, 6, 7)[-axes:])
        compare(getattr(nn, f"Conv{axes}d")(4, 8, 3, **settings), shape)
        compare(getattr(nn, f"ConvTranspose{axes}d")(4, 8, 3, output_padding=1, **settings), shape)


def check_hf32_by_name():
    torch_npu = client.start()
    x, weight = torch.randn(2, 8, 9, 9).npu(), torch.randn(4, 8, 3, 3).npu()
    results = []
    for allowed in True, False:
        torch.npu.conv.allow_hf32 = allowed
        results.append(torch_npu.npu_conv2d(x, weight, None, [1, 1], [0, 0], [1, 1], 1).cpu())
        assert torch.equal(results[-1], torch.conv2d(x, weight).cpu())
    assert not torch.equal(*results)


def test_a_convolution_by_name_follows_allow_hf32():
    run_fresh(check_hf32_by_name)


@pytest.mark.parametrize("check", [check_recurrent_layers, check_convolutions])
def test_modules_train(check):
    run_fresh(check)
