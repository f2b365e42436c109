import torch
import torch_npu  # noqa: F401

x = torch.linspace(-5, 5, 100_001)
y = torch.nn.functional.silu(x.npu())  # torch-npu calls aclnnSilu, which is now the kernel's
print(torch.allclose(y.cpu(), torch.nn.functional.silu(x), atol=1e-6))
