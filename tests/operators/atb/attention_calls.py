"""ATB's attention through torch_npu, against fp64. Each function takes the `make` of a 16-bit dtype."""

import torch

from harness.accuracy import SUMS, assert_close
from harness.dtypes import BF16, F16, F32, I8
from harness.quantized import packed_scale, scale_values
from operators.atb.support import (
    attention,
    block_table,
    client,
    in_pieces,
    lengths,
    on_npu,
    paged,
    triangle,
    unwritten,
)

HEADS, KEY_HEADS, SIZE = 4, 2, 32
SCALE = 0.125
SIZES = {"num_kv_heads": KEY_HEADS, "num_heads": HEADS, "scale_value": SCALE}
LATENT, ROPE = 512, 64
ACL_DTYPES = {F16: 1, BF16: 27}


class Step:
    """Queries for three sequences in a paged cache. With `pieces`, that lies as on 310P."""

    def __init__(self, make, queries=(1, 1, 1), keys=(37, 1, 16), block=16, pieces=False, cache_dtype=None):
        self.queries, self.keys = list(queries), list(keys)
        self.table = block_table(make, 3, 3)
        self.query = make((sum(queries), HEADS, SIZE))
        self.caches = [make((9, block, KEY_HEADS, SIZE), cache_dtype) for _ in range(2)]
        key_cache, value_cache = (in_pieces(x) if pieces else x.npu() for x in self.caches)
        self.out = unwritten(self.query.shape, make.dtype)
        self.arguments = {
            "query": self.query.npu(),
            "key_cache": key_cache,
            "value_cache": value_cache,
            "block_table": self.table.npu(),
            "context_lens": lengths(keys),
            "out": self.out,
            **SIZES,
        }

    def run(self, function, **changes):
        self.out.copy_(unwritten(self.out.shape, self.out.dtype))
        return function(**(self.arguments | changes))

    def triangles(self):
        return [triangle(*counts) for counts in zip(self.queries, self.keys)]

    def verify(self, biases=None):
        keys, values = (paged(cache, self.table, self.keys) for cache in self.caches)
        want, _ = attention(self.query.split(self.queries), keys, values, SCALE, biases)
        assert_close(self.out.cpu(), want, SUMS, [self.query])


def decoding(make, pieces=False):
    step = Step(make, pieces=pieces)
    for place in ("cpu", "npu"):
        step.run(client()._npu_paged_attention, context_lens=lengths(step.keys).to(place))
        step.verify()


def decoding_with_padding(make):
    step = Step(make)
    step.run(client()._npu_paged_attention, context_lens=lengths([37, 0]))
    assert step.out.cpu()[0].any()
    assert not step.out.cpu()[1:].any()


def decoding_with_alibi(make, pieces=False):
    step = Step(make, pieces=pieces)
    for batch in (3, 1):
        slopes = make((batch * HEADS, 16, 48))
        biases = slopes[:, :1].unflatten(0, (batch, HEADS))
        mask = in_pieces(slopes) if pieces else biases.squeeze(0).npu()
        options = {"context_lens": step.keys, "mask": mask, "mask_type": 2}
        workspace = step.run(client().atb._npu_paged_attention_v2_get_workspace, **options)
        step.run(client().atb._npu_paged_attention_v2, workspace=workspace, **options)
        step.verify([bias[..., :count] for bias, count in zip(biases.expand(3, -1, -1, -1), step.keys)])


def decoding_in_a_graph(make):
    """As vllm-ascend does it: the lengths are on the host, so each step updates the task."""
    step = Step(make)
    attend = client()._npu_paged_attention
    workspace = step.run(client()._npu_paged_attention_get_workspace)
    graph, event, updates = torch.npu.NPUGraph(), torch.npu.ExternalEvent(), torch.npu.Stream()
    with torch.npu.graph(graph):
        stream = torch.npu.current_stream()
        event.wait(stream)
        event.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        attend(**step.arguments, workspace=workspace)
        handle = torch.npu.graph_task_group_end(stream)
    for step.keys, fresh in [([38, 2, 17], True), ([48, 48, 5], False)]:
        arguments = step.arguments | {"context_lens": lengths(step.keys)}
        with torch.npu.stream(updates):
            workspace = client()._npu_paged_attention_get_workspace(**arguments) if fresh else workspace[:0]
            torch.npu.graph_task_update_begin(updates, handle)
            attend(**arguments, workspace=workspace)
            torch.npu.graph_task_update_end(updates)
            event.record(updates)
        graph.replay()
        step.verify()


def decoding_in_a_graph_by_device_lengths(make, pieces=False):
    step = Step(make, pieces=pieces)
    counts, graph = lengths(step.keys).npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        client()._npu_paged_attention(**step.arguments | {"context_lens": counts})
    for step.keys in ([38, 2, 17], [48, 48, 5]):
        counts.copy_(lengths(step.keys))
        graph.replay()
        step.verify()


def decoding_from_int8(make):
    step = Step(make, cache_dtype=I8)
    descales = [packed_scale(make.positive((KEY_HEADS * SIZE,), F32) / 64) for _ in range(2)]
    key_descale, value_descale = on_npu(*descales)
    attend = client()._npu_paged_attention_quant
    step.run(attend, quant_type=1, outdata_type=-1, k_descale=key_descale, v_descale=value_descale)
    step.caches = [x * scale_values(scale).view(KEY_HEADS, SIZE) for x, scale in zip(step.caches, descales)]
    step.verify()


def decoding_all_in_int8(make):
    step = Step(make, cache_dtype=I8)
    query = make(step.query.shape, I8)
    scores, results = make.positive((HEADS,), F32) / 1024, make.positive((HEADS,), F32) / 64
    descales = {"k_descale": scores.npu(), "v_descale": results.npu()}
    attend = client()._npu_paged_attention_quant
    step.run(attend, query=query.npu(), quant_type=3, outdata_type=ACL_DTYPES[make.dtype], **descales)
    keys, values = (paged(cache, step.table, step.keys) for cache in step.caches)
    want, _ = attention((query * scores.double()[:, None]).split(1), keys, values, SCALE)
    assert_close(step.out.cpu(), want * results[:, None], SUMS, [query])


def chunked_prefill(make, pieces=False):
    step = Step(make, queries=(19, 1, 12), pieces=pieces)
    counts = {
        "seq_len": lengths(step.queries),
        "context_lens": lengths(step.keys).to("npu" if pieces else "cpu"),
    }
    mask = make((32, 48))
    step.run(
        client()._npu_paged_attention_splitfuse,
        mask=in_pieces(mask[None]) if pieces else mask.npu(),
        **counts,
    )
    step.verify([rows[:, :count] for rows, count in zip(mask.split(step.queries), step.keys)])
    step.run(
        client()._npu_paged_attention_splitfuse_v2, mask=triangle(128, 128).to(make.dtype).npu(), **counts
    )
    step.verify(step.triangles())


def prefill_after_a_prefix(make):
    step = Step(make, queries=(5, 1, 20), keys=(261, 129, 20), block=128)
    mask = triangle(128, 128, 1).to(make.dtype).npu()
    step.run(client()._npu_flash_attention_qlens, mask=mask, seq_len=lengths(step.queries))
    step.verify(step.triangles())
    step.run(
        client().atb._npu_flash_attention_prefix_v2, mask=mask, seq_len=step.queries, context_lens=step.keys
    )
    step.verify(step.triangles())
    query, key, value = (x.flatten(-2).npu() for x in (step.query, *step.caches))
    step.out = (
        client()
        .atb.npu_self_attention_prefix_encoder(
            query, key, value, step.table.npu(), step.queries, step.keys, HEADS, SCALE, KEY_HEADS
        )
        .view_as(step.query)
    )
    step.verify(step.triangles())


def prefill(make, pieces=False):
    counts = [19, 1, 12]
    tensors = [make((32, heads, SIZE)) for heads in (HEADS, KEY_HEADS, KEY_HEADS)]

    def compare(function, biases, seq_len=None, **options):
        out = unwritten(tensors[0].shape, make.dtype)
        function(*on_npu(*tensors), seq_len=seq_len or lengths(counts), out=out, **SIZES, **options)
        want, _ = attention(*(x.split(counts) for x in tensors), SCALE, biases)
        assert_close(out.cpu(), want, SUMS, tensors)

    def mask_of(matrices):
        return (
            in_pieces(matrices.to(make.dtype).view(-1, 32, 32)) if pieces else matrices.to(make.dtype).npu()
        )

    compare(client()._npu_flash_attention_unpad, None)
    compare(client()._npu_flash_attention_unpad_v2, None, kernel_type=2)
    causal = mask_of(triangle(32, 32, 1) if make.dtype == BF16 else triangle(32, 32))
    for function in (client()._npu_flash_attention, client()._npu_flash_attention_v3):
        compare(function, [triangle(count, count) for count in counts], mask=causal)
    hidden = make.mask((3, 32, 32)) & ~torch.eye(32, dtype=torch.bool)
    biases = torch.zeros(hidden.shape).masked_fill(hidden, -torch.inf)
    alibi = make((3, HEADS, 32, 32))
    for mask_type, mask, added in [(1, hidden if make.dtype == BF16 else biases, biases), (2, alibi, alibi)]:
        corners = [bias[..., :count, :count] for bias, count in zip(added, counts)]
        compare(
            client().atb._npu_flash_attention_v2, corners, counts, mask=mask_of(mask), mask_type=mask_type
        )


def latent_decoding(make):
    counts, table = [37, 1, 16], block_table(make, 3, 3)
    query, cache = make((3, HEADS, LATENT + ROPE)), make((9, 16, 1, LATENT + ROPE))
    keys = paged(cache, table, counts)
    want, log_sums = attention(query.split(1), keys, [key[..., :LATENT] for key in keys], SCALE)
    out = unwritten(want.shape, make.dtype)
    client()._npu_paged_attention_mla(
        *on_npu(query, cache), 1, HEADS, SCALE, table.npu(), lengths(counts), LATENT, out
    )
    assert_close(out.cpu(), want, SUMS, [query])

    attend = client().atb.npu_multi_head_latent_attention
    for mode, placed in [("krope_ctkv", torch.Tensor.npu), ("nzcache", in_pieces)]:
        caches = [placed(x.contiguous()) for x in cache.split(LATENT, -1)]
        arguments = (*on_npu(*query.split(LATENT, -1)), *caches, table.npu(), counts, HEADS, SCALE, 1)
        assert_close(attend(*arguments, cache_mode=mode).cpu(), want, SUMS, [query])
        options = {"cache_mode": mode, "calc_type": "calc_type_ring"}
        workspace = client().atb._npu_multi_head_latent_attention_get_workspace(*arguments, True, **options)
        out, log_sum = attend(*arguments, True, workspace=workspace, **options)
        assert_close(out.cpu(), want, SUMS, [query])
        assert_close(log_sum.cpu(), log_sums[..., None], SUMS, [query])


def latent_decoding_from_int8(make):
    queries, counts, table = [2, 1, 3], [37, 1, 16], block_table(make, 3, 3)
    query, rope = make((6, HEADS, LATENT), I8), make((6, HEADS, ROPE))
    cache, key_rope = make((9, 16, 1, LATENT), I8), make((9, 16, 1, ROPE))
    scores, results = make.positive((HEADS,), F32) / 4096, make.positive((HEADS,), F32) / 64
    out = client().atb.npu_multi_head_latent_attention(
        *(*on_npu(query, rope), in_pieces(cache), in_pieces(key_rope), table.npu(), counts, HEADS, SCALE, 1),
        qseqlen=queries,
        qk_descale=scores.npu(),
        pv_descale=results.npu(),
        calc_type="calc_type_spec",
        cache_mode="int8_nzcache",
    )
    whole = torch.cat([query * scores.double()[:, None], rope], -1)
    keys = paged(torch.cat([cache.double(), key_rope], -1), table, counts)
    want, _ = attention(whole.split(queries), keys, paged(cache, table, counts), SCALE)
    assert_close(out.cpu(), want * results[:, None], SUMS, [query])


def ring_attention(make):
    """A causal chunk, joined to a cached one that the second sequence lacks."""
    own, cached = [5, 9], [20, 0]
    query, mask = make((14, HEADS, 128 + ROPE)), triangle(512, 512, 1).to(make.dtype).npu()

    def chunk(counts, **options):
        key, value = make((sum(counts), KEY_HEADS, 128 + ROPE)), make((sum(counts), KEY_HEADS, 128))
        tensors = on_npu(*query.split(128, -1), *key.split(128, -1), value)
        results = client().atb.npu_ring_mla(
            *tensors, mask, lengths([own, counts]), HEADS, KEY_HEADS, qk_scale=SCALE, **options
        )
        biases = [triangle(count, count) for count in counts] if "mask_type" in options else None
        return results, attention(query.split(own), key.split(counts), value.split(counts), SCALE, biases)

    def verify(got, want):
        assert_close(got[0].cpu(), want[0], SUMS, [query])
        assert_close(got[1].cpu().T, want[1], SUMS, [query])

    first, want = chunk(own, mask_type="mask_type_triu")
    verify(first, want)
    joined, (out, log_sum) = chunk(cached, pre_out=first[0], prev_lse=first[1], calc_type="calc_type_default")
    log_sums = torch.stack([first[1].cpu().T.double(), log_sum])
    outs = torch.stack([first[0].cpu().double(), out])
    verify(joined, ((log_sums.softmax(0)[..., None] * outs).sum(0), log_sums.logsumexp(0)))
