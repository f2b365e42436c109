"""examples/serve.py beside plain transformers on the CPU in bf16, with SmolLM2's real weights."""

import torch
import transformers
from rich.console import Console

from bench._verdict import verdict
from examples import serve
from foothill.demo.speed.timing import median_seconds

QUESTION, NEW_TOKENS, TARGET = "Why is the sky blue?", 64, 1.5


def run(console: Console, only: str) -> bool:
    if only not in "smollm2":
        return True
    transformers.logging.disable_progress_bar()
    prompt = serve.chat_prompt(transformers.AutoTokenizer.from_pretrained(serve.MODEL), QUESTION)
    exact, halved = (
        transformers.AutoModelForCausalLM.from_pretrained(serve.MODEL, dtype=dtype)
        for dtype in (torch.float32, torch.bfloat16)
    )
    server = serve.Server(exact, 1, len(prompt) + NEW_TOKENS - 1)

    def served() -> list[int]:
        return [tokens[0] for tokens in server.generate([prompt])]

    def plain(model: torch.nn.Module) -> list[int]:
        options = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "eos_token_id": None}
        inputs = torch.tensor([prompt])
        tokens = model.generate(inputs, attention_mask=torch.ones_like(inputs), **options)
        return list(tokens[0, len(prompt) :].tolist())

    is_right = served() == plain(exact)
    ours, theirs = (NEW_TOKENS / seconds for seconds in median_seconds([served, lambda: plain(halved)], 5))
    console.print(f" {'tokens a second':<18}{'npu':>8}{'cpu':>8}{'speed':>9}{'target':>8}")
    console.print(
        f" {'SmolLM2':<18}{ours:>8.1f}{theirs:>8.1f}{ours / theirs:>8.2f}x{TARGET:>7.1f}x"
        f"  {verdict(ours / theirs >= TARGET, is_right)}"
    )
    return is_right
