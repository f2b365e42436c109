"""Small members of model families that `models` leaves out. Each gives a module and its arguments."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

Built = tuple[nn.Module, dict[str, Tensor]]
WORDS = 4000


class Recurrent(nn.Module):  # type: ignore[misc]
    def __init__(self, layers: type[nn.LSTM] | type[nn.GRU]) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, 256)
        self.layers = layers(256, 256, num_layers=2)

    def forward(self, tokens: Tensor) -> Any:
        return self.layers(self.embedding(tokens))


class Recommender(nn.Module):  # type: ignore[misc]
    """As DLRM: bags of embeddings, their products with each other, and a small network."""

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.EmbeddingBag(20_000, 64, mode="sum") for _ in range(8))
        self.top = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(self, items: Tensor) -> list[Tensor]:
        features = torch.stack([table(bags) for table, bags in zip(self.tables, items)], 1)
        return [self.top((features @ features.mT).flatten(1))]


class Denoiser(nn.Module):  # type: ignore[misc]
    """A U-Net of two levels, with attention in the lower."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Conv2d(4, 64, 3, padding=1), self.block(64, 4)
        self.upper, self.lower, self.merged = self.block(64, 64), self.block(128, 128), self.block(192, 64)
        self.down = nn.Conv2d(64, 128, 3, stride=2, padding=1)
        self.projections = nn.Linear(128, 3 * 128)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))

    def forward(self, latents: Tensor) -> list[Tensor]:
        upper = self.first(latents)
        upper = upper + self.upper(upper)
        lower = self.lower(self.down(upper))
        query, key, value = (
            self.projections(lower.flatten(2).mT).unflatten(2, (3, 2, 64)).permute(2, 0, 3, 1, 4)
        )
        lower = lower + F.scaled_dot_product_attention(query, key, value).mT.reshape(lower.shape)
        return [self.last(self.merged(torch.cat([upper, F.interpolate(lower, scale_factor=2.0)], 1)))]


def _model(kind: str, **sizes: Any) -> Any:
    return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))


def _text(kind: str, batch: int, length: int, width: int = 256, **sizes: Any) -> Built:
    usual = {"num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 4 * width}
    model = _model(kind, vocab_size=WORDS, hidden_size=width, **usual | sizes)
    return model, {"input_ids": torch.randint(WORDS, (batch, length))}


def _vision(kind: str, batch: int = 4, **sizes: Any) -> Built:
    return _model(kind, **sizes), {"pixel_values": torch.randn(batch, 3, 224, 224)}


def _whisper() -> Built:
    inputs = {"input_features": torch.randn(1, 80, 3000), "decoder_input_ids": torch.randint(WORDS, (1, 32))}
    return _model("whisper", encoder_layers=2, decoder_layers=2), inputs


def _wav2vec2() -> Built:
    sizes = {"hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024, "conv_dim": [256] * 7}
    model = _model("wav2vec2", num_hidden_layers=2, **sizes)
    return model, {"input_values": torch.randn(2, 32000)}


FAMILIES: dict[str, Callable[[], Built]] = {
    "experts": lambda: _text("mixtral", 4, 128, num_key_value_heads=2, intermediate_size=512),
    "state space": lambda: _text("mamba", 2, 64, intermediate_size=512),
    "lstm": lambda: (Recurrent(nn.LSTM), {"tokens": torch.randint(WORDS, (100, 16))}),
    "gru": lambda: (Recurrent(nn.GRU), {"tokens": torch.randint(WORDS, (100, 4))}),
    "recommender": lambda: (Recommender(), {"items": torch.randint(20_000, (8, 1024, 20))}),
    "whisper": _whisper,
    "wav2vec2": _wav2vec2,
    "diffusion": lambda: (Denoiser(), {"latents": torch.randn(2, 4, 64, 64)}),
    "mobilenet": lambda: _vision("mobilenet_v2"),
    "convnext": lambda: _vision("convnext", depths=[1, 1, 2, 1]),
    "swin": lambda: _vision("swin", 2, depths=[2, 2, 2, 2]),
    "vit": lambda: _vision("vit", num_hidden_layers=2),
    "bert": lambda: _text("bert", 8, 128, 384),
    "long context": lambda: _text("llama", 1, 4096, num_key_value_heads=2),
    "tiny llama": lambda: _text("llama", 2, 8, 32, num_key_value_heads=2),
}
