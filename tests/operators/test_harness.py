"""The harness must notice the faults that it exists to find."""

import pytest

from harness.processes import run_fresh


def failures_with(fault):
    """Runs a true entry while `fault` mutates it. The imports stay out of pytest's own process."""
    import torch

    from harness import cases, entries, samples, stage, values

    references = {"inexact": lambda a, b: a * b * (1 + 1e-5), "nan": lambda a, b: (a * b).nan_to_num()}
    entry = entries.Entry("aclnnMul", references.get(fault, torch.mul), samples.binary, (torch.float32,))
    launch = stage.Stage.launch

    def launch_and_touch_a_guard(self):
        launch(self)
        stage.pool("tensors").fill(0, 1)

    launches = {"stray": launch_and_touch_a_guard, "idle": lambda _: None}
    stage.Stage.launch = launches.get(fault, launch)
    report = cases.Report("values", entry.name, "float32/14/0" if fault == "nan" else "float32/0/0")
    values.check_all(entry, report)
    assert report.count == 1
    return report.text()


@pytest.mark.c_interface
@pytest.mark.parametrize(
    ("fault", "text"),
    [("inexact", "is wrong in"), ("nan", "got nan"), ("stray", "stray write"), ("idle", "15 of 15")],
)
def test_a_fault_is_reported(fault, text):
    assert text in run_fresh(failures_with, fault)


@pytest.mark.c_interface
def test_no_fault_is_no_report():
    assert run_fresh(failures_with, None) == ""


def client_failures():
    import torch

    from harness import cases, client, entries

    def falling_back(a, b):
        torch.lgamma(a)
        return a * b

    def detour(a, b):
        return a / (b / b / b)

    def samples(make):
        yield make((3,)), make.nonzero((3,))

    def failures(function):
        entry = entries.Entry("aclnnMul", torch.mul, samples, (torch.float32,), client=function)
        report = cases.Report("client", entry.name)
        client.check_client(entry, report)
        return report.text()

    return failures(falling_back), failures(detour)


def test_a_right_value_by_another_route_is_reported():
    fallback, detour = run_fresh(client_failures)
    assert "run on the CPU" in fallback
    assert "never called aclnnMul" in detour
