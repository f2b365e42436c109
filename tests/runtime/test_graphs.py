"""Graphs as torch_npu captures them."""

import time

import pytest
import torch

QUEUE = pytest.mark.parametrize("queue", [0, 1])


def replay_a_model():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.LayerNorm(32), torch.nn.Softmax(-1))
    inputs = torch.randn(3, 4, 16)
    with torch.no_grad():
        want = model.double()(inputs.double())
        model.float().npu()
        static = torch.zeros(4, 16).npu()
        first, second = torch.npu.NPUGraph(), torch.npu.NPUGraph()
        with torch.npu.graph(first):
            hidden = model[:2](static)
        with torch.npu.graph(second, pool=first.pool()):
            result = model[2](hidden)
    got = []
    for batch in inputs:
        static.copy_(batch)
        first.replay()
        second.replay()
        got.append(result.cpu())
    torch.testing.assert_close(torch.stack(got), want.float())
    return len(got)


@QUEUE
def test_graphs_that_share_a_pool_follow_their_input(in_client, queue):
    assert in_client(replay_a_model, TASK_QUEUE_ENABLE=queue) == 3


def attend_to_updated_lengths():
    values = torch.arange(8.0).view(1, 1, 8, 1).expand(1, 1, 8, 16).half().npu()
    query, graph = torch.zeros(1, 1, 1, 16).half().npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph, auto_dispatch_capture=True):
        options = {"input_layout": "BNSD", "actual_seq_lengths_kv": [1]}
        mean, _ = torch.ops.npu.npu_fused_infer_attention_score(query, values, values, **options)
    means = []
    for length in (3, 8, 2):
        graph.replay()
        time.sleep(0.02)  # a replay that did not wait would be over
        graph.update(cpu_update_input=[{"actual_seq_lengths_kv": [length]}])
        means.append(mean.cpu().max().item())
    return means


@QUEUE
def test_a_replay_waits_for_its_update(in_client, queue):
    assert in_client(attend_to_updated_lengths, TASK_QUEUE_ENABLE=queue) == [1, 3.5, 0.5]


def read_during_a_capture():
    ones = torch.ones(4).npu()
    with pytest.raises(RuntimeError) as caught, torch.npu.graph(torch.npu.NPUGraph()):
        ones.sum().item()
    return str(caught.value), ones.sum().item()


def test_reading_a_value_during_a_capture_is_refused(in_client):
    message, afterwards = in_client(read_during_a_capture, TASK_QUEUE_ENABLE=0)
    assert "107027" in message
    assert afterwards == 4


def fault_on_a_second_stream():
    values, index = torch.ones(4).npu(), torch.tensor([9]).npu()
    graph, side = torch.npu.NPUGraph(), torch.npu.Stream()
    with torch.npu.graph(graph):
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            values.index_select(0, index)
        torch.npu.current_stream().wait_stream(side)
    graph.replay()
    with pytest.raises(RuntimeError) as caught:
        torch.npu.current_stream().synchronize()
    return str(caught.value)


def test_a_fault_on_any_stream_of_a_graph_reaches_the_replaying_one(in_client):
    assert "aclnnIndexSelect" in in_client(fault_on_a_second_stream, TASK_QUEUE_ENABLE=0)


def draw_twice():
    graph, ones = torch.npu.NPUGraph(), torch.ones(4096).npu()
    with torch.npu.graph(graph):
        drawn = torch.rand_like(ones), torch.randn_like(ones), torch.nn.functional.dropout(ones)
    rounds = []
    for _ in range(2):
        graph.replay()
        rounds.append([each.cpu() for each in drawn])
    return [(torch.equal(first, second), second.mean().item()) for first, second in zip(*rounds)]


def test_each_replay_draws_new_numbers(in_client):
    same, means = zip(*in_client(draw_twice, TASK_QUEUE_ENABLE=0))
    assert not any(same)
    assert means == pytest.approx((0.5, 0, 1), abs=0.08)


def gradient_errors(wrapper):
    torch.manual_seed(0)
    reference, model = (torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()) for _ in range(2))
    model.load_state_dict(reference.state_dict())
    reference.double()
    if wrapper == "compile":
        graphed = torch.compile(model.npu(), backend="npugraphs")
    else:
        graphed = torch.npu.make_graphed_callables(model.npu(), (torch.zeros(4, 8).npu(),))
    errors = []
    for batch in torch.randn(4, 4, 8):
        for module, call, inputs in ((reference, reference, batch.double()), (model, graphed, batch.npu())):
            module.zero_grad()
            call(inputs).square().sum().backward()
        errors.append((model[0].weight.grad.cpu() - reference[0].weight.grad).abs().max().item())
    return errors


@pytest.mark.parametrize("wrapper", ["callables", pytest.param("compile", marks=pytest.mark.slow)])
def test_graphed_modules_train(in_client, wrapper):
    assert max(in_client(gradient_errors, wrapper, TASK_QUEUE_ENABLE=0)) < 1e-5
