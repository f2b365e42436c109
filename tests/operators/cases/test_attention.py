"""Attention through torch_npu and autograd, against fp64, and the memory that it takes."""

import functools
import resource

import pytest
import torch
import torch.nn.functional as F

from harness.accuracy import SUMS, assert_close
from harness.aclnn import call
from harness.dtypes import BF16, BOOL, F16, F32, F64
from harness.processes import run_fresh
from harness.samples import Maker
from harness.tensors import allocate, upload
from references.attention import FAR, attention, laid_out


def compare(on_npu, reference, inputs, name):
    """The results of both functions, and their gradients."""
    results = []
    for function, moved in [(on_npu, [x.npu() for x in inputs]), (reference, [x.double() for x in inputs])]:
        out = function(*(x.requires_grad_() for x in moved))
        grad_out = Maker(inputs[0].dtype)(out.shape).to(out.device, out.dtype)
        results.append([x.detach().cpu() for x in (out, *torch.autograd.grad(out, moved, grad_out))])
    for got, want, part in zip(*results, ["out", "dq", "dk", "dv"], strict=True):
        assert_close(got, want, SUMS, inputs, name=f"{part} of {name}")


def moved_to(device, options):
    return {name: value.to(device) if torch.is_tensor(value) else value for name, value in options.items()}


def sdpa(options, *tensors):
    # As models pass them: heads that were split from the last axis.
    query, key, value = (x.transpose(1, 2) for x in tensors)
    return F.scaled_dot_product_attention(
        query, key, value, enable_gqa=True, **moved_to(query.device, options)
    )


def compare_sdpa(inputs, options):
    """A backward pass reads the result as it was rounded, so the reference's gradient is shifted alike."""
    saved = []

    def on_npu(*tensors):
        saved.append(sdpa(options, *tensors))
        return saved[0]

    def reference(query, key, value):
        out = sdpa(options, query, key, value)
        scores = (
            query.transpose(1, 2) @ key.permute(0, 2, 3, 1) * options.get("scale", query.shape[-1] ** -0.5)
        )
        seen = options.get("attn_mask", torch.ones_like(scores, dtype=BOOL))
        seen = seen.tril() if options.get("is_causal") else seen
        log_sum = scores.masked_fill(~seen, -1e30).logsumexp(-1, keepdim=True)
        return out - (saved[0].cpu() - out).detach() * (log_sum - log_sum.detach())

    compare(on_npu, reference, inputs, f"{[list(x.shape) for x in inputs]} with {list(options)}")


def check_sdpa():
    import torch_npu  # noqa: F401

    padded = torch.arange(70) >= torch.tensor([0, 41]).view(2, 1, 1, 1)
    for dtype in (F32, F16, BF16):
        for queries, keys, options in [
            (197, 197, {}),
            (130, 130, {"is_causal": True}),
            (20, 70, {"is_causal": True, "scale": 0.3}),
            (1, 70, {"attn_mask": padded}),
            (70, 70, {"attn_mask": padded & torch.ones(70, 70, dtype=BOOL).tril()}),  # hides whole rows
        ]:
            make = Maker(dtype)
            inputs = [make((2, queries, 3, 64)), make((2, keys, 1, 64)), make((2, keys, 1, 64))]
            compare_sdpa(inputs, options)


def compare_fused(layout, batch, queries, keys, **options):
    make = Maker(F32)
    shapes = [(batch, 2, queries, 8), (batch, 1, keys, 8), (batch, 1, keys, 4)]
    inputs = [laid_out(make(shape), layout).contiguous() for shape in shapes]
    options |= {"head_num": 2, "input_layout": layout, "scale": 0.4}
    drawn = {}

    def on_npu(*tensors):
        out, *_, seed, offset, count = torch.ops.npu.npu_fusion_attention(
            *tensors, **moved_to("npu", options)
        )
        if "keep_prob" in options:
            mask = torch.ops.npu._npu_dropout_gen_mask(
                out, [count], 1 - options["keep_prob"], seed, offset, parallel=False
            )
            drawn["dropout_mask"] = mask.cpu()
        return out

    name = f"{queries} x {keys} with { {k: v for k, v in options.items() if not torch.is_tensor(v)} }"
    compare(on_npu, lambda *tensors: attention(*tensors, **options, **drawn)[0], inputs, name)


def check_sparse_modes():
    import torch_npu  # noqa: F401

    causal = torch.ones(2048, 2048, dtype=BOOL).triu(1)
    with_prefix = torch.cat([causal, (torch.arange(2048) >= 1024).expand(1024, -1)])
    for lengths in [(140, 230), (50, 20), (2, 2100)]:
        fused = functools.partial(compare_fused, "SBH", 2, *lengths, atten_mask=causal)
        fused(sparse_mode=2)
        fused(sparse_mode=3, keep_prob=0.75)
        fused(sparse_mode=4, pre_tockens=37, next_tockens=-2)
        fused(sparse_mode=6, atten_mask=with_prefix, prefix=[lengths[1] - 1, lengths[1] - 2])
    compare_fused("BSND", 1, 9, 9, sparse_mode=2)  # without a mask, no mode applies
    ends = {"actual_seq_qlen": [30, 33, 50], "actual_seq_kvlen": [41, 44, 70]}
    fused = functools.partial(compare_fused, "TND", 1, 50, 70, atten_mask=causal, **ends)
    fused(sparse_mode=3, keep_prob=0.75)
    fused(sparse_mode=6, atten_mask=with_prefix, prefix=[20, 1, 26])
    fused(sparse_mode=7, pre_tockens=99, next_tockens=-2)
    fused(sparse_mode=8, pre_tockens=99, next_tockens=1)


def check_unused_sequences():
    import torch_npu

    def first_sequence(*tensors):
        out = attention(*(x[:3] for x in tensors), 2, "TND", actual_seq_qlen=[3], actual_seq_kvlen=[3])[0]
        return F.pad(out, (0, 0, 0, 0, 0, 4))

    def on_npu(*tensors):
        return torch_npu.npu_fusion_attention(
            *tensors, 2, "TND", actual_seq_qlen=[3, 0], actual_seq_kvlen=[3, 0]
        )[0]

    make = Maker(F32)
    compare(on_npu, first_sequence, [make((7, 2, 8)) for _ in range(3)], "one sequence of two")


def check_everything():
    check_sdpa()
    check_sparse_modes()
    check_unused_sequences()


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"FOOTHILL_CHIP": "950"},
        pytest.param({"FOOTHILL_FUSED": "0"}, marks=pytest.mark.slow),
        pytest.param({"FOOTHILL_ISA": "baseline"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_results_and_gradients(variables):
    run_fresh(check_everything, **variables)


def check_causal_inference():
    import torch_npu

    make = Maker(F16)
    inputs = [make((2, length, 2, 16)) for length in (20, 40, 40)]
    options = {"atten_mask": torch.ones(2048, 2048, dtype=BOOL).triu(1), "scale": 0.25, "sparse_mode": 3}
    out, _ = torch_npu.npu_fused_infer_attention_score(
        *(x.npu() for x in inputs),
        num_heads=2,
        input_layout="BSND",
        actual_seq_lengths_kv=[33],
        **moved_to("npu", options),
    )
    want = attention(*(x[:, :33].double() for x in inputs), 2, "BSND", **options)[0]
    assert_close(out.cpu(), want, SUMS, inputs)


def test_causal_inference_counts_from_the_last_valid_key():
    run_fresh(check_causal_inference)


def check_updated_graph():
    """As vllm-ascend decodes: one captured step, whose task is given each later step's lengths."""
    import torch_npu

    make = Maker(BF16)
    inputs = make((2, 9, 64)), make((8, 16, 192)), make((8, 16, 192))
    table = make.permutation(8).view(2, 4)
    options = {"num_heads": 9, "num_key_value_heads": 3, "input_layout": "TND", "scale": 0.125}
    options |= {"block_table": table.int().npu(), "block_size": 16, "actual_seq_lengths": [1, 2]}
    on_npu = [x.npu() for x in inputs]
    workspace = torch_npu._npu_fused_infer_attention_score_get_max_workspace(
        *on_npu, actual_seq_lengths_kv=[1, 1], **options
    )
    # Its rows are not dense, so it needs more workspace than the output that the query above assumed.
    out = [torch.empty(2, 64, 9, dtype=BF16, device="npu").mT, torch.empty(1, dtype=BF16, device="npu")]

    def attend(lengths):
        torch_npu.npu_fused_infer_attention_score.out(
            *on_npu, actual_seq_lengths_kv=lengths, workspace=workspace, out=out, **options
        )

    graph, event, updates = torch.npu.NPUGraph(), torch.npu.ExternalEvent(), torch.npu.Stream()
    with torch.npu.graph(graph):
        stream = torch.npu.current_stream()
        event.wait(stream)
        event.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        attend([1, 1])
        handle = torch.npu.graph_task_group_end(stream)
    for lengths in [64, 17], [3, 50]:
        with torch.npu.stream(updates):
            torch.npu.graph_task_update_begin(updates, handle)
            attend(lengths)
            torch.npu.graph_task_update_end(updates)
            event.record(updates)
        graph.replay()
        for got, query, blocks, length in zip(out[0].cpu(), inputs[0], table, lengths, strict=True):
            key, value = (x[blocks].view(1, -1, 3, 64)[:, :length].double() for x in inputs[1:])
            want = attention(query.double()[None, None], key, value, 9, "BSND", scale=0.125)[0]
            assert_close(got, want[0, 0], SUMS, inputs)


def test_the_largest_workspace_serves_any_update_of_a_graph():
    run_fresh(check_updated_graph)


def check_bias_as_mask():
    import torch_npu

    for dtype, queries in (F16, 150), (BF16, 150), (F16, 1):
        make = Maker(dtype)
        inputs = [make((1, length, 2, 16)) for length in (queries, 256, 256)]
        bias = torch.full((queries, 256), -torch.inf, dtype=dtype).triu(221 - queries)
        bias[::3, 100:110] += make((10,))
        want = sdpa({"attn_mask": bias.double(), "scale": 0.25}, *(x.double() for x in inputs)).transpose(
            1, 2
        )
        on_npu = [x.npu() for x in inputs]
        on_npu[1][:, 220:] = torch.nan  # keys that no query sees
        out, _ = torch_npu.npu_fused_infer_attention_score(
            *on_npu, pse_shift=bias.npu().expand(1, 2, -1, -1), num_heads=2, input_layout="BSND", scale=0.25
        )
        assert_close(out.cpu(), want, SUMS, inputs)


def test_a_bias_of_minus_infinity_hides_its_key():
    run_fresh(check_bias_as_mask)


def check_laser():
    import mindiesd  # noqa: F401

    for dtype in (F16, BF16):
        make = Maker(dtype)
        inputs = [make((1, length, 2, 128)) for length in (70, 300, 300)]
        padded = torch.ops.mindiesd.la_preprocess(*(x.npu() for x in inputs), 256)
        _, out = torch.ops.mindiesd.la(
            *padded, None, None, None, 128**-0.5, 2, "BNSD", 1.0, 512 - 300, 1, True
        )
        want = sdpa({}, *(x.to(F16).to(F64) for x in inputs))
        assert_close(out.cpu()[:, :, :70], want, SUMS, inputs)


def test_la_preprocess_feeds_la():
    run_fresh(check_laser)


def memory_for(length):
    """The workspaces of a forward and a backward pass, and how far they raise the peak resident memory."""
    x = upload(Maker(F32)((1, 1, length, 4)))
    out, *gradients = (allocate(x.shape, F32) for _ in range(4))
    softmax = [allocate((1, 1, length, 8), F32) for _ in range(2)]
    masks, options = [None] * 4, [None, 1.0, 1.0, FAR, FAR, 1, "BNSD", 0, 0]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    workspace = call("aclnnFlashAttentionScore", x, x, x, *masks, *options, *softmax, None, out)
    workspace += call(
        "aclnnFlashAttentionScoreGrad", x, x, x, x, *masks, *softmax, None, out, *options, *gradients, None
    )
    return workspace, 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)


def memory_beyond_the_code(length):
    memory_for(512)  # a forked process has yet to map the libraries' pages
    return memory_for(length)


def test_memory_is_far_below_that_of_the_scores():
    length = 8192
    workspace, resident = run_fresh(memory_beyond_the_code, length, FOOTHILL_THREADS=2)
    assert workspace == 0
    assert resident < length**2 / 2  # half a byte for each score


def check_sparse_decoding():
    """As DeepSeek-V3.2 does it. The lists are long enough for the tokens to be taken in several pieces."""
    import torch_npu

    make = Maker(BF16)
    query, cache, table = make((20, 2, 512)), make((3, 16, 1, 512)), make.of([[2, 0, 1]], torch.int32)
    lengths = [make.of([count], torch.int32).npu() for count in (20, 40)]
    options = {"block_table": table.npu(), "actual_seq_lengths_query": lengths[0], "layout_query": "TND"}
    indexer = (make(shape).npu() for shape in [(20, 8, 128), (3, 16, 1, 128), (20, 8)])
    chosen, _ = torch_npu.npu_lightning_indexer(
        *indexer, actual_seq_lengths_key=lengths[1], layout_key="PA_BSND", **options
    )
    options |= {"actual_seq_lengths_kv": lengths[1], "layout_kv": "PA_BSND", "attention_mode": 2}
    got = torch_npu.npu_sparse_flash_attention(query.npu(), cache.npu(), cache.npu(), chosen, 0.05, **options)
    # With fewer than 2048 keys every one is chosen, which is plain causal attention.
    keys = cache[table[0]].flatten(0, 1)[:40].double()
    hidden = torch.ones(20, 40, dtype=torch.bool).triu(21)
    want = attention(query.double(), keys, keys, 2, "TND", scale=0.05, atten_mask=hidden)[0]
    assert_close(got[0].cpu(), want, SUMS, [query, cache])


def test_the_indexer_feeds_sparse_attention():
    run_fresh(check_sparse_decoding)
