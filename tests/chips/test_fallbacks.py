"""What a user reads when torch_npu falls back to a by-name operator that Foothill lacks."""

import pytest
import torch

from harness import client
from harness.processes import run_fresh


def error_under_jit_compile():
    client.start().npu.set_compile_mode(jit_compile=True)
    x = torch.ones(3, 3).npu()
    with pytest.raises(RuntimeError) as caught:
        torch.ops.npu.npu_deep_norm(x, x, x[0], x[0])
        torch.npu.synchronize()
    return str(caught.value)


def test_the_client_shows_the_name_and_whose_gap_it_is():
    message = run_fresh(error_under_jit_compile)
    assert "by-name operator DeepNorm " in message
    assert "This is Foothill's gap and not the chip's" in message
