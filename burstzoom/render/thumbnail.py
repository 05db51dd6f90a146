"""A quick picture of one frame, with no merge."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from burstzoom.core.frame import Frame
from burstzoom.core.geometry import Box
from burstzoom.imaging.resample import Axis

_PEDESTAL = 0.004  # keeps the noise around black off the foot of the root


def thumbnail(frame: Frame, region: Box, size: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
    """The camera values (3, h, w) of a region in the coordinates of `Frame.view`, and its pixels' x and y there.

    It averages square roots, as a small copy of a finished picture does. Linear means would brighten every texture.
    """
    period = frame.colours.shape[1]
    step = 2 * period  # sensor pixels between those of one site of the mosaic
    left, top = (max(0, start // step - 2) for start in region[:2])
    rows = slice(top * period, region.rows.stop // 2 + 3 * period)
    counts = frame.window(rows, slice(left * period, region.columns.stop // 2 + 3 * period))
    shrink = max(1, region.width // (3 * step * size[1]))  # linear means first: noise would darken the roots
    sums = np.zeros((3, *size), np.float32)
    for (plane, row, column), colour in np.ndenumerate(frame.colours):
        site = Image.fromarray(counts[plane, row::period, column::period].astype(np.float32)).reduce(shrink)
        linear = (np.asarray(site) - float(frame.black_dn[plane])) / float(frame.white_dn - frame.black_dn[plane])
        roots = Image.fromarray(np.sqrt((linear + _PEDESTAL).clip(0)))
        x = (region.x - 2 * column - plane % 2 - 0.5) / step + 0.5 - left
        y = (region.y - 2 * row - plane // 2 % 2 - 0.5) / step + 0.5 - top
        box = (np.array([x, y, x + region.width / step, y + region.height / step]) / shrink).clip(0, site.size * 2)
        small = roots.resize(size[::-1], Image.Resampling.BILINEAR, tuple(box.tolist()), reducing_gap=2)
        sums[colour] += np.asarray(small) ** 2 - _PEDESTAL
    sites = np.bincount(frame.colours.ravel(), minlength=3)
    values = sums / sites[:, None, None] if sites.all() else sums[[1, 1, 1]] / sites[1]
    xs, ys = Axis(region.x, region.width / size[1], size[1]), Axis(region.y, region.height / size[0], size[0])
    return torch.from_numpy(values).float(), xs.centres(torch.device("cpu")), ys.centres(torch.device("cpu"))
