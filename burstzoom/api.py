"""The documented calls. Each imports its work when it is called, so that importing the package stays quick."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from burstzoom.core.errors import BurstzoomError
from burstzoom.core.progress import SILENT, Progress
from burstzoom.core.settings import EnhanceSettings

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from burstzoom.enhancing.task import Outcome

__all__ = ["BurstzoomError", "EnhanceSettings", "Progress", "enhance", "enhance_arrays"]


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
    from burstzoom.enhancing.batch import run_batch

    paths = [Path(inputs)] if isinstance(inputs, str | PathLike) else [Path(each) for each in inputs]
    return list(run_batch(paths, Path(output), EnhanceSettings(**options), progress))


def enhance_arrays(
    burst: "Iterable[ArrayLike]",
    /,
    *,
    mosaic: str | None,
    black: "ArrayLike",
    white: float,
    balance: "ArrayLike" = (1, 1, 1),
    to_srgb: "ArrayLike | None" = None,
    exposures: Sequence[float] | None = None,
    progress: Progress = SILENT,
    **options: Any,
) -> "np.ndarray":
    """Merge linear frames, each (height, width), and return the picture as (height, width, 3) uint16.

        picture = burstzoom.enhance_arrays(frames, mosaic="RGGB", black=256, white=4095, scale=3)

    `mosaic` names the colours from the top left, row by row; with None, frames are monochrome or (height, width, 3).
    `black` is one level or 2×2. `balance` holds the gains of red, green and blue, and `to_srgb` takes balanced values
    to linear sRGB. `exposures` are relative, for a bracket. `options` are the settings that shape a picture.
    """
    from burstzoom.enhancing.arrays import Layout, merge_arrays

    layout = Layout(mosaic, black, white, balance, to_srgb)
    return merge_arrays(burst, layout, exposures, EnhanceSettings(**options), progress)
