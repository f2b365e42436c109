"""libatb through torch_npu. Importing that is most of the cost, so each process makes many calls."""

from harness.dtypes import BF16, F16
from harness.processes import announce, run_fresh
from harness.samples import Maker
from operators.atb import attention_calls, layer_calls, refused_calls
from operators.atb.support import client

# These also take their caches and masks in pieces.
ON_EVERY_CHIP = [
    attention_calls.decoding,
    attention_calls.decoding_with_alibi,
    attention_calls.decoding_in_a_graph_by_device_lengths,
    attention_calls.chunked_prefill,
    attention_calls.prefill,
    layer_calls.caching,
]
ON_910B = [
    attention_calls.decoding_with_padding,
    attention_calls.decoding_in_a_graph,
    attention_calls.decoding_from_int8,
    attention_calls.decoding_all_in_int8,
    attention_calls.prefill_after_a_prefix,
    attention_calls.latent_decoding,
    attention_calls.latent_decoding_from_int8,
    attention_calls.ring_attention,
    layer_calls.caching_keys_alone,
    layer_calls.loading_from_a_cache,
    layer_calls.rotating,
    layer_calls.accumulating_a_product,
    layer_calls.quantizing,
    layer_calls.choosing_groups,
    layer_calls.gating,
    layer_calls.preparing_latent_attention,
]


def run(calls, dtypes=(F16,), **options):
    client()
    for dtype in dtypes:
        for call in calls:
            announce(f"{call.__name__} in {dtype}")
            try:
                call(Maker(dtype), **options)
            except Exception as error:
                raise AssertionError(f"{call.__name__} in {dtype}: {error}") from error


def values_on_910b():
    run(ON_EVERY_CHIP + ON_910B, (F16, BF16))


def refusals_on_910b():
    run(
        [
            refused_calls.bad_decoding,
            refused_calls.bad_prefill,
            refused_calls.bad_latent_attention,
            refused_calls.bad_layers,
        ]
    )
    run([attention_calls.decoding_in_a_graph])


def all_on_310p():
    run(ON_EVERY_CHIP, pieces=True)
    run([layer_calls.rotating, refused_calls.beyond_310p])


def test_values():
    run_fresh(values_on_910b, FOOTHILL_CHIP="910B")


def test_refusals():
    run_fresh(refusals_on_910b, FOOTHILL_CHIP="910B", TASK_QUEUE_ENABLE=0)


def test_310p():
    run_fresh(all_on_310p, FOOTHILL_CHIP="310P", TASK_QUEUE_ENABLE=0)
