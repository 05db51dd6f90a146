"""BurstM (Kang, Lee, Im and Jin, 2024), in the slim form that ships. See docs/burstm.md.

Its skip branch is a whole slim LKR. What that image leaves unexplained in each frame tells how the frame lies and how
far to believe it, and is what the encoder turns into waves.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from burstzoom.imaging.filters import blur, enlarge, pool, roughness
from burstzoom.imaging.formation import Sums, accumulate, linearise, locate, spread
from burstzoom.imaging.least_squares import solve_linear
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.resample import Grid, resample
from burstzoom.methods.base import Conv, Estimate, inverted_residuals, to_features, unfold_blocks
from burstzoom.methods.burstm.fnet import FNet
from burstzoom.methods.burstm.neural_warp import neural_warp
from burstzoom.methods.burstm.queries import QueryMethod, at_queries
from burstzoom.methods.context import Context, describe
from burstzoom.methods.correction import Hints
from burstzoom.methods.lkr.slim import Coarse, Lkr, LkrConfig, Stage

FLOW_REACH = 0.3  # quads, when FNet's output is 1
FREQUENCY_LIMIT = 2  # cycles a quad
CLUES = 8


@dataclass(frozen=True)
class BurstMConfig(LkrConfig):
    """After those of the skip branch."""

    flow_widths: tuple[int, ...] = (16, 32)
    encoder_width: int = 16
    solver_width: int = 96
    solver_stages: tuple[int, ...] = (4, 4)
    blender_width: int = 32
    blender_blocks: int = 2
    warping: str = "fourier"


class Residuals(NamedTuple):
    """What an image leaves unexplained in a group's frames, at each quad of the reference."""

    sites: Tensor  # (B, N, 4, h, w), in units of the contrast and the noise
    offsets: Tensor  # (B, N, 2, h, w): how far each frame's quad lies from the reference's, in quads
    clues: Tensor  # (B, N, CLUES, h / 2, w / 2), for FNet


class BurstM(QueryMethod):
    halo_px, tile_px, period_quads = 24, 288, 4  # in a few places FNet looks further than a mean error shows
    sums_only = True

    def __init__(self, config: BurstMConfig) -> None:
        super().__init__(config)
        width, waves, blend = config.solver_width, config.encoder_width, config.blender_width
        self.margin = config.blender_blocks + 2
        self.skip = Lkr(config)
        self.fnet = FNet(config.flow_widths, CLUES, 3)
        self.encoder, self.guide = Conv(6, waves), Conv(config.width, waves, 1)
        self.warp = neural_warp(config.warping, waves, FREQUENCY_LIMIT)

        self.widen, self.narrow = Conv(config.width, width, 1, gain=1.7), Conv(width, config.width, 1, gain=0)
        self.read_density, self.read_pull = Conv(3, width, 4, stride=4), Conv(3, width, 4, stride=4)
        blocks = [inverted_residuals(width, count) for count in config.solver_stages]
        blocks[0].insert(1, Coarse(width, width, 2))
        self.stages = nn.ModuleList(Stage(width, each) for each in blocks)

        self.read_state, self.read = Conv(width, blend, 1), Conv(waves + 13, blend, 1)
        self.blender, self.decoder = inverted_residuals(blend, config.blender_blocks), Conv(blend, 12, 1, gain=0)

    def answer(self, patch: Patch, grid: Grid, queries: Tensor) -> Estimate:
        patch = replace(patch, groups=list(patch.groups))
        first = accumulate(patch)
        context = describe(solve_linear(first), first, patch)
        state, detail = self.skip.solve(first, context)
        groups, waves = self._look(patch, context.image(detail.detach()), context, state, queries, 1 / grid.scale)
        sums = accumulate(replace(patch, groups=groups))
        wide, detail = self._solve(state, detail, first, sums, context)
        picture = self.skip.draw(self.narrow(wide).add_(state), detail, sums, context, grid)

        unit = resample(context.unit, 2, grid)
        rough = nn.functional.pixel_unshuffle(roughness(picture.detach()).div_(unit), 2)
        scale = torch.full_like(rough[:, :1], grid.scale - 2.5)
        known = to_features(at_queries(self.read_state(wide).float().contiguous(), queries))
        change = self.decoder(self.blender(self.read(to_features(waves, 4 * rough, scale)).add_(known)))
        return Estimate(picture.addcmul(unfold_blocks(change, 2), unit, value=0.5) / patch.balance, sums=first)

    def _look(
        self, patch: Patch, image: Tensor, context: Context, state: Tensor, queries: Tensor, cell: float
    ) -> tuple[list[Group], Tensor]:
        """The frames with the flow and the weights that FNet gives them, and the mean of their waves at the queries."""
        groups: list[Group] = []
        guide, total, weights = self.guide(state)[:, None], queries.new_zeros(()), queries.new_zeros(())
        for group in patch.groups:
            sites, offsets, clues = _residuals(image, group, patch, context)
            if not groups:
                reference = clues[:, :1]
            flow, weight = enlarge(self.fnet(reference, clues), 2, patch.quads).split([2, 1], 2)
            flow, trust = FLOW_REACH * flow, group.trust * (1.01 + weight)
            groups.append(replace(group, flow=group.flow + flow, trust=trust))

            features = self.encoder(to_features(sites.flatten(0, 1), 4 * offsets.flatten(0, 1)))
            features = (features.unflatten(0, sites.shape[:2]) + guide).flatten(0, 1).relu()
            moves = at_queries(torch.cat([flow - offsets, trust], 2).detach().flatten(0, 1), queries)
            waves, trust = self.warp(features, queries + moves[:, :2], cell), moves[:, 2:]
            total = total + (waves * trust).unflatten(0, sites.shape[:2]).sum(1)
            weights = weights + trust.unflatten(0, sites.shape[:2]).sum(1)
        return groups, 2 * total / (weights + 0.5)

    def _solve(self, state: Tensor, detail: Tensor, first: Sums, sums: Sums, context: Context) -> tuple[Tensor, Tensor]:
        """More stages like LKR's, on the new sums. They are also told how those differ from the first."""
        hints, before, after = Hints.of(detail, sums, context), spread(first.weight), spread(sums.weight)
        pull = hints.misfit - first.misfit(context.image(detail)).mul_(context.reach)
        wide = self.widen(state)
        wide = self.read_density(((after - before) / (before + 0.25)).to(wide.dtype)).add_(wide)
        wide = self.read_pull(pull.to(wide.dtype)).add_(wide)
        for number, stage in enumerate(self.stages):
            wide, detail = stage(Hints.of(detail, sums, context) if number else hints, wide)
        return wide, detail


@torch.no_grad()
def _residuals(image: Tensor, group: Group, patch: Patch, context: Context) -> Residuals:
    samples, image = locate(group, patch.clip), (image / patch.balance).minimum(patch.clip)
    seen = samples.weights / (samples.weights + 0.02)
    level, exposure = pool(image, 4).mean(1, keepdim=True).relu(), patch.exposure
    noise = (patch.shot * level + patch.read / exposure) / exposure
    unit = (noise + 0.25 * context.contrast.square()).rsqrt()[:, None] * seen
    e, gx, gy = (each.mul_(unit) for each in linearise(image, samples, patch.lateral))
    e = e.clamp_(-30, 30)

    pairs = (gx, gx), (gx, gy), (gy, gy), (gx, e), (gy, e), (e, e)
    xx, xy, yy, xe, ye, ee = (pool((a * b).mean(2), 2) for a, b in pairs)
    maps = [
        *_step(xx, xy, yy, xe, ye),
        *_step(*(blur(each) for each in (xx, xy, yy, xe, ye))),
        (ee + 0.1).log() / 2,
        pool(e.mean(2), 2).asinh(),
        (xx + yy + 1).log() / 3 - 1,
        pool(samples.weights[:, :, 0], 2).clamp(max=4).sqrt(),
    ]
    sites = nn.functional.pad(e, (0, 0, 0, 0, 0, -e.shape[2] % 4))  # on the protocol's half pixels, three are empty
    sites = sites.unflatten(2, (-1, 4)).mean(2).asinh()
    return Residuals(sites, group.flow.round() - group.flow, torch.stack(maps, 2))


def _step(xx: Tensor, xy: Tensor, yy: Tensor, xe: Tensor, ye: Tensor) -> list[Tensor]:
    """A damped Lucas-Kanade step along x and y, in units of FNet's reach and softly bounded."""
    damping = 4 + 0.02 * (xx + yy)
    xx, yy = xx + damping, yy + damping
    scale = 2 / (FLOW_REACH * (xx * yy - xy * xy))
    return [((yy * xe - xy * ye) * scale).asinh(), ((xx * ye - xy * xe) * scale).asinh()]
