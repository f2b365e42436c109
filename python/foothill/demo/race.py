import torch

side = torch.npu.Stream()
x = torch.ones(1024, device="npu")
with torch.npu.stream(side):  # side.wait_stream(torch.npu.default_stream()) is missing
    y = x * 2
torch.npu.synchronize()
