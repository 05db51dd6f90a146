"""How good one row's picture of one burst is."""

from typing import NamedTuple

import torch
from torch import Tensor

from burstzoom.bench.baselines import centres, flow_px
from burstzoom.bench.entrants import Entrant, Trial
from burstzoom.core.errors import BurstError
from burstzoom.data.case import Case
from burstzoom.imaging.metrics import SSIM_RADIUS, psnr_db, ssim, trim

LEVELS = 2**14  # to which the published scores truncate a picture


class Score(NamedTuple):
    psnr_db: float
    ssim: float
    geometric_error_px: float | None


@torch.no_grad()
def judge(entrant: Entrant, trial: Trial, case: Case) -> tuple[Score, Tensor]:
    """The score, and the picture (3, H, W) as it was set against the truth."""
    image = entrant.render(trial).cpu()[None]
    image, valid = case.conform((image.clamp(0, 1) * LEVELS).floor() / LEVELS)
    if not trim(valid, case.border_px + SSIM_RADIUS).any():
        raise BurstError(f"{case.name}: no pixel inside the border can be compared with the truth.")
    inner = [trim(each, case.border_px) for each in (image, case.truth, valid)]
    return Score(float(psnr_db(*inner)), float(ssim(*inner)), _geometric_error(entrant, trial, case)), image[0]


def _geometric_error(entrant: Entrant, trial: Trial, case: Case) -> float | None:
    """The mean distance from the true motion in sensor pixels, over the scored area of all frames but the reference."""
    if not entrant.alignment or not trial.motions or len((plan := trial.plan(entrant.alignment)).order) == 1:
        return None
    points = trim(centres(case.grid, torch.device("cpu")), case.border_px)[:, ::8, ::8]
    pairs = zip(plan.stack.layers[1:], trial.with_true_motion(plan).stack.layers[1:])
    errors = [(flow_px(found, points) - flow_px(true, points)).norm(dim=0) for found, true in pairs]
    return float(torch.stack(errors).mean())
