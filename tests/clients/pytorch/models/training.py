"""Training checks, which run in a process that has the client."""

import contextlib

import torch

from clients.pytorch.models.zoo import all_on_the_device, build, flattened, moved, relative_error, tanh_gelu

# A gradient passes through a few dozen roundings.
ROUNDINGS = 64
OPTIMIZERS = {
    "adamw foreach": (torch.optim.AdamW, {"foreach": True, "eps": 1e-4}),
    "adamw fused": (torch.optim.AdamW, {"fused": True, "eps": 1e-4}),
    "adamw plain": (torch.optim.AdamW, {"foreach": False, "eps": 1e-4}),
    "sgd": (torch.optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.01}),
}


@contextlib.contextmanager
def convolution_in_fp32():
    torch.npu.conv.allow_hf32 = False
    try:
        yield
    finally:
        torch.npu.conv.allow_hf32 = True


def loss_and_gradients(model, batch, autocast=None):
    scale = 256 if autocast == torch.float16 else 1
    with torch.autocast(model.device.type, autocast, enabled=autocast is not None):
        loss = model(**batch).loss
    (loss * scale).backward()
    return loss, {name: p.grad.cpu() / scale for name, p in model.named_parameters() if p.requires_grad}


@all_on_the_device
def agrees_in_fp32(name):
    model, batch = build(name)
    with tanh_gelu():
        expected_loss, expected = loss_and_gradients(*moved(model, batch, "cpu", torch.float64))
    with convolution_in_fp32():
        loss, gradients = loss_and_gradients(*moved(model, batch, "npu"))
    allowed = ROUNDINGS * torch.finfo(torch.float32).eps
    assert relative_error(loss, expected_loss) < allowed
    # Some gradients are zero but for rounding, so each is also allowed a share of the typical one.
    typical = torch.stack([gradient.norm() for gradient in expected.values()]).median()
    for key, gradient in expected.items():
        assert (gradients[key] - gradient).norm() < allowed * (gradient.norm() + typical), key


@all_on_the_device
def agrees_under_autocast(name, dtype_name):
    """No further from fp64 than twice what the CPU's own autocast is."""
    model, batch = build(name)
    dtype = getattr(torch, dtype_name)
    with tanh_gelu():
        exact_loss, exact = loss_and_gradients(*moved(model, batch, "cpu", torch.float64))
        _, of_cpu = loss_and_gradients(*moved(model, batch, "cpu"), dtype)
    loss, of_npu = loss_and_gradients(*moved(model, batch, "npu"), dtype)
    errors = [
        relative_error(flattened(side.values()), flattened(exact.values())) for side in (of_npu, of_cpu)
    ]
    assert relative_error(loss, exact_loss) < torch.finfo(dtype).eps
    assert errors[0] < 2 * errors[1], errors


@all_on_the_device
def dropout_follows_the_seed(name):
    model, batch = moved(*build(name, dropout=0.2), "npu")

    def step(seed):
        torch.manual_seed(seed)
        model.zero_grad()
        return flattened(loss_and_gradients(model, batch)[1].values())

    first, again, other = step(1), step(1), step(2)
    assert first.isfinite().all()
    assert torch.equal(first, again)
    assert relative_error(other, first) > 0.1


def trained(model, batch, optimizer_name):
    optimizer_class, options = OPTIMIZERS[optimizer_name]
    optimizer = optimizer_class(model.parameters(), lr=0.01, **options)
    before, norms = flattened(model.parameters()), []
    for _ in range(4):
        optimizer.zero_grad()
        model(**batch).loss.backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5))
        optimizer.step()
    return flattened(model.parameters()) - before, flattened(norms)


@all_on_the_device
def optimizer_agrees(optimizer_name):
    model, batch = build("llama")
    change, norms = trained(*moved(model, batch, "npu"), optimizer_name)
    expected_change, expected_norms = trained(*moved(model, batch, "cpu", torch.float64), optimizer_name)
    assert expected_norms.min() > 0.5, "nothing was clipped"
    assert relative_error(norms, expected_norms) < 1e-4
    assert relative_error(change, expected_change) < 1e-3


@all_on_the_device
def scaler_skips_overflows():
    model, batch = moved(*build("gpt2"), "npu")
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    scaler = torch.amp.GradScaler("npu", init_scale=2.0**26, backoff_factor=1 / 256, growth_interval=3)
    losses, scales = [], []
    for _ in range(8):
        optimizer.zero_grad()
        with torch.autocast("npu", torch.float16):
            loss = model(**batch).loss
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
        scales.append(scaler.get_scale())
    assert scales[0] == 2.0**18
    assert losses[1] == losses[0], "the step that overflowed was taken"
    assert scales[-1] > min(scales), scales
    assert losses[-1] < losses[0] - 0.5, losses
