"""Talks to a server on loopback. Usage: PORT MODEL"""

import json
import sys

import openai
import torch
import transformers

port, name = sys.argv[1:]
client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none")
messages = [{"role": "user", "content": "What is the capital of France?"}]

stream = client.chat.completions.create(
    model=name, messages=messages, temperature=0, max_tokens=8, stream=True
)
pieces = [chunk.choices[0].delta.content or "" for chunk in stream]
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
tokens = model.generate(**inputs, max_new_tokens=8, do_sample=False)[0, inputs.input_ids.shape[1] :]
assert len(pieces) > 2 and "".join(pieces) == tokenizer.decode(tokens, skip_special_tokens=True), pieces

schema = {
    "properties": {"city": {"enum": ["Lima", "Oslo"]}},
    "required": ["city"],
    "additionalProperties": False,
}
wanted = {"type": "json_schema", "json_schema": {"name": "answer", "schema": {"type": "object", **schema}}}
answer = client.chat.completions.create(
    model=name, messages=messages, temperature=0, max_tokens=64, response_format=wanted
)
assert json.loads(answer.choices[0].message.content)["city"] in ("Lima", "Oslo")
