import os

import torch
import torch.distributed as dist

torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("hccl")
data = torch.ones(4 + dist.get_rank(), device="npu")
dist.all_reduce(data)
print(data.cpu())
