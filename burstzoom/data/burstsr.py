"""BurstSR (Bhat et al., 2021): bursts from a phone, each paired with a DSLR's picture at ×4."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from burstzoom.core.errors import FrameError, TrainingError
from burstzoom.core.frame import Frame
from burstzoom.core.geometry import Box
from burstzoom.data.aligned import QUAD_PX, align_to_truth
from burstzoom.data.batch import Batch, join_patches
from burstzoom.data.case import Case, bayer_frame, read_counts, unaligned_patch
from burstzoom.data.pickles import numbers, read_pickle
from burstzoom.imaging.resample import Grid
from burstzoom.plan.layers import Stack
from burstzoom.plan.planner import plan_merge
from burstzoom.plan.source import Source

FRAMES, SCALE = 14, 4
PHONE_RANGE_DN, DSLR_RANGE_DN = 1023, 16383
SMALLEST_QUADS = 16  # the colour fit needs more than its rim
KEPT_PAIRS = 64  # a set of no more is read and aligned only once


class _Facts(NamedTuple):
    black_dn: np.ndarray
    balance: np.ndarray  # (3,), green at 1
    exposure: float


def find_pairs(folder: Path, split: str) -> list[Path]:
    pairs = sorted(path.parent for path in folder.glob(f"{split}/*/canon"))
    if not pairs:
        raise TrainingError(f"{folder} is not laid out as BurstSR is: it has no {split}/*/canon.")
    return pairs


def read_pair(folder: Path, device: torch.device, frames: int = FRAMES) -> Case:
    burst: list[Frame] = []
    for index in range(frames):
        path = folder / f"samsung_{index:02}" / "im_raw.png"
        counts, facts = read_counts(path, burst[0].counts.shape if burst else (4,)), _read_facts(path.parent, "Image")
        white_dn = PHONE_RANGE_DN + float(facts.black_dn.mean())
        frame = bayer_frame(path, counts, facts.black_dn, white_dn, PHONE_RANGE_DN, facts.balance.tolist())
        burst.append(replace(frame, exposure=facts.exposure))
    height, width = burst[0].quads
    counts = read_counts(folder / "canon" / "im_raw.png", (3, QUAD_PX * height, QUAD_PX * width))
    facts = _read_facts(folder / "canon", "EXIF")
    values = (counts - facts.black_dn[[0, 1, 3], None, None]) / DSLR_RANGE_DN * burst[0].exposure / facts.exposure
    truth = torch.from_numpy(values.astype(np.float32)).to(device)[None]
    reference = Source(burst[0], device).values(slice(None))[None]
    grid = Grid.covering(2 * height, 2 * width, SCALE)
    return Case(folder.name, burst, grid, truth, conform=partial(align_to_truth, truth=truth, reference=reference))


def _read_facts(folder: Path, prefix: str) -> _Facts:
    path = folder / "meta_info.pkl"
    facts = read_pickle(path)
    try:
        black_dn, balance = (numbers(facts[key])[[0, 1, -2, -1]] for key in ("black_level", "cam_wb"))
        time_s, f_number, iso = (
            float(numbers(facts["exif_data"][f"{prefix} {tag}"])[0])
            for tag in ("ExposureTime", "FNumber", "ISOSpeedRatings")
        )
        positive = np.array([time_s, f_number, iso, *balance[[0, 1, 3]], *(black_dn + 1)])
        if not (np.isfinite(positive) & (positive > 0)).all():
            raise ValueError("a value is out of range")
        return _Facts(black_dn, balance[[0, 1, 3]] / balance[1], time_s * iso / f_number**2)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise FrameError(f"{path}: lacks a usable black level, white balance or exposure ({error}).") from error


class BurstSR:
    """Batches of `bursts` windows, `side` sensor pixels square. Each burst is aligned whole, as `enhance` does it."""

    def __init__(self, folder: Path, device: torch.device, bursts: int, side: int, aligns_alone: bool) -> None:
        self.training, self.held_out = find_pairs(folder, "train"), find_pairs(folder, "val")
        self.device, self.bursts, self.aligns_alone = device, bursts, aligns_alone
        self.quads = max(side // 2, SMALLEST_QUADS)
        self._open = lru_cache(KEPT_PAIRS)(self._read_and_align)

    def batch(self, rng: np.random.Generator, step: int) -> Batch:
        return self._cut([self.training[index] for index in rng.integers(len(self.training), size=self.bursts)], rng)

    def validation(self, count: int) -> list[Batch]:
        rng = np.random.default_rng(0)
        chosen = np.resize(rng.permutation(len(self.held_out)), (count, self.bursts))
        return [self._cut([self.held_out[index] for index in row], rng) for row in chosen]

    def _read_and_align(self, folder: Path) -> tuple[Case, Stack | None]:
        case = read_pair(folder, self.device)
        return case, None if self.aligns_alone else plan_merge(case.frames, reference=0, device=self.device).stack

    def _cut(self, folders: Sequence[Path], rng: np.random.Generator) -> Batch:
        pairs = [self._open(folder) for folder in folders]
        quads = min(self.quads, *(side for case, _ in pairs for side in case.frames[0].quads))
        patches, truths, references = [], [], []
        for case, stack in pairs:
            y, x = map(int, rng.integers(np.array(case.frames[0].quads) - quads + 1))
            window = Box(x, y, quads, quads)
            within = Box(*(QUAD_PX * each for each in window))
            patches.append(stack.cut(window) if stack else unaligned_patch(case.frames, window, self.device))
            truths.append(case.truth[..., within.rows, within.columns])
            references.append(Source(case.frames[0], self.device).values(window.rows, window.columns))
        truth = torch.cat(truths)
        conform = partial(align_to_truth, truth=truth, reference=torch.stack(references))
        return Batch(join_patches(patches), Grid.covering(2 * quads, 2 * quads, SCALE), truth, conform=conform)
