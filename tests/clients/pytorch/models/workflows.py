"""What users do around a model. Each runs in a process that has the client."""

import os
from pathlib import Path

import torch
import transformers

from clients.pytorch.models.zoo import (
    VOCABULARY,
    all_on_the_device,
    build,
    flattened,
    moved,
    padded_text,
    relative_error,
)


def lora_trainer(folder):
    import peft

    model = peft.get_peft_model(
        build("llama")[0], peft.LoraConfig(r=4, lora_dropout=0.1, task_type="CAUSAL_LM")
    )
    rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(3, 9, (16, 12))]
    schedule = {
        "max_steps": 6,
        "save_steps": 3,
        "eval_strategy": "steps",
        "eval_steps": 3,
        "learning_rate": 0.02,
    }
    arguments = transformers.TrainingArguments(
        folder,
        **schedule,
        per_device_train_batch_size=4,
        bf16=True,
        gradient_checkpointing=True,
        disable_tqdm=True,
    )
    return transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:4])


@all_on_the_device
def trainer_resumes_a_lora(folder):
    whole = lora_trainer(folder)
    before = whole.evaluate()["eval_loss"]
    whole.train()
    assert whole.model.device.type == "npu"
    assert whole.evaluate()["eval_loss"] < before - 0.05
    resumed = lora_trainer(Path(folder, "resumed"))
    resumed.train(resume_from_checkpoint=os.fspath(Path(folder, "checkpoint-3")))
    assert torch.equal(flattened(resumed.model.parameters()), flattened(whole.model.parameters()))


def tokenizer():
    import tokenizers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(VOCABULARY)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="w0")


@all_on_the_device
def pipeline_generates():
    def generator(device):
        model = build("gpt2", initializer_range=0.3)[0].eval()
        return transformers.pipeline("text-generation", model, tokenizer=tokenizer(), device=device)

    on_npu, prompt = generator("npu"), "w5 w17 w40"
    assert on_npu.model.device.type == "npu"
    greedy = {"max_new_tokens": 8, "do_sample": False}
    assert on_npu(prompt, **greedy) == generator("cpu")(prompt, **greedy)
    sampled = on_npu(prompt, min_new_tokens=8, max_new_tokens=8, return_tensors=True)[0]
    assert len(sampled["generated_token_ids"]) == 3 + 8


@all_on_the_device
def device_map_splits_a_model(folder):
    model, batch = build("llama", num_hidden_layers=6)
    model.eval().save_pretrained(folder)
    limits = {0: "70KB", 1: "60KB", "cpu": "1GB"}
    split = transformers.AutoModelForCausalLM.from_pretrained(folder, device_map="auto", max_memory=limits)
    assert set(split.hf_device_map.values()) == {0, 1, "cpu"}
    with torch.no_grad():
        assert relative_error(split(batch["input_ids"].npu()).logits, model(batch["input_ids"]).logits) < 1e-5


@all_on_the_device
def cuda_script_runs():
    from torch_npu.contrib import transfer_to_npu  # noqa: F401 (importing it patches torch)

    assert torch.cuda.is_available()
    torch.manual_seed(0)
    inputs = torch.randn(64, 8, device="cuda")
    targets = inputs[:, :3].argmax(1)
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 3)).cuda()
    optimizer, scaler = torch.optim.Adam(model.parameters(), 0.05), torch.cuda.amp.GradScaler()
    for _ in range(30):
        optimizer.zero_grad()
        with torch.cuda.amp.autocast():
            loss = torch.nn.functional.cross_entropy(model(inputs), targets)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (loss.device.type, loss.item() < 0.1) == ("npu", True)


@all_on_the_device
def compiled_model_trains(backend):
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.LayerNorm(16), torch.nn.SiLU())
    model, batch = moved(layers, {"x": (x := torch.randn(5, 8))}, "npu")
    torch.compile(model, backend=backend)(batch["x"]).square().sum().backward()
    layers(x).square().sum().backward()
    assert relative_error(model[0].weight.grad, layers[0].weight.grad) < 1e-5


@all_on_the_device
def checkpoint_round_trip(folder):
    model, _ = moved(*build("gpt2"), "npu")
    torch.save(model.state_dict(), Path(folder, "weights.pt"))
    loaded = torch.load(Path(folder, "weights.pt"))
    assert {tensor.device.type for tensor in loaded.values()} == {"npu"}
    assert torch.equal(flattened(loaded.values()), flattened(model.state_dict().values()))


def prints_like_the_cpu():
    for tensor in (
        torch.tensor([[1.5, -2e-3], [float("nan"), 40]]),
        padded_text()["labels"],
        torch.arange(3000.0) / 7,
        torch.eye(2).bool(),
    ):
        for dtype in (tensor.dtype, *((torch.float16, torch.bfloat16) if tensor.is_floating_point() else ())):
            printed = "".join(str(tensor.to("npu", dtype)).split()).replace(",device='npu:0'", "")
            assert printed == "".join(str(tensor.to(dtype)).split())


@all_on_the_device
def unet_denoises_and_trains():
    import diffusers

    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(16, 32),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=16,
        attention_head_dim=4,
    )
    inputs = {"latents": torch.randn(2, 4, 8, 8), "text": torch.randn(2, 5, 16)}

    def step(model, given):
        scheduler = diffusers.DDIMScheduler()
        scheduler.set_timesteps(10, device=model.device)
        time = scheduler.timesteps[3]
        noise = model(given["latents"], time, given["text"]).sample
        noise.square().mean().backward()
        return scheduler.step(noise, time, given["latents"]).prev_sample, flattened(
            p.grad for p in model.parameters()
        )

    got = step(*moved(unet, inputs, "npu"))
    # diffusers itself picks the tanh GELU on an NPU, and on the CPU would call that NPU operator too.
    diffusers.models.activations.is_torch_npu_available = lambda: False
    expected = step(*moved(unet, inputs, "cpu"))
    # Convolution runs in HF32, which keeps 11 bits.
    assert max(relative_error(*pair) for pair in zip(got, expected, strict=True)) < 5e-3
