"""torch.compile, against the same model uncompiled."""

import copy

import torch
import torch_npu  # noqa: F401


def relative_error(got, want):
    return ((got.cpu().double() - want).norm() / want.norm()).item()


def small_model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.SiLU(), torch.nn.LayerNorm(64)).double()


def torchair_backend(mode):
    import torchair

    config = torchair.CompilerConfig()
    config.mode = mode
    return torchair.get_npu_backend(compiler_config=config)


def infers(backend):
    """The later calls replay a graph, on other inputs."""
    model = small_model()
    backend = backend if backend == "npugraph_ex" else torchair_backend(backend)
    compiled = torch.compile(copy.deepcopy(model).float().npu(), backend=backend)
    with torch.no_grad():
        for x in torch.randn(3, 16, 32):
            assert relative_error(compiled(x.npu()), model(x.double())) < 1e-5


def fuses_pointwise():
    x = torch.randn(40, 8)
    compiled = torch.compile(lambda x: (x * 2).sigmoid() + x)
    assert relative_error(compiled(x.npu()), (x.double() * 2).sigmoid() + x) < 1e-6


def trains():
    model, x = small_model(), torch.randn(16, 32)
    moved = copy.deepcopy(model).float().npu()
    torch.compile(moved)(x.npu()).sin().sum().backward()
    model(x.double()).sin().sum().backward()
    for got, want in zip(moved.parameters(), model.parameters()):
        assert relative_error(got.grad, want.grad) < 1e-5


def losses_of(name, is_compiled):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).npu().train()
    text = "The path up the mountain begins behind the mill, and climbs through beech woods to the pass."
    tokens = transformers.AutoTokenizer.from_pretrained(name)([text] * 2, return_tensors="pt").input_ids.npu()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    forward = torch.compile(model) if is_compiled else model
    losses = []
    for _ in range(4):
        loss = forward(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def unified_buffer():
    """As Liger-Kernel asks."""
    from tbe.common.platform import get_soc_spec, set_current_compile_soc_info

    set_current_compile_soc_info(torch.npu.get_device_name())
    return get_soc_spec("UB_SIZE")
