"""Both profilers give their host tables, and torch_npu's gives kernel tables too."""

import csv
import json

import torch


def profile_with_torch():
    with torch.profiler.profile() as profile:
        torch.ones(8).npu().cpu()
    return [row.key for row in profile.key_averages()]


def test_torch_profiler_lists_host_operators(in_client):
    assert "aten::copy_" in in_client(profile_with_torch)


def profile_with_torch_npu(folder):
    import multiprocessing

    from torch_npu import profiler

    multiprocessing.current_process().daemon = False  # the profiler parses in child processes
    multiprocessing.set_start_method("fork", force=True)
    details = profiler._ExperimentalConfig(profiler_level=profiler.ProfilerLevel.Level1)
    handler = profiler.tensorboard_trace_handler(folder)
    with profiler.profile(on_trace_ready=handler, profile_memory=True, experimental_config=details):
        (torch.ones(200, 300).npu() @ torch.ones(300, 100).npu()).cpu()


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_torch_npu_profiler_writes_its_trace_and_tables(in_client, tmp_path):
    in_client(profile_with_torch_npu, str(tmp_path))
    (output,) = tmp_path.glob("*/ASCEND_PROFILER_OUTPUT")
    assert "aten::copy_" in {event["name"] for event in json.loads((output / "trace_view.json").read_text())}
    assert "aten::copy_" in (output / "operator_details.csv").read_text()
    assert "NPU:0" in (output / "memory_record.csv").read_text()
    (kernel,) = rows_of(output / "kernel_details.csv")
    assert (kernel["Name"], kernel["Input Shapes"], kernel["Output Shapes"]) == (
        "aclnnMatmul",
        "200,300;300,100",
        "200,100",
    )
    assert "HOST" in kernel["Accelerator Core"]
    product = next(row for row in rows_of(output / "operator_details.csv") if row["Name"] == "aten::matmul")
    assert float(product["Device Total Duration(us)"]) == float(kernel["Duration(us)"]) > 0
    assert [row["Count"] for row in rows_of(output / "op_statistic.csv")] == ["1"]
