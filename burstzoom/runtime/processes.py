"""This process's place among those that torchrun started to share a batch or a training run."""

import os
from datetime import timedelta

from burstzoom.core.errors import SettingsError


def own_place() -> tuple[int, int]:
    """This process's number, and how many there are."""
    rank, processes = os.environ.get("RANK", "0"), os.environ.get("WORLD_SIZE", "1")
    if not (rank.isdecimal() and processes.isdecimal() and int(rank) < int(processes)):
        raise SettingsError(f"The environment's RANK ({rank}) must be a number below its WORLD_SIZE ({processes}).")
    return int(rank), int(processes)


def wait_for_others() -> None:
    """torchrun ends all processes once one exits with a failure, so none may leave until all are through."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        from torch import distributed

        distributed.init_process_group("gloo", timeout=timedelta(days=20))
        distributed.barrier()
        distributed.destroy_process_group()
