"""How a scene becomes raw samples, and the sums that stand for a whole burst.

The scene `x` is white-balanced camera RGB on the *fine grid*, twice as fine as the sensor. A sample is the mean of one
colour over a sensor pixel, which is 2×2 fine pixels: that mean is the *aperture* `Bx`. Cell `j` of `Bx` belongs to a
sensor pixel that lies on fine pixels `j` and `j + 1`. A sample at `j + d`, with `|d| ≤ ½`, is modelled as

    y = Bx[j] + d · ∇Bx[j] + noise

So all the samples of a cell enter through four sums, of w, w·y, w·dx and w·dy. Once they are taken, nothing depends
on the number of frames or on the mosaic, and trust, exposure and clipping are all just the weight w.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.imaging.filters import blur, box_sum, differences, enlarge, pad
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.warp import lattice, nearest

SLOPE = 0.62  # a central difference wants ½ at low frequencies and π/4 at the sensor's Nyquist frequency
PEER_CEILING = 0.8  # a frame that clips above this share of the burst's clip level is no longer exposure
MOST_FRAMES = 32  # more weight than this counts as so many frames with less noise, which networks have met
RIM = 2  # cells by which a quad's samples can land outside the patch


@dataclass(frozen=True)
class Sums:
    """The four sums are each (B, 3, 4h, 4w)."""

    weight: Tensor
    value: Tensor
    offset_x: Tensor
    offset_y: Tensor
    clip: Tensor  # (B, 3, 1, 1)
    share: Tensor  # (B, 1, h, w): below 1 where the sums were scaled down to MOST_FRAMES
    noise: Tensor  # (B, 1, 1, 1): a sample's variance over its value, in a dark middle tone

    def misfit(self, image: Tensor) -> Tensor:
        """Aᵀ W (y − A x), with Bᵀ standing for Aᵀ. Where both clip, a brighter image fits no worse."""
        seen = aperture(image).clamp(max=self.clip)
        along_x, along_y = differences(seen)
        error = torch.addcmul(self.value, self.weight, seen[..., 1:-1, 1:-1], value=-1)
        error = error.addcmul_(self.offset_x, along_x, value=-SLOPE).addcmul_(self.offset_y, along_y, value=-SLOPE)
        return spread(error)


def aperture(image: Tensor) -> Tensor:
    """Bx with a margin of one cell: (..., H, W) to (..., H + 2, W + 2)."""
    return box_sum(pad(image, 1, 2, 1, 2)).mul_(0.25)


def spread(cells: Tensor) -> Tensor:
    """Bᵀ: share each cell among its four fine pixels."""
    return box_sum(F.pad(cells, (1, 0, 1, 0))).mul_(0.25)


@dataclass(frozen=True)
class Samples:
    """For each quad of the reference, the nearest quad of each frame of a group."""

    values: Tensor  # (B, N, P, h, w)
    weights: Tensor  # (B, N, P, h, w)
    cells: Tensor  # (B, N, P, h, w): flat indices into (B, 3, 4h + 2 RIM, 4w + 2 RIM)
    offsets: Tensor  # (B, N, 2, h, w): d, in cells


def locate(group: Group, clip: Tensor) -> Samples:
    """Find where a group's samples fall on the fine grid. `clip` is the patch's."""
    bursts, _, planes, window_height, window_width = group.values.shape
    height, width = group.flow.shape[-2:]
    device = group.flow.device
    quads = lattice(height, width, device)
    index, offsets, inside = nearest(group.flow + quads, window_height, window_width)
    index = index.flatten(-2).expand(-1, -1, planes, -1)

    def fetch(windows: Tensor) -> Tensor:
        return windows.flatten(-2).gather(-1, index).unflatten(-1, (height, width))

    values = fetch(group.values)
    colours = fetch(group.colours) if group.colours.ndim == 5 else group.colours

    # A clipped sample says "at least the clip level", unless shorter exposures know better.
    clip = clip[..., None]
    clipped = (values - group.ceiling).sign_().add_(1).clamp_(max=1)
    values = values.lerp_(clip, clipped)
    doubt = 0.999 * (group.ceiling < PEER_CEILING * clip)
    weights = clipped.mul_(-doubt).add_(1).mul_(group.trust * inside)

    steps = (4 * offsets.detach()).round_()
    rows, columns = 4 * height + 2 * RIM, 4 * width + 2 * RIM
    x, y = (steps + (4 * quads + RIM)).int().split(1, -3)
    site = torch.arange(planes, device=device)[:, None, None]
    burst = torch.arange(bursts, device=device).view(-1, 1, 1, 1, 1)
    origin = (3 * burst + colours) * (rows * columns) + (site // 2 % 2) * (2 * columns) + (site % 2) * 2
    return Samples(values, weights, x.add(y, alpha=columns).long() + origin, offsets.mul_(4).sub_(steps))


def accumulate(patch: Patch) -> Sums:
    """Add up every sample of a patch, one group of frames at a time. Gradients reach the flow through the offsets."""
    height, width = patch.quads
    totals = patch.balance.new_zeros(4, len(patch.balance), 3, 4 * height + 2 * RIM, 4 * width + 2 * RIM)
    frames = patch.balance.new_zeros(len(patch.balance), 1, height, width)
    for group in patch.groups:
        frames += group.trust.sum(1)
        samples = locate(group, patch.clip)
        cells = samples.cells.view(-1)
        totals[0].view(-1).scatter_add_(0, cells, samples.weights.view(-1))
        for index, factor in enumerate((samples.values, *samples.offsets.split(1, -3)), 1):
            totals[index].view(-1).scatter_add_(0, cells, (samples.weights * factor).view(-1))
    share = blur(MOST_FRAMES / frames.clamp_(min=MOST_FRAMES))
    totals = totals[..., RIM:-RIM, RIM:-RIM].mul_(enlarge(share, 4))
    if patch.monochrome:
        totals = totals[:, :, 1:2].repeat(1, 1, 3, 1, 1)
    totals[1].mul_(patch.balance)
    weight, value, offset_x, offset_y = totals
    return Sums(weight, value, offset_x, offset_y, patch.clip * patch.balance, share, patch.shot + 20 * patch.read)
