"""Where the work is done."""

import os
import shutil

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from burstzoom.core.errors import SettingsError

STAND_IN_BYTES = 12 * 2**30  # of the GPU that `bench.stand_in` plays


def choose_device(name: str) -> torch.device:
    """`auto` is a GPU if there is one, untested. Under `torchrun`, each process of a machine takes its own."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "mps" and not torch.backends.mps.is_available():
        raise SettingsError("--device mps needs a Mac whose GPU torch can use.")
    if not name.startswith("cuda"):
        return torch.device(name)
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not count:
        advice = device_advice(torch.device("cpu")) or "Use --device cpu."
        raise SettingsError(f"--device {name}: torch finds no CUDA GPU. {advice}")
    index = int(name.partition(":")[2] or int(os.environ.get("LOCAL_RANK", 0)) % count)
    if index >= count:
        raise SettingsError(f"--device {name}: the GPUs here are cuda:0 to cuda:{count - 1}.")
    return torch.device("cuda", index)


def free_bytes(device: torch.device) -> int:
    """On a GPU, with what torch holds for reuse."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type == "mps":  # the rest of the Mac shares it
        return max(0, torch.mps.recommended_max_memory() // 2 - torch.mps.current_allocated_memory())
    return STAND_IN_BYTES


def upload(values: ArrayLike | Tensor, device: torch.device, dtype: torch.dtype | None = torch.float32) -> Tensor:
    """Without waiting for a CUDA GPU, which stages a copy at once. Apple's could read the array after it is freed."""
    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=device.type != "mps")


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} ({device})"
    return "Apple GPU" if device.type == "mps" else "CPU"


def device_advice(device: torch.device) -> str | None:
    """What to do about an NVIDIA card that torch cannot use. Its driver installs `nvidia-smi`."""
    if device.type != "cpu" or not shutil.which("nvidia-smi") or torch.cuda.is_available():
        return None
    if torch.version.cuda is None:
        return "An NVIDIA card is here, but this torch lacks CUDA: install a CUDA build from pytorch.org/get-started."
    return f"An NVIDIA card is here, but torch cannot use it: update its driver for CUDA {torch.version.cuda}."
