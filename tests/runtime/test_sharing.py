"""Device memory and events between processes, and host memory that devices use, through torch_npu."""

import json
import multiprocessing

import pytest
import torch

from harness.journal import checked, records
from harness.processes import run_fresh


def share_with_a_child():
    from runtime.consumer import double_what_arrives

    multiprocessing.current_process().daemon = False
    context = torch.multiprocessing.get_context("spawn")
    inbox, outbox = context.Queue(), context.Queue()
    child = context.Process(target=double_what_arrives, args=(inbox, outbox))
    child.start()
    sums = []
    for size in 5, 3_000_000, 7:
        tensor, filled = torch.empty(size, device="npu"), torch.npu.Event(interprocess=True)
        tensor.fill_(3)
        filled.record()
        inbox.put((tensor, filled))
        outbox.get(timeout=300)
        sums.append(tensor.sum().item() / size)
    inbox.put(None)
    child.join()
    return sums, child.exitcode


@pytest.mark.parametrize("allocator", ["expandable_segments:False", "expandable_segments:True"])
def test_a_child_works_on_its_parents_tensors(tmp_path, allocator):
    variables = checked(tmp_path) if allocator.endswith("False") else {}
    result = run_fresh(share_with_a_child, PYTORCH_NPU_ALLOC_CONF=allocator, **variables)
    assert result == ([6, 6, 6], 0)
    assert records(tmp_path, "finding") == []


def use_host_memory():
    import torch_npu

    swapped = torch_npu.empty_with_swapped_memory([1000], dtype=torch.float32, device="npu")
    before = torch.npu.mem_get_info()[0]
    large = torch_npu.empty_with_swapped_memory([1 << 22], dtype=torch.float32, device="npu")
    assert torch.npu.mem_get_info()[0] == before
    del large

    pageable = torch.arange(1000.0)
    runtime = torch.npu.npurt()
    assert not pageable.is_pinned()
    assert runtime.npuHostRegister(pageable.data_ptr(), pageable.nbytes, 0) == 0
    assert pageable.is_pinned()
    swapped.fill_(2).mul_(pageable.to("npu", non_blocking=True))
    total = swapped.sum().item()
    assert runtime.npuHostUnregister(pageable.data_ptr()) == 0
    return total, torch.ones(3_000_000).pin_memory().npu().sum().item()


@pytest.mark.parametrize("allocator", ["pinned_mem_register:True", "pin_memory_expandable_segments:True"])
def test_swapped_registered_and_pinned_memory(tmp_path, allocator):
    result = run_fresh(use_host_memory, PYTORCH_NPU_ALLOC_CONF=allocator, **checked(tmp_path))
    assert result == (999_000, 3_000_000)
    assert records(tmp_path, "finding") == []


def ask_the_runtime(dump):
    import torch_npu

    x = torch.ones(4, device="npu")
    torch_npu.npu_prefetch(x, None, 16)
    torch.npu.set_op_timeout_ms(1000)
    first, second = (torch.npu.Event(enable_timing=True) for _ in range(2))
    first.record()
    second.record()
    assert 0 < first.recorded_time() <= second.recorded_time()
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        x.neg_()
    graph.debug_dump(dump)
    return [str(torch.npu.get_device_properties(device).uuid) for device in (0, 1)]


def test_timestamps_dumps_and_uuids(in_client, tmp_path):
    dump = tmp_path / "graph.json"
    first, second = in_client(ask_the_runtime, str(dump))
    assert first != second
    assert "aclnnNeg" in [step["name"] for step in json.loads(dump.read_text())]
