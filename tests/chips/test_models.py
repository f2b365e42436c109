"""Small models through torch_npu with its default settings, on each chip, against the CPU."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from harness import client
from harness.chips import CHIPS, DEFAULT_CHIP
from harness.formats import NC1HWC0
from harness.processes import Worker, run_fresh

OLDER_CHIPS = ("910", "310P")

# Every chip rounds a convolution's factors to 11 or 12 bits, and the older ones any product's.
ROUNDED = 5e-3
IN_HALVES = 2e-2


def assert_near(got, want, share, name="the result"):
    """The error may be a share of the reference's norm."""
    error = (got.detach().cpu().double() - want.detach()).norm()
    assert error <= share * want.norm(), f"{name} is off by {error:.3g} in {want.norm():.3g}"


def calls_of(function):
    """Runs a check in this process, and returns the names of the operators that it reached."""
    with client.watched() as texts:
        client.start()
        torch.manual_seed(0)
        globals()[function]()
    text = "\n".join(texts)
    assert not client.FALLBACK.search(text), client.FALLBACK.search(text)[0]
    return set(client.CALL.findall(text))


@pytest.fixture(scope="module")
def run_on():
    """Each chip keeps its process, as the client takes seconds to load."""
    workers = {}

    def run(chip, function):
        worker = workers.pop(chip, None) or Worker(FOOTHILL_CHIP=chip)
        calls = worker.call("harness.processes:call_in_file", __file__, "calls_of", (function.__name__,))
        workers[chip] = worker  # not after a failure, which may have stopped the client's queue
        return calls

    yield run
    for worker in workers.values():
        worker.close()


def llama_agrees():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"vocab_size": 96, "hidden_size": 64, "intermediate_size": 80, "num_hidden_layers": 2}
    config = LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.1)
    model = LlamaForCausalLM(config).half().double().eval()
    prompt = torch.randint(3, 96, (2, 7))
    greedy = {"max_new_tokens": 4, "do_sample": False, "pad_token_id": 0, "eos_token_id": None}
    with torch.no_grad():
        for dtype, share in ((torch.float32, ROUNDED), (torch.float16, IN_HALVES)):
            on_npu = copy.deepcopy(model).to(dtype).npu()
            assert_near(on_npu(prompt.npu()).logits, model(prompt).logits, share)
            tokens = on_npu.generate(prompt.npu(), **greedy).cpu()
            assert tokens.tolist() == model.generate(prompt, **greedy).tolist()


def convolutional_model():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 20, 3, stride=2, padding=1),
        nn.ReLU(inplace=True),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(20, 5),
    )


def assert_trains_alike(model, x, dtype, share):
    """Two steps of SGD, so that the second uses the momentum, and then inference."""
    model, x, labels = model.half().double(), x.half().double(), torch.arange(len(x)) % 5
    on_npu = copy.deepcopy(model).to(dtype).npu()
    x_on_npu = x.to(dtype).npu()
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.1, momentum=0.9) for each in (model, on_npu)]

    def step():
        for each, inputs, optimizer in zip((model, on_npu), (x, x_on_npu), optimizers, strict=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(each(inputs), labels.to(inputs.device)).backward()
            optimizer.step()

    # Only the first step has weights that no chip rounds. Later, a maximum and its gradient may move.
    step()
    for (name, want), got in zip(model.named_parameters(), on_npu.parameters(), strict=True):
        assert_near(got.grad, want.grad, share, f"the gradient of {name}")
    step()
    for name, want in model.state_dict().items():
        assert_near(on_npu.state_dict()[name], want.double(), share, name)
    assert_near(on_npu.eval()(x_on_npu), model.eval()(x), share)


def convolutional_model_infers():
    model, x = convolutional_model().half().double().eval(), torch.randn(4, 3, 12, 10).half().double()
    for dtype, share in ((torch.float32, ROUNDED), (torch.float16, IN_HALVES)):
        assert_near(copy.deepcopy(model).to(dtype).npu()(x.to(dtype).npu()), model(x), share)


def convolutional_model_trains():
    assert_trains_alike(convolutional_model(), torch.randn(4, 3, 12, 10), torch.float32, ROUNDED)


def convolutional_model_trains_under_autocast():
    model, x = convolutional_model(), torch.randn(4, 3, 12, 10)
    with torch.autocast("npu", torch.float16, cache_enabled=False):
        assert_trains_alike(model, x, torch.float32, IN_HALVES)


def pooling_takes_a_gradient_in_blocks():
    """The forward call goes through aclnn, and the backward one by name."""
    x, grad = torch.randn(2, 3, 8, 6, requires_grad=True), torch.randn(2, 3, 4, 3)
    on_npu = x.detach().npu().requires_grad_()
    nn.functional.max_pool2d(x, 2).backward(grad)
    nn.functional.max_pool2d(on_npu, 2).backward(client.start().npu_format_cast(grad.npu(), NC1HWC0))
    assert torch.equal(on_npu.grad.cpu(), x.grad)


def frozen_batch_norm_trains():
    model = convolutional_model().eval()
    with torch.autocast("npu", torch.float16, cache_enabled=False):
        assert_trains_alike(model, torch.randn(4, 3, 12, 10), torch.float32, IN_HALVES)


def prints_and_trains_under_jit():
    x = torch.randn(6, 12)
    with client.client_mode("jit"):
        assert str(x.npu()).split() == (str(x)[:-1] + ", device='npu:0')").split()
        model = nn.Sequential(nn.Linear(12, 16), nn.LayerNorm(16), nn.ReLU(), nn.Linear(16, 5))
        assert_trains_alike(model, x, torch.float32, ROUNDED)


def quick_on(*chips):
    marks = {chip: () if chip in chips else pytest.mark.slow for chip in CHIPS}
    return pytest.mark.parametrize("chip", [pytest.param(chip, marks=marks[chip]) for chip in CHIPS])


@quick_on("950", "310P")
def test_llama(run_on, chip):
    assert "aclnnEmbedding" in run_on(chip, llama_agrees)


@quick_on("950", *OLDER_CHIPS)
def test_convolutional_inference(run_on, chip):
    calls = run_on(chip, convolutional_model_infers)
    assert ("Conv2D" if chip in OLDER_CHIPS else "aclnnConvolution") in calls


@pytest.mark.parametrize("check", [convolutional_model_trains, convolutional_model_trains_under_autocast])
@quick_on("910")
def test_convolutional_training(run_on, chip, check):
    calls = run_on(chip, check)
    assert ("Conv2DBackpropFilter" if chip in OLDER_CHIPS else "aclnnConvolutionBackward") in calls
    if chip in OLDER_CHIPS and check is convolutional_model_trains_under_autocast:
        assert {f"BNTraining{step}" for step in ("Reduce", "Update", "UpdateGrad", "ReduceGrad")} <= calls


def test_frozen_batch_norm(run_on):
    assert {"BNInfer", "BNInferGrad"} <= run_on("910", frozen_batch_norm_trains)


def test_pooling_forward_by_aclnn_and_backward_by_name(run_on):
    calls = run_on("910", pooling_takes_a_gradient_in_blocks)
    assert {"aclnnMaxPool2dWithMask", "MaxPoolGradWithArgmaxV1"} <= calls


@pytest.mark.parametrize("chip", ["910", pytest.param(DEFAULT_CHIP, marks=pytest.mark.slow)])
def test_printing_and_training_under_jit(chip):
    # A fresh process, since the client's backward thread keeps the first JIT mode that it sees.
    calls = run_fresh(calls_of, prints_and_trains_under_jit.__name__, FOOTHILL_CHIP=chip)
    assert {"IsFinite", "MatMul", "LayerNormGrad", "NLLLoss"} <= calls


def layer_norms_train_with_their_own_eps():
    x = torch.randn(6, 12) * 0.1
    with client.client_mode("jit"):
        model = nn.Sequential(nn.LayerNorm(12, eps=0.1), nn.LayerNorm(12, eps=1e-12), nn.Linear(12, 5))
        assert_trains_alike(model, x, torch.float32, ROUNDED)
        source = x.npu().requires_grad_()
        twins = [nn.functional.layer_norm(source, (12,), eps=eps) for eps in (1e-2, 1.0)]
        for eps, y in zip((1e-2, 1.0), twins):
            exact = x.double().requires_grad_()
            nn.functional.layer_norm(exact, (12,), eps=eps).backward(x.flip(0).double())
            assert_near(torch.autograd.grad(y, source, x.flip(0).npu())[0], exact.grad, 1e-5)


def test_layer_norm_by_name_keeps_its_eps():
    assert "LayerNormGrad" in run_fresh(
        calls_of, layer_norms_train_with_their_own_eps.__name__, FOOTHILL_CHIP="910"
    )


def first_operators_of_threads():
    x = torch.ones(4, 3, device="npu", requires_grad=True)
    nn.functional.mse_loss(x, torch.zeros_like(x)).backward()
    assert_near(x.grad, torch.full((4, 3), 1 / 6), 1e-6)
    with ThreadPoolExecutor(1) as pool:
        assert_near(pool.submit(nn.functional.mish, x).result(), nn.functional.mish(torch.ones(4, 3)), 1e-6)


@pytest.mark.parametrize("chip", OLDER_CHIPS)
def test_a_threads_first_operator_goes_the_way_of_its_later_ones(chip):
    calls = run_fresh(calls_of, first_operators_of_threads.__name__, FOOTHILL_CHIP=chip)
    assert {"aclnnMseLossBackward", "aclnnMish"} <= calls


def dynamic_int8_layer():
    """As vllm-ascend runs it on 310P."""
    import torch_npu

    x, weight, scale = torch.rand(4, 256).half(), torch.randint(-9, 9, (128, 256)).char(), torch.rand(128)
    codes, per_token = torch_npu.npu_dynamic_quant(x.npu())
    blocked = torch_npu.npu_format_cast(weight.npu(), 29)
    y = torch_npu.npu_quant_matmul(
        codes, blocked.t(), scale.npu(), pertoken_scale=per_token, output_dtype=x.dtype
    )
    assert_near(y, codes.cpu().double() @ weight.double().T * scale * per_token.cpu()[:, None], 1e-3)


def test_a_scale_for_each_token_on_310p(run_on):
    assert "aclnnDynamicQuantV2" in run_on("310P", dynamic_int8_layer)
