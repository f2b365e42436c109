"""The part of the vllm suite that runs in vLLM's environment. Usage: MODEL"""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import foothill.demo  # noqa: F401  it must come before PyTorch

# isort: split
import torch
import transformers
import vllm

from foothill.demo.speed.timing import level_the_field, median_seconds

PROMPT_TOKENS, NEW_TOKENS = 16, 64
# In log-probability: bf16 may choose either side of a near tie.
NEAR_TIE = 0.3


def main(name: str) -> None:
    llm = vllm.LLM(name)
    sampling = vllm.SamplingParams(temperature=0, max_tokens=NEW_TOKENS, ignore_eos=True)
    level_the_field()
    exact, halved = (
        transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        for dtype in (torch.float32, torch.bfloat16)
    )

    def served(prompts: Any) -> Any:
        results = llm.generate(
            [{"prompt_token_ids": each} for each in prompts.tolist()], sampling, use_tqdm=False
        )
        return torch.tensor([list(result.outputs[0].token_ids) for result in results])

    def plain(model: Any, prompts: Any) -> Any:
        options = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "eos_token_id": None}
        return model.generate(prompts, attention_mask=torch.ones_like(prompts), **options)

    rows = []
    for batch in 1, 8:
        prompts = torch.randint(
            100, 10000, (batch, PROMPT_TOKENS), generator=torch.Generator().manual_seed(0)
        )
        tokens = served(prompts)
        logits = exact(torch.cat([prompts, tokens], 1)).logits[:, PROMPT_TOKENS - 1 : -1]
        is_right = bool((logits.amax(-1) - logits.gather(-1, tokens[..., None])[..., 0]).max() < NEAR_TIE)
        sides = [partial(served, prompts), partial(plain, exact, prompts), partial(plain, halved, prompts)]
        ours, *theirs = (batch * NEW_TOKENS / seconds for seconds in median_seconds(sides, 3))
        rows.append((batch, ours, max(theirs), is_right))
    Path("rates.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    main(sys.argv[1])
