"""The processes of a run under `torchrun`; a team of one without it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from burstzoom.runtime.processes import own_place


@dataclass(frozen=True)
class Team:
    rank: int
    size: int
    device: torch.device

    @property
    def leads(self) -> bool:
        """Only the leader validates and writes."""
        return self.rank == 0

    def wrap(self, model: nn.Module) -> nn.Module:
        if self.size == 1:
            return model
        # Some layers serve only some scales.
        return nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)

    def leaders(self, value: float) -> float:
        """The leader's value, so that every process decides alike."""
        if self.size == 1:
            return value
        shared = torch.tensor([value], dtype=torch.float32, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()


@contextmanager
def join_team(device: torch.device) -> Iterator[Team]:
    team = Team(*own_place(), device)
    if team.size == 1:
        yield team
        return
    if team.device.type == "cuda":
        torch.cuda.set_device(team.device)
    distributed.init_process_group("nccl" if team.device.type == "cuda" and distributed.is_nccl_available() else "gloo")
    try:
        yield team
        distributed.barrier()  # a process that exits straight after a broadcast can abort in the backend's thread
    finally:
        distributed.destroy_process_group()
