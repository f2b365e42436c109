"""What the table cannot show: workspace, and sorts of a vocabulary's length."""

import pytest
import torch

from harness.aclnn import call
from harness.processes import run_fresh
from harness.tensors import allocate, download, upload

ROWS, WIDTH = 5000, 96


def workspaces():
    ids = upload(torch.arange(16))
    table = allocate((ROWS, WIDTH), torch.bfloat16)
    rows = upload(torch.ones(16, WIDTH, dtype=torch.bfloat16))
    scores, one = upload(torch.zeros(16, ROWS)), upload(torch.ones(()))
    gradient = allocate((16, ROWS), torch.float32)
    return [
        call("aclnnEmbeddingDenseBackward", rows, ids, ROWS, 3, False, table),
        call("aclnnEmbedding", table, ids, rows),
        call("aclnnIndexAdd", table, 0, ids, rows, 1, table),
        call("aclnnIndexPutImpl", table, [ids], rows, True, False),
        call("aclnnNLLLossBackward", one, scores, ids, None, 1, -100, one, gradient),
    ]


def test_workspace_follows_the_index_and_not_the_table():
    assert max(run_fresh(workspaces)) < 1024


def ranks_as_pytorch_does(dtype):
    x = (torch.randn(50257, generator=torch.Generator().manual_seed(0)) * 1e4).to(dtype)
    agrees = []
    for values in (x, x.sort()[0]):
        want = values.sort(stable=True, descending=True)[1]
        for k in (1, 50, len(x)):
            top, positions = allocate((k,), dtype), allocate((k,), torch.int64)
            call("aclnnTopk", upload(values), k, 0, True, True, top, positions)
            agrees.append(torch.equal(download(positions), want[:k]))
    return agrees


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
def test_ties_in_a_vocabulary_keep_their_order(dtype):
    assert all(run_fresh(ranks_as_pytorch_does, dtype))
