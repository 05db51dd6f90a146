"""How far a model looks. Training moves that, so it is measured for each set of weights and stored with them."""

import torch
from torch import Tensor

from burstzoom.core.frame import BAYER
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.resample import Grid
from burstzoom.imaging.warp import lattice
from burstzoom.methods.base import Network

FULL_HALO_PX = 56  # all that the slim lkr can reach
# The root mean square error, on a display curve, below which no seam reaches 1/255. Fitted to the shipped lkr's seams.
SEAM = 3.3e-4
_SIDE, _CUT, _FRAMES = 48, 16, 5  # the first two in quads


@torch.no_grad()
def measure_halo(model: Network) -> int:
    """The sensor pixels of context that a tile needs: as far as a cut through a burst changes the picture."""
    patch, errors = _burst(next(model.parameters()).device), []
    whole = _shown(model, patch, slice(None), slice(None))
    for kept in (slice(_CUT, None), slice(None, -_CUT)):
        fine = slice(*(each and 4 * each for each in (kept.start, kept.stop)))
        across = _shown(model, patch, slice(None), kept) - whole[..., fine]
        down = _shown(model, patch, kept, slice(None)) - whole[..., fine, :]
        error = torch.stack([across, down.mT]).square().mean((2, 3)).amax((0, 1))
        errors.append(error if kept.start else error.flip(0))
    shows = torch.stack(errors).mean(0).view(-1, 4).mean(1) > SEAM**2  # by quads from the cut
    return min(FULL_HALO_PX, 2 * int(shows.cummin(0).values.sum()))


def _shown(model: Network, patch: Patch, rows: slice, columns: slice) -> Tensor:
    (group,) = patch.groups
    values, flow, trust = (each[..., rows, columns] for each in (group.values, group.flow, group.trust))
    height, width = values.shape[-2:]
    groups = [Group(values, group.colours, flow, trust, group.ceiling)]
    part = Patch(groups, (height, width), patch.balance, patch.shot, patch.read, patch.clip, patch.floored)
    return (model.probe(part, Grid.covering(2 * height, 2 * width, 2)).relu() + 0.002).sqrt()


def _burst(device: torch.device) -> Patch:
    """Patches of colour by day and by night."""
    generator, cpu = torch.Generator().manual_seed(0), torch.device("cpu")
    flow = (torch.rand(1, _FRAMES, 2, 1, 1, generator=generator) - 0.5).expand(2, -1, -1, _SIDE, _SIDE)
    sites = lattice(2, 2, cpu).view(2, 4, 1, 1) / 2
    points = (lattice(_SIDE, _SIDE, cpu) - flow)[:, :, :, None] + sites
    waves = torch.einsum("bnaphw,ak->bnphwk", points, 0.4 * torch.randn(2, 12, generator=generator)).sin()
    tints = torch.randn(12, generator=generator) + 0.5 * torch.randn(3, 1, 1, 12, generator=generator)
    light = 0.1 * (0.3 * (torch.tanh(4 * waves) * tints[BAYER.flatten()]).sum(-1)).exp()
    shot, one = torch.tensor([2e-4, 5e-3]).view(2, 1, 1, 1), torch.ones(2, 1, 1, 1, device=device)
    values = light + (shot[..., None] * (light + 0.01)).sqrt() * torch.randn(light.shape, generator=generator)
    values, flow, shot, colours = (each.to(device) for each in (values.clamp(max=1), flow, shot, torch.tensor(BAYER)))
    trust = torch.ones_like(flow[:, :, :1])
    group = Group(values, colours, flow, trust, trust[..., :1, :1])
    return Patch([group], (_SIDE, _SIDE), one.expand(-1, 3, -1, -1), shot, 0.01 * shot, one, 0 * one)
