"""How a scene becomes raw samples, and the sums that stand for a whole burst.

The scene `x` is white-balanced camera RGB on the *fine grid*, twice as fine as the sensor. A sample is the mean of one
colour over a sensor pixel, which is 2×2 fine pixels: that mean is the *aperture* `Bx`. Cell `j` of `Bx` belongs to a
sensor pixel that lies on fine pixels `j` and `j + 1`. A sample at `j + d`, with `|d| ≤ ½`, is modelled as

    y = Bx[j] + d · ∇Bx[j] + noise

So all the samples of a cell enter through four sums, of w, w·y, w·dx and w·dy. Once they are taken, nothing depends
on the number of frames or on the mosaic, and trust, exposure and clipping are all just the weight w.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.imaging.filters import blur, box_mean, differences, enlarge, pad
from burstzoom.imaging.noise import DARK_TONE, typical_variance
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
    exposure: Tensor | float = 1.0  # the patch's

    def misfit(self, image: Tensor) -> Tensor:
        """Aᵀ W (y − A x), with Bᵀ standing for Aᵀ. Where both clip, a brighter image fits no worse."""
        return spread(self._errors(image))

    def pulls(self, image: Tensor, reach: Tensor) -> Tensor:
        """What is finer than the grid: each cell's error over all colours, and its moments in x and y, as 3 planes."""
        errors = self._errors(image).mul_(reach)
        leverage = errors / (self.weight / 3).add_(0.01)
        return torch.cat([sum_colours(errors), dot(leverage, self.offset_x), dot(leverage, self.offset_y)], 1)

    def _errors(self, image: Tensor) -> Tensor:
        return cell_errors(aperture(image).clamp(max=self.clip), self.weight, self.value, self.offset_x, self.offset_y)


def cell_errors(seen: Tensor, weight: Tensor, value: Tensor, offset_x: Tensor, offset_y: Tensor) -> Tensor:
    """The weighted sum of y − Ax in each cell, from an `aperture` and the four sums."""
    along_x, along_y = differences(seen)
    errors = torch.addcmul(value, weight, seen[..., 1:-1, 1:-1], value=-1)
    return errors.addcmul_(offset_x, along_x, value=-SLOPE).addcmul_(offset_y, along_y, value=-SLOPE)


def sum_colours(image: Tensor) -> Tensor:
    """(B, 3, H, W) to (B, 1, H, W)."""
    red, green, blue = image.split(1, 1)
    return (red + green).add_(blue)


def dot(first: Tensor, second: Tensor) -> Tensor:
    """Over the colours: (B, 3, H, W) to (B, 1, H, W)."""
    return (first[:, :1] * second[:, :1]).addcmul_(first[:, 1:2], second[:, 1:2]).addcmul_(first[:, 2:], second[:, 2:])


def aperture(image: Tensor) -> Tensor:
    """Bx with a margin of one cell: (..., H, W) to (..., H + 2, W + 2)."""
    return box_mean(pad(image, 1, 2, 1, 2))


def spread(cells: Tensor) -> Tensor:
    """Bᵀ: share each cell among its four fine pixels."""
    return box_mean(F.pad(cells, (1, 0, 1, 0)))


@dataclass(frozen=True)
class Samples:
    """For each quad of the reference, the nearest quad of each frame of a group."""

    values: Tensor  # (B, N, P, h, w)
    colours: Tensor  # like the group's
    weights: Tensor  # (B, N, 1, h, w)
    corners: Tensor  # (B, N, 1, h, w): the cell of the quad's first site, a flat index into (4h + 2 RIM, 4w + 2 RIM)
    offsets: Tensor  # (B, N, 2, h, w): d, in cells
    roll: Tensor | None = None  # the group's. It turns the sites about the middle of their quad, which d leaves out

    @property
    def cells(self) -> Tensor:
        """The cell of every sample, a flat index into (B, 3, 4h + 2 RIM, 4w + 2 RIM): (B, N, P, h, w)."""
        bursts, _, planes, height, width = self.values.shape
        rows, columns = 4 * height + 2 * RIM, 4 * width + 2 * RIM
        site = torch.arange(planes, device=self.values.device)[:, None, None]
        plane = 3 * _bursts(bursts, self.values.device) + self.colours
        return self.corners + (plane * (rows * columns) + (site // 2 % 2) * (2 * columns) + (site % 2) * 2)

    def of_colour(self, colour: int, lateral: Tensor) -> "Samples":
        """At least that colour's samples, placed where green shows the same part of the scene."""
        planes = slice(None)
        if self.colours.ndim == 3:
            planes = slice(4 * colour, 4 * colour + 4) if len(self.colours) > 4 else slice(*(0, 1, 3, 4)[colour:][:2])
        own = replace(self, values=self.values[:, :, planes], colours=self.colours[planes])
        if colour == 1:
            return own
        offsets = self.offsets.sub(lateral[:, colour // 2, None], alpha=4)
        steps = offsets.detach().round()
        x, y = steps.split(1, 2)
        moves = x.add(y, alpha=4 * self.values.shape[-1] + 2 * RIM).long()
        return replace(own, corners=moves.add_(self.corners), offsets=offsets.sub_(steps))


def locate(group: Group, clip: Tensor) -> Samples:
    """Find where a group's samples fall on the fine grid. `clip` is the patch's."""
    window_height, window_width = group.values.shape[-2:]
    height, width = group.flow.shape[-2:]
    quads = lattice(height, width, group.flow.device)
    index, offsets, inside = nearest(group.flow + quads, window_height, window_width)
    starts = torch.arange(0, group.values.numel(), window_height * window_width, device=index.device, dtype=index.dtype)
    index = index + starts.view(*group.values.shape[:3], 1, 1)

    def fetch(windows: Tensor) -> Tensor:
        return windows.reshape(-1).index_select(0, index.view(-1)).view(index.shape)

    values = fetch(group.values)
    colours = fetch(group.colours) if group.colours.ndim == 5 else group.colours

    # A clipped sample says "at least the clip level". In a longer exposure it only fills in where nothing else does.
    clip = clip[..., None]
    longer = group.ceiling < PEER_CEILING * clip
    clipped = (values - group.ceiling).sign_().add_(1).clamp_(max=1)  # comparisons are several times slower
    weights = clipped.amax(2, keepdim=True).mul_(-0.999 * longer).add_(1).mul_(inside).mul_(group.trust)

    if group.roll is not None:
        offsets = offsets * group.roll.cos() + offsets.flip(2) * torch.cat([group.roll, -group.roll], 2).sin()
    steps = offsets.mul_(4).detach().round().clamp_(-RIM, RIM)
    offsets = offsets.sub_(steps)
    x, y = steps.add_(4 * quads + RIM).int().split(1, -3)
    values.lerp_(group.ceiling.where(longer, clip), clipped)
    return Samples(values, colours, weights, x.add(y, alpha=4 * width + 2 * RIM).long(), offsets, group.roll)


def linearise(image: Tensor, samples: Samples, lateral: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Each sample's residual y − Ax, and the derivatives of Ax by its frame's flow in quads: each (B, N, P, h, w).

    `image` is (B, 3, 4h, 4w), in the samples' own units, and `lateral` is the patch's.
    """
    cells, (x, y) = samples.cells, samples.offsets.split(1, 2)
    if lateral is not None:
        red, blue = _tapered(lateral)[:, :, :, None, None].unbind(1)
        x, y = (
            each - 4 * (red[:, axis] * (samples.colours == 0) + blue[:, axis] * (samples.colours == 2))
            for axis, each in enumerate((x, y))
        )
        cells = cells + x.round().add(y.round(), alpha=image.shape[-1] + 2 * RIM).long()
        x, y = x - x.round(), y - y.round()
    seen = aperture(image)
    maps = F.pad(torch.cat([seen[..., 1:-1, 1:-1], *differences(seen)]), (RIM,) * 4, mode="replicate")
    value, along_x, along_y = (
        each.reshape(-1).index_select(0, cells.view(-1)).view_as(cells) for each in maps.chunk(3)
    )
    along_x, along_y = SLOPE * along_x, SLOPE * along_y
    residual = samples.values - value - x * along_x - y * along_y
    return residual, -4 * along_x, -4 * along_y  # more flow puts a sample further back, by four cells a quad


def accumulate(patch: Patch) -> Sums:
    """Add up every sample of a patch, one group of frames at a time. Gradients reach the flow through the offsets."""
    (height, width), bursts = patch.quads, len(patch.balance)
    frames = patch.balance.new_zeros(bursts, 1, height, width)
    lateral = None if patch.lateral is None else _tapered(patch.lateral)
    parts: list[list[Tensor]] = [[] for _ in range(1 if lateral is None else 3)]  # colours that lie apart are summed so
    for group in patch.groups:
        frames += group.trust.sum(1)
        samples = locate(group, patch.clip)
        for colour, sums in enumerate(parts):
            _add(sums, samples if lateral is None else samples.of_colour(colour, lateral))
    if samples.colours.ndim == 3:
        if samples.roll is None:
            by_site = [(*sums[:3], values) for sums in parts for values in sums[3:]]
        else:
            planes = enumerate((*sums[:4], values) for sums in parts for values in sums[4:])
            by_site = [(w, *_turned(x, y, roll, site), values) for site, (w, x, y, roll, values) in planes]
        totals = [_deal(sites, samples.colours) for sites in zip(*by_site)]
    else:
        whole = (
            parts[0]
            if lateral is None
            else [torch.stack([each[colour][:, colour] for colour in range(3)], 1) for each in zip(*parts)]
        )
        totals = [each[..., RIM:-RIM, RIM:-RIM] for each in whole]

    share = blur(MOST_FRAMES / frames.clamp_(min=MOST_FRAMES))
    if not share.is_cpu or share.min() < 1:  # asking a GPU would make it wait
        fine_share = enlarge(share, 4)
        totals = [each * fine_share for each in totals]
    if patch.monochrome:
        totals = [each[:, 1:2].repeat(1, 3, 1, 1) for each in totals]
    weight, offset_x, offset_y, value = totals
    noise = typical_variance(patch.shot, patch.read) / DARK_TONE
    clip = patch.clip * patch.balance
    return Sums(weight, value.mul_(patch.balance), offset_x, offset_y, clip, share, noise, patch.exposure)


def _add(totals: list[Tensor], samples: Samples) -> None:
    """To the sums of weights, offsets and values, with their rim. An empty list is filled.

    Where all quads have the same colours, whole quads are summed, with a sum of values for each site, and one of
    rolls if there are any.
    """
    bursts, _, _, height, width = samples.values.shape
    rows, columns, by_quad = 4 * height + 2 * RIM, 4 * width + 2 * RIM, samples.colours.ndim == 3
    cells = samples.corners + _bursts(bursts, samples.values.device) * (rows * columns) if by_quad else samples.cells
    places = list(samples.offsets.split(1, 2))
    if samples.roll is not None:
        sites = torch.arange(samples.values.shape[2], device=cells.device)[:, None, None]
        places = [*places, samples.roll] if by_quad else _turned(places[0], places[1], samples.roll, sites)
    factors = *places, *(samples.values.split(1, 2) if by_quad else [samples.values])
    if not totals:
        totals += [samples.values.new_zeros(bursts, 1 if by_quad else 3, rows, columns) for _ in (1, *factors)]
    for total, terms in zip(totals, chain([samples.weights], (samples.weights * each for each in factors))):
        total.view(-1).scatter_add_(0, cells.view(-1), terms.expand_as(cells).reshape(-1))


def _turned(x: Tensor, y: Tensor, roll: Tensor, site: Tensor | int) -> list[Tensor]:
    """A quad's offsets, or their sums, for one of its sites. Each lies one cell from the middle along both axes."""
    return [x + roll * (site // 2 % 2 * 2 - 1), y - roll * (site % 2 * 2 - 1)]


def _tapered(lateral: Tensor) -> Tensor:
    """Shifts that end at the patch's edges, in steps that never make a sample's place a tie between cells."""
    places = lattice(lateral.shape[-2], lateral.shape[-1], lateral.device)
    room = places.minimum(places.flip(1, 2))
    return lateral.mul(256).round_().div_(256).clamp_(-room, room)


def _deal(sites: Sequence[Tensor], colours: Tensor) -> Tensor:
    """Move each site's sums from its quad's corner to its own place and colour, and drop the rim."""
    bursts, _, rows, columns = sites[0].shape
    total = sites[0].new_zeros(bursts, 3, rows - 2 * RIM, columns - 2 * RIM)
    for site, (sums, colour) in enumerate(zip(sites, colours[..., 0])):
        top, left = RIM - 2 * (site // 2 % 2), RIM - 2 * (site % 2)
        total.index_add_(1, colour, sums[..., top : top + total.shape[2], left : left + total.shape[3]])
    return total


def _bursts(count: int, device: torch.device) -> Tensor:
    return torch.arange(count, device=device).view(-1, 1, 1, 1, 1)
