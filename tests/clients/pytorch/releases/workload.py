"""Everyday work for any release of torch-npu, compared with the CPU. Run it under `foothill run`."""

import copy
import tempfile
from itertools import islice

import torch
import torch.distributed as dist
import torch.nn.functional as F
import torch_npu
from torch import nn
from torch.testing import assert_close

from foothill.demo.model import Transformer, train


def gradients(function, inputs, device, dtype):
    """The result, then the gradient of each input, as fp64 on the host."""
    leaves = [tensor.to(dtype).to(device).requires_grad_() for tensor in inputs]
    result = function(*leaves)
    found = torch.autograd.grad(result.square().sum(), leaves)
    return [tensor.detach().cpu().double() for tensor in (result, *found)]


def compare(function, reference, inputs, dtype=torch.float32, tolerance=1e-4):
    inputs = [tensor.to(dtype) for tensor in inputs]
    got, want = gradients(function, inputs, "npu", dtype), gradients(reference, inputs, "cpu", torch.float64)
    for ours, theirs in zip(got, want, strict=True):
        assert_close(ours, theirs, rtol=0, atol=tolerance * theirs.abs().max().item())


def training():
    model, codes = Transformer(32), torch.randint(32, (500,))
    on_cpu = list(islice(train(copy.deepcopy(model), codes, 100), 4))
    assert_close(list(islice(train(model.npu(), codes, 100), 4)), on_cpu, rtol=0, atol=1e-4)


def mixed_precision():
    model, x = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)), torch.randn(8, 16)
    trained = []
    for device in ("cpu", "npu"):
        moved, on_npu = copy.deepcopy(model).to(device), device == "npu"
        optimizer = torch.optim.SGD(moved.parameters(), lr=0.1, momentum=0.9)
        scaler = torch_npu.npu.amp.GradScaler(init_scale=256, enabled=on_npu)
        with torch.autocast("npu", torch.float16):
            scaler.scale(moved(x.to(device)).float().square().mean()).backward()
        scaler.step(optimizer)
        trained.append([parameter.detach().cpu() for parameter in moved.parameters()])
    assert_close(*trained, rtol=0, atol=1e-3)


def convolution():
    def layers(x, weight):
        normal = F.batch_norm(F.conv2d(x, weight, padding=1), None, None, training=True)
        return F.max_pool2d(normal.relu(), 2)

    torch.npu.conv.allow_hf32 = False
    compare(layers, layers, [torch.randn(2, 3, 8, 8), torch.randn(4, 3, 3, 3)])


def attention():
    def causal(query, key, value):
        return F.scaled_dot_product_attention(query, key, value, is_causal=True)

    def fused(query, key, value):
        future = torch.ones(40, 40, dtype=torch.bool).triu(1).npu()
        return torch_npu.npu_fusion_attention(query, key, value, 2, "BNSD", atten_mask=future, scale=1 / 8)[0]

    for function in (causal, fused):
        compare(function, causal, torch.randn(3, 1, 2, 40, 64), torch.bfloat16, 2**-6)


def paged_attention():
    """This one goes through libatb."""
    query, (keys, values) = torch.randn(1, 2, 64).half(), torch.randn(2, 2, 128, 2, 64).half()
    table, lengths = torch.tensor([[0, 1]], dtype=torch.int32), torch.tensor([200], dtype=torch.int32)
    out = torch.empty_like(query).npu()
    torch_npu._npu_paged_attention(
        query.npu(), keys.npu(), values.npu(), 2, 2, 1 / 8, table.npu(), lengths, out
    )
    rows = (x.double().flatten(0, -3)[:200].transpose(0, 1) for x in (query, keys, values))
    assert_close(out.cpu(), F.scaled_dot_product_attention(*rows).transpose(0, 1).half(), rtol=0, atol=1e-3)


def rms_norm():
    compare(
        lambda x, gain: torch_npu.npu_rms_norm(x, gain, 1e-6)[0],
        lambda x, gain: F.rms_norm(x, gain.shape, gain, 1e-6),
        [torch.randn(5, 32), torch.randn(32)],
    )


def by_name():
    x = torch.randn(4, 5, 6)
    assert torch.equal(torch_npu.npu_slice(x.npu(), [1, 0, 2], [2, 5, 3]).cpu(), x[1:3, :, 2:5])
    torch.npu.set_compile_mode(jit_compile=True)
    assert torch.equal(F.pad(x.npu(), (2, -1)).cpu(), F.pad(x, (2, -1)))
    torch.npu.set_compile_mode(jit_compile=False)


def in_place():
    """Releases differ in the operators that they call for these."""
    x, bits = 10 * torch.randn(9), torch.randint(64, (9,))
    assert torch.equal(x.npu().round_().cpu(), x.round())
    assert torch.equal(x.npu().trunc_().cpu(), x.trunc())
    assert torch.equal(
        bits.npu().bitwise_or_(5).bitwise_or_(bits.flip(0).npu()).cpu(), bits | 5 | bits.flip(0)
    )


def quantized_product():
    x, weight = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in ((3, 32), (32, 8)))
    scale, token_scale, bias = torch.rand(8), torch.rand(3), torch.randint(999, (8,), dtype=torch.int32)
    options = {"pertoken_scale": token_scale.npu(), "bias": bias.npu(), "output_dtype": torch.bfloat16}
    got = torch_npu.npu_quant_matmul(x.npu(), weight.npu(), scale.npu(), **options)
    assert_close(got.cpu(), ((x.double() @ weight.double() + bias) * scale * token_scale[:, None]).bfloat16())


def printing():
    assert str(torch.tensor([1.5, -2.0]).npu()) == "tensor([ 1.5000, -2.0000], device='npu:0')"


def streams_and_graphs():
    x, side, graph = torch.ones(8, 8).npu(), torch.npu.Stream(), torch.npu.NPUGraph()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        product = x @ x
    side.record_event().wait()
    with torch.npu.graph(graph):
        total = product + x
    x.fill_(3)
    graph.replay()
    assert torch.equal(total.cpu(), torch.full((8, 8), 11.0))


def collective():
    with tempfile.TemporaryDirectory() as folder:
        dist.init_process_group("hccl", f"file://{folder}/store", rank=0, world_size=1)
        gathered = torch.zeros(4).npu()
        dist.all_gather_into_tensor(gathered, torch.arange(4.0).npu())
        assert gathered.tolist() == [0, 1, 2, 3]
        dist.destroy_process_group()


CHECKS = [
    training,
    mixed_precision,
    convolution,
    attention,
    paged_attention,
    rms_norm,
    by_name,
    in_place,
    quantized_product,
    printing,
    streams_and_graphs,
    collective,
]

if __name__ == "__main__":
    for check in CHECKS:
        torch.manual_seed(0)
        check()
    print(f"torch-npu {torch_npu.__version__} agrees with the CPU")
