"""Merge a hand-held raw burst into one larger, sharper, cleaner picture."""

# Nothing is imported until it is asked for: until the command's `main` runs, Ctrl-C would end in a traceback.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from burstzoom.api import BurstzoomError, EnhanceSettings, Progress, enhance, enhance_arrays

__version__ = "0.1.0"
__all__ = ["BurstzoomError", "EnhanceSettings", "Progress", "enhance", "enhance_arrays"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'burstzoom' has no attribute {name!r}")
    from burstzoom import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
