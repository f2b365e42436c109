"""examples/serve.py must choose the tokens that plain transformers does, in fp32 on the CPU."""

import torch
import transformers

from clients.pytorch.models.zoo import all_on_the_device
from examples import serve


@all_on_the_device
def expect_the_same_tokens(model, prompts, count):
    server = serve.Server(model, len(prompts), max(map(len, prompts)) + count - 1)
    for prompt, served in zip(prompts, zip(*server.generate(prompts)), strict=True):
        inputs = torch.tensor([prompt])
        options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None}
        plain = model.generate(inputs, attention_mask=torch.ones_like(inputs), **options)
        assert list(served) == plain[0, len(prompt) :].tolist()


def serves_a_tiny_llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 50}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.AutoConfig.for_model("llama", **sizes, **heads, initializer_range=0.2)
    model = transformers.AutoModelForCausalLM.from_config(config).half().float()
    # The first grows into a second page.
    prompts = [torch.randint(50, (length,)).tolist() for length in (serve.BLOCK - 4, 3)]
    expect_the_same_tokens(model, prompts, 10)


def serves_smollm2():
    tokenizer = transformers.AutoTokenizer.from_pretrained(serve.MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(serve.MODEL, dtype=torch.float32)
    questions = ["Why is the sky blue?", "Name three mountains.", "Write a short poem about rain."]
    expect_the_same_tokens(model, [serve.chat_prompt(tokenizer, question) for question in questions], 64)
