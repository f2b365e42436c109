"""Generation checks, which run in a process that has the client."""

import torch

from clients.pytorch.models.zoo import all_on_the_device, build, moved, padded_text


def on_both_devices(name):
    # Wider weights than the default keep the likeliest tokens well apart.
    model, _ = build(name, initializer_range=0.3)
    prompt = padded_text(on_the_left=True)
    del prompt["labels"]
    return [moved(model.eval(), prompt, device) for device in ("npu", "cpu")]


@all_on_the_device
def same_tokens(name, options):
    got, expected = (
        model.generate(**prompt, max_new_tokens=12, **options).tolist()
        for model, prompt in on_both_devices(name)
    )
    assert got == expected


@all_on_the_device
def samples_what_the_cpu_allows(name):
    (model, prompt), (cpu_model, cpu_prompt) = on_both_devices(name)
    options = {"do_sample": True, "top_k": 8, "top_p": 0.9, "temperature": 1.5, "repetition_penalty": 1.3}
    options |= {"max_new_tokens": 6, "return_dict_in_generate": True, "output_scores": True}

    def sample(seed):
        torch.manual_seed(seed)
        return model.generate(**prompt, **options)

    first = sample(1)
    assert first.sequences.tolist() == sample(1).sequences.tolist()
    assert first.sequences.tolist() != sample(2).sequences.tolist()
    scores = cpu_model.generate(**cpu_prompt, **options).scores[0]
    torch.testing.assert_close(first.scores[0].cpu(), scores, rtol=1e-4, atol=1e-4)
    assert scores.gather(1, first.sequences.cpu()[:, -6, None]).isfinite().all()
