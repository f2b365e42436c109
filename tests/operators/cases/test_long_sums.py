"""Every route that accumulates, on long axes and on offset data, against fp64.

Errors must not grow with the length: adding these terms one by one would cost many thousands of roundings.
"""

import pytest
import torch
from torch.nn import functional as F

from harness.processes import Worker

ROUNDINGS = 256  # of the largest element
CPU_ERRORS = 4  # for norms of offset data, whose mean no fp32 number is near


def uniform(*shape):
    return torch.rand(shape)


def constant(*shape):
    """Its rounding errors all lean one way."""
    return torch.full(shape, 0.1234567)


def offset(*shape):
    return torch.randn(shape) * 1000 + 1.7e9


def gradients(function):
    """Those of all floating inputs but the last, which is the result's."""

    def backward(*inputs):
        leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs[:-1]]
        wanted = [x for x in leaves if x.requires_grad]
        return torch.autograd.grad(function(*leaves), wanted, inputs[-1])

    return backward


def few_places(*shape):
    return torch.randint(3, shape)


def table(x, *shape):
    return x.new_zeros(shape)


def attend(query, key, value):
    return F.scaled_dot_product_attention(query, key, value)


def batch_norm(x, weight=None, bias=None):
    return F.batch_norm(x, None, None, weight, bias, training=True)


def batch_norm_gradients(x, weight, bias, dy):
    """The weight's gradient would cancel to almost nothing, if dy did not follow x."""
    return gradients(batch_norm)(x, weight, bias, dy + x)


def running_statistics(x):
    mean, variance = table(x, x.shape[1]), table(x, x.shape[1])
    F.batch_norm(x, mean, variance, training=True, momentum=1.0)
    return mean, variance


def conv(groups=1, stride=1):
    return lambda x, w, b=None: F.conv2d(x, w, b, stride=stride, groups=groups)


N = 1 << 21
SUMS = {
    "narrow product": (lambda x: x.T @ x, (N, 3)),
    "narrow product of rows": (lambda x: x @ x.T, (3, N)),
    "wide product": (lambda x: x.T @ x, (N, 12)),
    "rows by a wide matrix": (torch.mm, (2, 16000), (16000, 64)),
    "product with a bias": (torch.addmm, (5,), (2, N), (N, 5)),
    "batch of products": (torch.bmm, (2, 2, N), (2, N, 2)),
    "sum of products": (torch.addbmm, (2, 2), (N // 8, 2, 4), (N // 8, 4, 2)),
    "matrix by vector": (torch.mv, (2, N), (N,)),
    "transpose by vector": (lambda a, x: torch.mv(a.T, x), (N, 2), (N,)),
    "dot": (torch.dot, (4 * N,), (4 * N,)),
    "linear backward": (gradients(F.linear), (N, 3), (2, 3), (2,), (N, 2)),
    "sum": (torch.sum, (4 * N,)),
    "sum of columns": (lambda x: x.sum(0), (N, 9)),
    "sum of strided axes": (lambda x: x[:, :, ::2].sum((0, 2)), (N // 8, 3, 6)),
    "mean": (lambda x: x.mean(0), (N, 2)),
    "norms": (lambda x: [x.norm(p) for p in (1, 2, 3)], (N,)),
    "norms of a list": (lambda x: torch._foreach_norm([x]), (N,)),
    "cumsum": (lambda x: x.cumsum(0), (N, 2)),
    "logsumexp": (lambda x: x.logsumexp(0), (N, 2)),
    "softmax": (lambda x: x.softmax(1), (2, N)),
    "softmax of columns": (lambda x: x.softmax(0), (N // 4, 16)),
    "log_softmax of columns": (lambda x: x.log_softmax(0), (N // 4, 16)),
    "distances": (lambda x, y: torch.cdist(x, -y, 1), (2, N), (2, N)),
    "mse_loss": (lambda x: F.mse_loss(x, -x), (N,)),
    "nll_loss": (lambda x: F.nll_loss(x, few_places(N).to(x.device)), (N, 3)),
    "rms_norm": (lambda x: F.rms_norm(x, (N,), eps=1e-6), (2, N)),
    "index_add": (lambda x: table(x, 3, 2).index_add(0, few_places(N).to(x.device), x), (N, 2)),
    "scatter_add": (lambda x: table(x, 3).scatter_add(0, few_places(N).to(x.device), x), (N,)),
    "index_put": (lambda x: table(x, 3).index_put([few_places(N).to(x.device)], x, True), (N,)),
    "bincount": (lambda x: few_places(N).to(x.device).bincount(x), (N,)),
    "embedding backward": (
        gradients(lambda w: F.embedding(few_places(N // 4).to(w.device), w)),
        (3, 8),
        (N // 4, 8),
    ),
    "embedding_bag": (lambda w: F.embedding_bag(few_places(2, N // 4).to(w.device), w), (3, 8)),
    "global average": (lambda x: F.adaptive_avg_pool2d(x, 1), (1, 2, 1024, 1024)),
    "wide average": (lambda x: F.adaptive_avg_pool2d(x, (2, 3)), (1, 2, 1024, 1024)),
    "long average": (lambda x: F.adaptive_avg_pool1d(x, 2), (1, 2, N)),
    "upsampling backward": (gradients(lambda x: F.interpolate(x, N, mode="linear")), (1, 1, 2), (1, 1, N)),
    "padding backward": (gradients(lambda x: F.pad(x, (N, 0), "replicate")), (1, 1, 2), (1, 1, N + 2)),
    "deep convolution": (conv(), (1, 1 << 17, 3, 3), (2, 1 << 17, 3, 3)),
    "convolution backward": (gradients(conv()), (4, 2, 512, 512), (3, 2, 2, 2), (3,), (4, 3, 511, 511)),
    "convolution backward of many": (gradients(conv()), (N // 16, 2, 2, 2), (4, 2, 2, 2), (N // 16, 4, 1, 1)),
    "depthwise backward": (gradients(conv(2)), (8, 2, 512, 512), (2, 1, 3, 3), (8, 2, 510, 510)),
    "attention": (attend, (1, 1, 32, 16), (1, 1, N // 8, 16), (1, 1, N // 8, 16)),
    "attention of one query": (attend, (1, 1, 1, 16), (1, 1, N // 8, 16), (1, 1, N // 8, 16)),
}
NORMS = {
    "layer_norm": (lambda x: F.layer_norm(x, (N,)), (2, N)),
    "group_norm": (lambda x: F.group_norm(x, 1), (2, 2, N // 2)),
    "batch_norm": (batch_norm, (N // 4, 3)),
    "batch_norm of images": (batch_norm, (16, 2, 256, 256)),
    "running statistics": (running_statistics, (N // 4, 3)),
}
SPREADS = {
    "var": (lambda x: x.var(1), (4, N // 4)),
    "var of columns": (lambda x: x.var(0, correction=0), (N // 4, 9)),
    "std": (torch.std, (N,)),
    "var_mean": (lambda x: torch.var_mean(x, 1), (4, N // 4)),
    "std_mean": (lambda x: torch.std_mean(x, 0), (N // 4, 2)),
    "short var": (lambda x: x.var(1), (64, 3)),
}
# Of constant data, these are zero.
NORM_GRADIENTS = {
    "softmax backward": (gradients(lambda x: x.log_softmax(1)), (2, N), (2, N)),
    "softmax backward of columns": (gradients(lambda x: x.log_softmax(0)), (N // 4, 16), (N // 4, 16)),
    "layer_norm backward": (
        gradients(lambda x, w, b: F.layer_norm(x, (8,), w, b)),
        *((N // 4, 8), (8,), (8,), (N // 4, 8)),
    ),
    "long layer_norm backward": (gradients(lambda x: F.layer_norm(x, (N,))), (2, N), (2, N)),
    "batch_norm backward": (batch_norm_gradients, (N // 4, 3), (3,), (3,), (N // 4, 3)),
    "group_norm backward": (
        gradients(lambda x, w, b: F.group_norm(x, 1, w, b)),
        *((2, 2, N // 2), (2,), (2,), (2, 2, N // 2)),
    ),
    "attention backward": (
        gradients(attend),
        *((1, 1, N // 8, 16), (1, 1, 4, 16), (1, 1, 4, 16), (1, 1, N // 8, 16)),
    ),
}
ROUTES = SUMS | NORMS | SPREADS | NORM_GRADIENTS
DATA = {"uniform": uniform, "constant": constant, "offset": offset}
CASES = [
    *((name, data) for name in SUMS | SPREADS for data in ("uniform", "constant")),
    *((name, data) for name in NORMS for data in ("uniform", "offset")),
    *((name, "offset") for name in SPREADS),
    *((name, "uniform") for name in NORM_GRADIENTS),
]


def results_of(function, inputs):
    torch.manual_seed(1)
    results = function(*inputs)
    return [x.cpu().double() for x in (results if isinstance(results, tuple | list) else [results])]


def errors(name, data):
    """For each result: our largest error, the CPU's, and one rounding of the largest element."""
    import torch_npu

    torch_npu.npu.conv.allow_hf32 = False
    function, *shapes = ROUTES[name]
    torch.manual_seed(0)
    inputs = [DATA[data](*shape) for shape in shapes]
    exact = results_of(function, [x.double() for x in inputs])
    ours, cpus = results_of(function, [x.npu() for x in inputs]), results_of(function, inputs)
    rounding = torch.finfo(torch.float32).eps
    return [
        ((got - want).abs().max().item(), (cpu - want).abs().max().item(), rounding * want.abs().max().item())
        for got, cpu, want in zip(ours, cpus, exact, strict=True)
    ]


@pytest.fixture(scope="module")
def worker():
    process = Worker(TASK_QUEUE_ENABLE=0)
    yield process
    process.close()


@pytest.mark.parametrize(("name", "data"), CASES)
def test_the_error_does_not_grow_with_the_length(worker, name, data):
    for ours, cpus, rounding in worker.call("operators.cases.test_long_sums:errors", name, data):
        assert ours <= ROUNDINGS * rounding + CPU_ERRORS * cpus * (name in NORMS and data == "offset")
