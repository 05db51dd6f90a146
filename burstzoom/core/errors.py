"""Problems that a user can fix. Each message names the file or option, the fault and any remedy."""

import re


class BurstzoomError(Exception):
    """The base of every error that is reported without a traceback."""


class SettingsError(BurstzoomError):
    """An option is out of range or contradicts another."""


class FrameError(BurstzoomError):
    """One file cannot be read as a frame."""


class BurstError(BurstzoomError):
    """The frames do not make a burst."""


class OutputError(BurstzoomError):
    """A result cannot be written."""


class WeightsError(BurstzoomError):
    """A weights file or checkpoint cannot be used."""


class TrainingError(BurstzoomError):
    """A data set is unusable, or a training run cannot go on."""


def exhausted_memory(error: Exception) -> str | None:
    """Which ran out, "memory" or "GPU memory", if either did. Torch mostly tells so only in a RuntimeError's text."""
    if isinstance(error, MemoryError) or re.search("DefaultCPUAllocator|bad_alloc|can't start new thread", str(error)):
        return "memory"
    return "GPU memory" if re.search("out of memory|_ALLOC(ATION)?_FAILED", str(error)) else None
