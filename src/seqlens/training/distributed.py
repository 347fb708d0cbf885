"""The processes that train together under torchrun. Without it there is one, and every exchange is free."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from seqlens.core.device import choose_device

Result = TypeVar("Result")
_PATIENCE = timedelta(hours=12)  # the others wait while the leader tokenises a corpus


@dataclass(frozen=True)
class Distributed:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Only the leader validates, writes and speaks."""
        return self.rank == 0

    def run_on_main(self, work: Callable[[], Result]) -> Result:
        """Run `work` in the leader alone, and give every process its result."""
        box: list[Any] = [work() if self.is_main else None]
        if self.size > 1:
            dist.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def broadcast(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(tensor, src=0)

    def all_reduce_max(self, *values: float) -> list[float]:
        """The largest of each value over the processes. It goes through the CPU, so no GPU is waited for."""
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return tensor.tolist()


@contextmanager
def init_distributed(device_name: str) -> Iterator[Distributed]:
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Distributed(device)
        return
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}") if device.index is None else device
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield Distributed(device, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
