"""Merge a hand-held raw burst into one larger, sharper, cleaner picture."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from burstzoom.core.errors import BurstzoomError
from burstzoom.core.progress import SILENT, Progress
from burstzoom.core.settings import EnhanceSettings

if TYPE_CHECKING:
    from burstzoom.enhancing.task import Outcome

__version__ = "0.1.0"
__all__ = ["BurstzoomError", "EnhanceSettings", "Progress", "enhance"]


def enhance(
    inputs: str | PathLike[str] | Iterable[str | PathLike[str]],
    output: str | PathLike[str] = ".",
    *,
    progress: Progress = SILENT,
    **options: Any,
) -> "list[Outcome]":
    """Do what `burstzoom enhance INPUTS -o OUTPUT` does, and return what became of each burst and single shot.

        (result,) = burstzoom.enhance("burst", "out.tif", scale=3, crop=(800, 600, 512, 512))

    `options` are the fields of `EnhanceSettings`. Raises `BurstzoomError` for whatever a user can fix, except that
    among several bursts one that fails only gets the status "failed".
    """
    from burstzoom.enhancing.batch import run_batch  # importing the package stays quick

    paths = [Path(inputs)] if isinstance(inputs, str | PathLike) else [Path(each) for each in inputs]
    return list(run_batch(paths, Path(output), EnhanceSettings(**options), progress))
