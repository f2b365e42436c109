"""The other process of test_sharing.py."""

import torch
import torch_npu  # noqa: F401


def double_what_arrives(inbox, outbox):
    for tensor, filled in iter(inbox.get, None):
        filled.wait()
        tensor.mul_(2)
        torch.npu.synchronize()
        del tensor, filled
        outbox.put(None)
