import pytest
import torch

from harness import device
from harness.aclnn import AclnnCall
from harness.tensors import download, upload

pytestmark = pytest.mark.c_interface


@pytest.mark.parametrize("covered", ["self", "out"])
def test_a_workspace_over_an_argument_spoils_nothing(covered):
    x = torch.randn(32, 64, generator=torch.Generator().manual_seed(0))
    room = torch.cat([x.flatten(), torch.zeros(1 << 16)])
    views = {name: device.View(upload(room).buffer, x.dtype, tuple(x.shape)) for name in ("self", "out")}
    pending = AclnnCall("aclnnRenorm", [views["self"], 2.0, 0, 1.0, views["out"]])
    size = pending.prepare()
    assert 0 < size <= room.nbytes
    pending.launch(views[covered].buffer.address, size)
    device.synchronize()
    pending.release()
    torch.testing.assert_close(download(views["out"]), x.double().renorm(2, 0, 1).float())
    assert torch.equal(download(views["self"]), x)
