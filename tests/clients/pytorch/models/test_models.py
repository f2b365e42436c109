"""Unmodified transformers models and users' workflows, through torch_npu and compared with the CPU."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness.processes import Worker

MODELS = ["gpt2", "llama", "bert", "vit", "resnet", "whisper"]
LANGUAGE_MODELS = ["gpt2", "llama"]


def start_client(queue=0):
    worker = Worker(FOOTHILL_DEVICES=2, TORCH_DEVICE_BACKEND_AUTOLOAD=1, TASK_QUEUE_ENABLE=queue)
    worker.call("builtins:exec", "import torch_npu")
    return worker


@pytest.fixture(scope="module")
def check():
    """Calls "module:function" of this folder in one shared process, since transformers is slow to import."""
    workers = [start_client()]

    def call(function, *arguments):
        try:
            return workers[0].call(f"clients.pytorch.models.{function}", *arguments)
        except AssertionError:
            # An error can leave the client's queue dead.
            workers.pop().process.kill()
            workers.append(start_client())
            raise

    yield call
    workers[0].close()


@pytest.mark.parametrize("name", MODELS)
def test_loss_and_gradients_in_fp32(check, name):
    check("training:agrees_in_fp32", name)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", MODELS)
def test_loss_and_gradients_under_autocast(check, name, dtype):
    check("training:agrees_under_autocast", name, dtype)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "resnet"])
def test_dropout(check, name):
    check("training:dropout_follows_the_seed", name)


@pytest.mark.parametrize("optimizer", ["adamw foreach", "adamw fused", "adamw plain", "sgd"])
def test_optimizer_with_clipping(check, optimizer):
    check("training:optimizer_agrees", optimizer)


def test_grad_scaler(check):
    check("training:scaler_skips_overflows")


@pytest.mark.parametrize("options", [{}, {"num_beams": 3, "no_repeat_ngram_size": 2}], ids=["greedy", "beam"])
@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_generation(check, name, options):
    check("generation:same_tokens", name, options)


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_sampling(check, name):
    check("generation:samples_what_the_cpu_allows", name)


@pytest.mark.parametrize(
    "workflow", ["prints_like_the_cpu", "pipeline_generates", "unet_denoises_and_trains"]
)
def test_workflow(check, workflow):
    check(f"workflows:{workflow}")


@pytest.mark.parametrize(
    "workflow", ["checkpoint_round_trip", "device_map_splits_a_model", "trainer_resumes_a_lora"]
)
def test_workflow_with_files(check, workflow, tmp_path):
    check(f"workflows:{workflow}", str(tmp_path))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_torch_compile(check, backend):
    check("workflows:compiled_model_trains", backend)


def test_the_serving_example(check):
    check("serving:serves_a_tiny_llama")


def test_transfer_to_npu():
    worker = start_client()
    worker.call("clients.pytorch.models.workflows:cuda_script_runs")
    worker.close()


@pytest.mark.parametrize("queue", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_with_the_clients_task_queue(queue):
    worker = start_client(queue)
    worker.call("clients.pytorch.models.training:agrees_in_fp32", "gpt2")
    worker.call("clients.pytorch.models.training:dropout_follows_the_seed", "gpt2")
    worker.call("clients.pytorch.models.generation:same_tokens", "llama", {})
    worker.close()


@pytest.mark.slow
def test_accelerate_sees_the_toolkit():
    report = subprocess.check_output([Path(sys.executable).with_name("accelerate"), "env"], text=True)
    assert "CANN version: 9.2.0" in report


@pytest.mark.slow
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_pretrained_language_model(check, name):
    on_cpu, on_npu = check("pretrained:greedy_tokens", name)
    assert len(on_cpu) == 64
    assert on_npu == on_cpu


@pytest.mark.slow
def test_the_serving_example_with_real_weights(check):
    check("serving:serves_smollm2")


@pytest.mark.slow
def test_pretrained_resnet(check):
    on_cpu, on_npu = check("pretrained:top_five")
    assert on_npu == on_cpu


@pytest.mark.slow
def test_pretrained_whisper(check):
    on_cpu, on_npu = check("pretrained:transcripts")
    assert "how are you today" in on_cpu
    assert on_npu == on_cpu
