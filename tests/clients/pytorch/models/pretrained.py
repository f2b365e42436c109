"""Checks with real weights from huggingface.co. Each runs in a process that has the client."""

import wave
from pathlib import Path

import torch
import transformers

from clients.pytorch.models.zoo import all_on_the_device

# A greeting spoken by eSpeak NG: 16 kHz, mono, 16 bits. It is clear enough that no two words nearly tie,
# which the chip's tanh GELU could decide the other way.
SPEECH = Path(__file__).with_name("greeting.wav")


def on_each_device(model_class, name, function):
    model = model_class.from_pretrained(name, dtype=torch.float32).eval()
    with torch.no_grad():
        return [function(model.to(device), device) for device in ("cpu", "npu")]


@all_on_the_device
def greedy_tokens(name):
    prompt = transformers.AutoTokenizer.from_pretrained(name)(
        "The path up the mountain begins", return_tensors="pt"
    )

    def generate(model, device):
        tokens = model.generate(**prompt.to(device), do_sample=False, min_new_tokens=64, max_new_tokens=64)
        return tokens[0, prompt.input_ids.shape[1] :].tolist()

    return on_each_device(transformers.AutoModelForCausalLM, name, generate)


@all_on_the_device
def top_five():
    steps = torch.linspace(-1, 1, 224)
    radius = (steps[:, None] ** 2 + steps**2).sqrt()
    rings = torch.stack([(radius * frequency).sin() for frequency in (20, 21, 40)])[None] * 2

    def classify(model, device):
        return model(rings.to(device)).logits[0].topk(5).indices.tolist()

    return on_each_device(transformers.AutoModelForImageClassification, "microsoft/resnet-50", classify)


@all_on_the_device
def transcripts():
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    with wave.open(str(SPEECH)) as file:
        samples = torch.frombuffer(bytearray(file.readframes(file.getnframes())), dtype=torch.int16) / 2**15
    features = processor(samples.numpy(), sampling_rate=16000, return_tensors="pt").input_features

    def transcribe(model, device):
        return processor.decode(model.generate(features.to(device))[0], skip_special_tokens=True)

    return on_each_device(transformers.WhisperForConditionalGeneration, "openai/whisper-tiny", transcribe)
