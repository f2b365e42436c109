"""The script that the suites of models run on each device. Weights are random, so nothing is downloaded."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

PROMPT_TOKENS, NEW_TOKENS = 16, 32


def _gpt2() -> Any:
    return transformers.AutoModelForCausalLM.from_config(transformers.GPT2Config())


def _smollm2() -> Any:
    sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "vocab_size": 49152}
    heads = {"num_attention_heads": 9, "num_key_value_heads": 3}
    config = transformers.AutoConfig.for_model("llama", **sizes, **heads, tie_word_embeddings=True)
    return transformers.AutoModelForCausalLM.from_config(config)


def _resnet50() -> Any:
    config = transformers.AutoConfig.for_model("resnet", num_labels=1000)
    return transformers.ResNetForImageClassification(config)


def _text(scale: int) -> dict[str, torch.Tensor]:
    tokens = torch.randint(49152, (4 * scale, 128))
    return {"input_ids": tokens, "labels": tokens}


def _images(scale: int) -> dict[str, torch.Tensor]:
    return {"pixel_values": torch.randn(8 * scale, 3, 224, 224), "labels": torch.randint(1000, (8 * scale,))}


MODELS = {"GPT-2": (_gpt2, _text), "SmolLM2": (_smollm2, _text), "ResNet-50": (_resnet50, _images)}


@dataclass(frozen=True)
class Workload:
    model: str
    task: str  # "train" or "decode"
    precision: str  # "fp32", or "bf16": autocast for training, and the weights' dtype for decoding
    scale: int  # multiplies the batch in training, and the new tokens in decoding
    compiled: bool = False  # by torch.compile, with a fused optimizer

    def __str__(self) -> str:
        return f"{self.model} {self.task} {self.precision}"


def workloads(precisions: tuple[str, ...], scale: int = 1) -> list[Workload]:
    return [
        Workload(model, task, precision, scale)
        for task in ("train", "decode")
        for precision in precisions
        for model in MODELS
        if (model, task) != ("ResNet-50", "decode")
    ]


class Step(NamedTuple):
    seconds: float
    peak: int  # the most bytes that have been resident


def _peak_memory() -> int:
    """getrusage would give the parent's peak, if that was higher."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def _training(
    model: Any, batch: dict[str, torch.Tensor], in_bf16: bool, compiled: bool
) -> Callable[[], object]:
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-5, fused=compiled or None)
    if compiled:
        model.compile()

    def step() -> float:
        with torch.autocast(model.device.type, torch.bfloat16, enabled=in_bf16):
            loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.detach())

    return step


def _decoding(model: Any, batch: dict[str, torch.Tensor], tokens: int) -> Callable[[], object]:
    prompt = batch["input_ids"][:1, :PROMPT_TOKENS]
    options = {"min_new_tokens": tokens, "max_new_tokens": tokens, "pad_token_id": 0}
    return lambda: model.generate(prompt, attention_mask=torch.ones_like(prompt), **options).tolist()


def serve(workload: Workload, device: str, connection: Connection) -> None:
    """Sends some logits to check and the work in a step, then a `Step` each time that it is asked.

    Training's work is the operations of its products, and decoding's the bytes of weights that it reads.
    """
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    make_model, make_batch = MODELS[workload.model]
    in_bf16 = workload.precision == "bf16"
    dtype = torch.bfloat16 if in_bf16 and workload.task == "decode" else torch.float32
    # Without bf16 instructions, PyTorch would take many minutes over the whole batch.
    share = 4 if in_bf16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported() else 1
    batch = {
        name: tensor[: len(tensor) // share].to(device) for name, tensor in make_batch(workload.scale).items()
    }
    model = make_model().to(device, dtype).eval()
    inputs = next(iter(batch.values()))
    sample = inputs[:1] if inputs.is_floating_point() else inputs[:1, :PROMPT_TOKENS]
    counter = FlopCounterMode(display=False)
    with torch.no_grad(), torch.autocast(device, torch.bfloat16, enabled=in_bf16), counter:
        logits = model(sample).logits
    if workload.task == "train":
        # The backward pass has two products for each of the forward pass's.
        work = 3 * counter.get_total_flops() * inputs.numel() / sample.numel()
        step = _training(model, batch, in_bf16, workload.compiled)
    else:
        tokens = NEW_TOKENS * workload.scale
        work = tokens * sum(weight.nbytes for weight in model.parameters())
        step = _decoding(model, batch, tokens)
    connection.send((logits.flatten()[-1000:].tolist(), work))
    while connection.recv():
        start = time.perf_counter()
        step()
        connection.send(Step(time.perf_counter() - start, _peak_memory()))
