"""Small, unmodified transformers models with a batch for each, and what it takes to compare them."""

import contextlib
import copy
import functools
from unittest import mock

import torch
import torch.nn.functional as F
import transformers

from harness.client import FALLBACK, watched

VOCABULARY = 97
LAYERS = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def padded_text(on_the_left=False):
    tokens = torch.randint(3, VOCABULARY, (3, 11))
    mask = torch.arange(11) < torch.tensor([[11], [7], [4]])
    mask = mask.flip(1) if on_the_left else mask
    return {
        "input_ids": tokens * mask,
        "attention_mask": mask.long(),
        "labels": tokens.masked_fill(~mask, -100),
    }


def images():
    return {"pixel_values": torch.randn(4, 3, 32, 32), "labels": torch.randint(5, (4,))}


def speech():
    return {"input_features": torch.randn(2, 8, 40), "labels": torch.randint(3, VOCABULARY, (2, 6))}


WHISPER = {
    **{
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 2), ("attention_heads", 4), ("ffn_dim", 48))
    },
    **TOKENS,
    "d_model": 32,
    "num_mel_bins": 8,
    "max_source_positions": 20,
    "decoder_start_token_id": 1,
}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 2], "num_labels": 5}

# The model's class, its configuration, and a batch.
MODELS = {
    "gpt2": (
        "GPT2LMHeadModel",
        {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 64, **TOKENS},
        padded_text,
    ),
    "llama": ("LlamaForCausalLM", {**LAYERS, **TOKENS, "num_key_value_heads": 2}, padded_text),
    "bert": ("BertForMaskedLM", {**LAYERS, **TOKENS}, padded_text),
    "vit": (
        "ViTForImageClassification",
        {**LAYERS, "image_size": 32, "patch_size": 8, "num_labels": 5},
        images,
    ),
    "resnet": ("ResNetForImageClassification", RESNET, images),
    "whisper": ("WhisperForConditionalGeneration", WHISPER, speech),
}


def build(name, dropout=0.0, **changes):
    """The model in training mode on the CPU, and its batch."""
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    class_name, settings, batch = MODELS[name]
    model_class = getattr(transformers, class_name)
    config = model_class.config_class(**{**settings, **changes})
    for key, value in config.to_dict().items():
        if ("dropout" in key or key.endswith("pdrop")) and isinstance(value, float):
            setattr(config, key, dropout)
    return model_class(config).train(), batch()


def moved(model, batch, device, dtype=torch.float32):
    inputs = {key: x.to(device, dtype if x.is_floating_point() else None) for key, x in batch.items()}
    return copy.deepcopy(model).to(device, dtype), inputs


@contextlib.contextmanager
def tanh_gelu():
    """The chip has only this form, so the CPU's copy of a model must use it too."""
    exact = transformers.activations.GELUActivation
    with mock.patch.object(exact, "forward", lambda _, x: F.gelu(x, approximate="tanh")):
        yield


def all_on_the_device(function):
    """Fails if the client quietly ran an operator on the CPU."""

    @functools.wraps(function)
    def checked(*arguments):
        with watched() as texts:
            result = function(*arguments)
        assert not FALLBACK.findall("\n".join(texts)), texts
        return result

    return checked


def relative_error(got, expected):
    got, expected = got.detach().cpu().double(), expected.detach().double()
    return float((got - expected).norm() / expected.norm())


def flattened(tensors):
    return torch.cat([tensor.detach().cpu().double().flatten() for tensor in tensors])
