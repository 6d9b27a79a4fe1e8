"""Data-parallel training that goes on from its checkpoint whenever its gang starts again.

berth submit --gang 2 --spread --retries 2 -- torchrun examples/train.py STEPS
"""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

CHECKPOINT = Path("checkpoint.pt")  # In a folder that all nodes share.
SLOPES = torch.tensor([[2.0], [-3.0]])


def main(steps: int) -> None:
    dist.init_process_group("gloo")
    model = torch.nn.Linear(2, 1, bias=False)
    first = 0
    if CHECKPOINT.exists():
        saved = torch.load(CHECKPOINT)
        model.load_state_dict(saved["model"])
        first = saved["step"]
    rank = dist.get_rank()
    print(f"process {os.getpid()} of {dist.get_world_size()} starts at step {first}", flush=True)

    shared = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(shared.parameters(), lr=0.005)
    for step in range(first + 1, steps + 1):
        batch = torch.randn(32, 2, generator=torch.Generator().manual_seed(step * 1000 + rank))
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(shared(batch), batch @ SLOPES).backward()
        optimizer.step()
        if step % 100 == 0 and rank == 0:
            torch.save({"model": model.state_dict(), "step": step}, "checkpoint.new")
            Path("checkpoint.new").replace(CHECKPOINT)
    print("learnt", [round(slope, 2) for slope in model.weight[0].tolist()])
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]))
