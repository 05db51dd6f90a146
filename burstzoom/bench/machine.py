"""The hardware and versions that figures were measured with."""

import os
import platform
import re
from pathlib import Path

import numpy as np
import psutil
import torch

from burstzoom import __version__
from burstzoom.methods.base import feature_dtype
from burstzoom.runtime.device import describe_device


def versions() -> dict[str, str]:
    return {
        "burstzoom": __version__,
        "python": platform.python_version(),
        "torch": torch.__version__,
        "numpy": np.__version__,
    }


def hardware(device: torch.device) -> dict[str, object]:
    return {
        "system": platform.platform(),
        "processor": _processor(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
        "device": describe_device(device),
        "features": str(feature_dtype(device)).removeprefix("torch."),
    }


def _processor() -> str:
    listing = Path("/proc/cpuinfo")  # on Linux, `platform` knows only the architecture
    name = re.search(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else None
    return name[1] if name else platform.processor() or platform.machine()
