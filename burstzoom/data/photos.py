"""The pictures that simulated bursts are made from."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from burstzoom.core.errors import FrameError, TrainingError
from burstzoom.core.progress import SILENT, Progress
from burstzoom.data.generated import generate_panes, generate_picture
from burstzoom.files.read.photo import read_photo

SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp"}
SMALLEST_PX, LARGEST_PX = 64, 1024  # of a photograph's shorter side, as it is kept in memory
POOL, POOL_STEPS = 600, 2000  # a larger folder is visited this many photographs at a time, for this many steps
GENERATED, PANES = 240, 60
HELD_OUT = 16


def find_photos(folder: Path) -> list[Path]:
    """Every photograph under `folder`. Of a Zurich RAW-to-RGB folder, only the Canon's: the rest are a phone's."""
    if not folder.is_dir():
        raise TrainingError(f"{folder} is not a folder of photographs.")
    found = [path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]
    if zurich := next((folder / part for part in ("train/canon", "canon") if (folder / part).is_dir()), None):
        is_zurich = all(path.stem.isdigit() for path in found if path.parent == zurich)
        found = [path for path in found if path.parent == zurich or not is_zurich]
    if not found:
        raise TrainingError(f"{folder} holds no photographs ({', '.join(sorted(SUFFIXES))}).")
    return sorted(found)


class Photos:
    """Photographs from a folder, if there is one, and drawn pictures; all (H, W, 3) uint8 sRGB, read when needed."""

    def __init__(self, folder: Path | None, progress: Progress = SILENT, *, drawn_share: float = 0.14) -> None:
        self.folder, self.progress = folder, progress
        self.drawn_share = drawn_share if folder else 1
        paths = find_photos(folder) if folder else []
        shuffled = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]
        held_out = min(HELD_OUT, len(paths) // 8)
        self.held_out_paths, self.paths = shuffled[:held_out], shuffled[held_out:]
        self._loaded: dict[Path, np.ndarray] = {}
        self._unreadable: set[Path] = set()

    def pick(self, rng: np.random.Generator, step: int) -> np.ndarray:
        """A training picture that depends on nothing but the arguments."""
        if rng.random() < self.drawn_share:
            return _drawn(HELD_OUT + int(rng.integers(GENERATED + PANES)))
        first = step // POOL_STEPS * POOL if len(self.paths) > POOL else 0
        start = first + int(rng.integers(min(POOL, len(self.paths))))
        for index in range(start, start + len(self.paths)):
            if (photo := self._read(self.paths[index % len(self.paths)])) is not None:
                return photo
        raise TrainingError(f"No photograph in {self.folder} can be read.")

    def held_out(self) -> Sequence[np.ndarray]:
        """Pictures that `pick` never returns."""
        photos = [photo for photo in map(self._read, self.held_out_paths) if photo is not None]
        return photos or [_drawn(seed) for seed in range(HELD_OUT // 2)]

    def _read(self, path: Path) -> np.ndarray | None:
        if path not in self._loaded and path not in self._unreadable:
            if len(self._loaded) >= POOL + HELD_OUT:
                self._loaded.pop(list(self._loaded)[0], None)  # noqa: RUF015, since another thread may add one
            try:
                self._loaded[path] = load_photo(path)
            except FrameError as error:
                self._unreadable.add(path)
                self.progress.note(f"Skipped: {error}")
        return self._loaded.get(path)


@cache
def _drawn(seed: int) -> np.ndarray:
    return generate_picture(seed) if seed < HELD_OUT + GENERATED else generate_panes(seed)


def load_photo(path: Path) -> np.ndarray:
    pixels = read_photo(path)
    if min(pixels.shape[:2]) < SMALLEST_PX:
        raise FrameError(f"{path} is under {SMALLEST_PX} pixels on a side, too small to train on.")
    photo = Image.fromarray(pixels if pixels.dtype == np.uint8 else (pixels >> 8).astype(np.uint8))
    return np.asarray(photo.reduce(-(-min(photo.size) // LARGEST_PX)))
