"""Frames that are ready to merge, and the patches that tiles cut from them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.imaging.filters import enlarge, pad
from burstzoom.imaging.formation import PEER_CEILING
from burstzoom.imaging.noise import DARK_TONE, Noise
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.warp import enlarge_flow
from burstzoom.plan.motion.aligner import Motion, flows
from burstzoom.plan.motion.global_motion import Cells, global_flows
from burstzoom.plan.motion.lucas_kanade import BLOCK
from burstzoom.plan.source import Source
from burstzoom.runtime.bands import in_batches
from burstzoom.runtime.device import upload

CPU_GROUP_QUADS, GPU_GROUP_QUADS = 2**17, 2**22  # summed over a group's frames
FULL_TRUST = 255
FLOW_STEPS = 1024  # to a quad
HEAVIEST = 4  # the longest exposure over the reference's in the brackets that the networks were trained on
GUESS = 0.05  # the weight of a quad with a repaired pixel, where other frames saw the place with sound ones
LEAST_ROLL_RAD = 0.02  # less moves no sample of a quad by more than 0.04 pixels
NEAR_CEILING = 0.998  # rounding must not hide that a sample clipped


@dataclass(frozen=True)
class Layer:
    source: Source
    gain: float  # its exposure over the reference's
    noise: Noise  # at the reference's exposure
    weight: float  # the reference's noise variance over its own
    motion: Motion
    trust: Tensor  # (h, w) uint8, for each 2×2 quads of the aligned area
    fade: Tensor | None = None  # like `trust`, but from 0 to 1: in a bracket, a further factor on the weight

    @property
    def ceiling(self) -> float:
        """The value at which it clips, at the reference's exposure."""
        return self.source.white / self.gain

    def guesses(self, area: Box, flow: np.ndarray) -> np.ndarray:
        """The quads of the aligned area, (2, n) by row and x first, onto which its repaired pixels have moved."""
        own = places = self.source.repairs.where[:0:-1] - np.array(area[:2])[:, None]
        for _ in range(3):
            x, y = (places // BLOCK + 1).clip(0, np.array(flow.shape[:0:-1])[:, None] - 1)
            places = own - flow[:, y, x].round().astype(int)
        places = places[:, (places != own).any(0)]
        return places[:, places[1].argsort()]


@dataclass(frozen=True)
class Stack:
    layers: Sequence[Layer]  # the reference first
    area: Box  # the quads of the reference that are aligned
    noise: Noise  # of the reference
    floored: bool

    @property
    def device(self) -> torch.device:
        return self.layers[0].source.device

    @property
    def blocks(self) -> Cells:
        return Cells(self.area.x, self.area.y, 1, self.area.height, self.area.width).coarser(BLOCK)

    @property
    def is_bracket(self) -> bool:
        return self.layers[0].fade is not None

    @property
    def is_wide_bracket(self) -> bool:
        """Whether one exposure so outweighs the others that they cannot vouch for each other's motion."""
        gains = [layer.gain for layer in self.layers]
        return max(gains) > 1.25 * HEAVIEST * min(gains)

    @cached_property
    def is_rolled(self) -> bool:
        return any(abs(layer.motion.whole.roll_rad) > LEAST_ROLL_RAD for layer in self.layers)

    @property
    def clip_level(self) -> float:
        """The reference's own, unless shorter exposures reach clearly further."""
        own, furthest = self.layers[0].ceiling, max(layer.ceiling for layer in self.layers)
        return furthest if furthest > 1.25 * own else own

    @cached_property
    def guesses(self) -> dict[Source, np.ndarray]:
        """Of the layers that have any."""
        blocks = self.blocks
        found: dict[Source, np.ndarray] = {}
        repaired = [index for index, layer in enumerate(self.layers) if layer.source.repairs.counts.size]
        for batch in in_batches(repaired, blocks.height * blocks.width, self.device):
            layers = [self.layers[index] for index in batch]
            own = flows([layer.motion for layer in layers], blocks, self.device).movedim(0, 1).cpu().numpy()
            found |= {layer.source: layer.guesses(self.area, flow) for layer, flow in zip(layers, own)}
        return found

    def cut(self, window: Box, *, every_frame: bool = False) -> Patch:
        """The patch for some quads, counted from the area's corner.

        Frames with no trust there are left out, unless `every_frame` is asked for.
        """
        reference = self.layers[0].source
        facts = [*reference.frame.balance, *self.noise, self.clip_level, self.floored]
        on_device = upload(facts, reference.device).view(1, -1, 1, 1)
        balance, shot, read, clip, floored = on_device.split([3, 1, 1, 1, 1], 1)
        quads = CPU_GROUP_QUADS if reference.device.type == "cpu" else GPU_GROUP_QUADS
        groups = _Groups(self, window, max(1, quads // (window.height * window.width)), every_frame)
        exposure = 1 / groups.per_quad(1 / groups.exposure[None], 2, enlarge) if self.is_bracket else 1.0
        size = window.height, window.width
        return Patch(groups, size, balance, shot, read, clip, floored, reference.monochrome, exposure)

    def mean(self, window: Box, values: np.ndarray) -> Tensor:
        """Of the layers' `values`, (N, C), by their weight at each quad of a window: (1, C, h, w)."""
        groups = _Groups(self, window, 1, every_frame=True)
        totals = torch.tensordot(upload(values.T, self.device), groups.weights, 1)
        return groups.per_quad(totals / (groups.weights.sum(0) + 1e-20), 2, enlarge)


@dataclass(frozen=True)
class _Groups:
    """Reads the frames anew each time, a few at once, so that memory does not grow with the burst.

    Its maps hold the cells under the window, and one more all round.
    """

    stack: Stack
    window: Box
    size: int
    every_frame: bool

    @cached_property
    def exposure(self) -> Tensor:
        """Near that of the frame which counts most, around each 2×2 quads of a bracket. See `Patch.exposure`."""
        most = (self._trust * self._each(lambda layer: self.stack.noise.shot / layer.noise.shot)).amax(0)
        return most / most.clamp(1, HEAVIEST)

    @cached_property
    def weights(self) -> Tensor:
        if not self.stack.is_bracket:
            return self._trust * self._each(lambda layer: layer.weight)
        shot, read = self._each(lambda layer: layer.noise.shot), self._each(lambda layer: layer.noise.read)
        return self._trust * self.stack.noise.typical / ((DARK_TONE * shot + read * self.exposure) * self.exposure)

    @cached_property
    def _trust(self) -> Tensor:
        trust = self._around([layer.trust for layer in self.stack.layers], 2) / FULL_TRUST
        fades = [layer.fade for layer in self.stack.layers if layer.fade is not None]
        return trust * self._around(fades, 2) if fades else trust

    @cached_property
    def _flows(self) -> Tensor:
        """(N, 2, blocks down, blocks across)."""
        motions, blocks = [layer.motion for layer in self.stack.layers], self.stack.blocks
        rows, columns = self._spans(BLOCK)
        cells = Cells(blocks.x + BLOCK * columns.start, blocks.y + BLOCK * rows.start, BLOCK, len(rows), len(columns))
        flow = global_flows([each.whole for each in motions], cells, self.stack.device).movedim(0, 1)
        none = flow.new_zeros(2, 1, 1).expand(-1, blocks.height, blocks.width)
        return self._around([none if each.local is None else each.local for each in motions], BLOCK).add_(flow)

    @cached_property
    def _reaches(self) -> np.ndarray:
        """For each layer: its least flow, its most, and its highest trust. A GPU is asked only this."""
        ends = self._flows.amin((2, 3)), self._flows.amax((2, 3)), self._trust.amax((1, 2))[:, None]
        return torch.cat(ends, 1).cpu().numpy()

    def __iter__(self) -> Iterator[Group]:
        # The reference comes first even where it has faded out.
        indices = [index for index, trust in enumerate(self._reaches[:, 4]) if trust or self.every_frame or not index]
        for first in range(0, len(indices), self.size):
            yield self._group(indices[first : first + self.size])

    def _group(self, indices: list[int]) -> Group:
        layers, chosen = [self.stack.layers[index] for index in indices], upload(indices, self.stack.device, None)
        window, area, frame, reaches = self.window, self.stack.area, layers[0].source.area, self._reaches[indices]

        # One size of window for the group, each placed on what its frame saw of the tile.
        corner, limit = np.array([area.x + window.x, area.y + window.y]), np.array([frame.width, frame.height])
        low = (corner + np.floor(reaches[:, :2]) - 2).clip(0, limit - 1).astype(int)
        high = (corner + window[2:] + np.ceil(reaches[:, 2:4]) + 2).clip(low + 1, limit).astype(int)
        width, height = (high - low).max(0)
        origins = np.minimum(low, limit - (width, height))
        cuts = [(slice(y, y + height), slice(x, x + width)) for x, y in origins]
        values = torch.stack([layer.source.values(*cut, layer.gain) for layer, cut in zip(layers, cuts)])
        colours = layers[0].source.colours(*cuts[0])
        if colours.shape[-2:] != (1, 1):
            colours = torch.stack([layer.source.colours(*cut) for layer, cut in zip(layers, cuts)])[None]
        ceilings = np.array([NEAR_CEILING * layer.ceiling for layer in layers])
        if layers[0] is self.stack.layers[0] and ceilings[0] < PEER_CEILING * self.stack.clip_level:
            _whiten(values[0], layers[0].source, cuts[0])
        # In steps that float32 holds exactly and that never tie, so that every tile puts a sample in the same cell.
        flow = self.per_quad(self._flows[chosen], BLOCK, enlarge_flow)
        flow = flow.mul(FLOW_STEPS).floor_().add_(0.5).div_(FLOW_STEPS)
        flow.add_(self._upload((corner - origins)[..., None, None]))
        weights = self.per_quad(self.weights[chosen, None], 2, enlarge)
        guesses = [self._guesses(*each) for each in enumerate(layers) if each[1].source in self.stack.guesses]
        if guesses:
            number, x, y = upload(np.concatenate(guesses, 1), weights.device, None)
            weights[0, number, 0, y, x] *= GUESS
        rolls = np.array([layer.motion.whole.roll_rad for layer in layers]).reshape(-1, 1, 1, 1)
        roll = self._upload(rolls) if self.stack.is_rolled else None
        return Group(values[None], colours, flow, weights, self._upload(ceilings.reshape(-1, 1, 1, 1)), roll)

    def _guesses(self, number: int, layer: Layer) -> np.ndarray:
        places, window = self.stack.guesses[layer.source], self.window
        x, y = places[:, slice(*places[1].searchsorted((window.y, window.rows.stop)))]
        inside = (x >= window.x) & (x < window.columns.stop)
        return np.stack([np.full_like(x, number), x - window.x, y - window.y])[:, inside]

    def per_quad(self, coarse: Tensor, side: int, interpolate: Callable[[Tensor, int], Tensor]) -> Tensor:
        top, left = side + self.window.y % side, side + self.window.x % side
        return interpolate(coarse[None], side)[..., top:, left:][..., : self.window.height, : self.window.width]

    def _upload(self, array: np.ndarray) -> Tensor:
        return upload(array, self.stack.device)[None]

    def _each(self, value: Callable[[Layer], float]) -> Tensor:
        return upload(list(map(value, self.stack.layers)), self.stack.device)[:, None, None]

    def _spans(self, side: int) -> list[range]:
        spans = self.window.rows, self.window.columns
        return [range(each.start // side - 1, -(-each.stop // side) + 1) for each in spans]

    def _around(self, maps: Sequence[Tensor], side: int) -> Tensor:
        (rows, columns), (height, width) = self._spans(side), maps[0].shape[-2:]
        within = ..., slice(max(0, rows.start), rows.stop), slice(max(0, columns.start), columns.stop)
        beyond = -columns.start, columns.stop - width, -rows.start, rows.stop - height
        return pad(torch.stack([each[within] for each in maps]).float(), *(max(0, each) for each in beyond))


def _whiten(values: Tensor, source: Source, cut: tuple[slice, slice]) -> None:
    """Where no shorter exposure covers what the reference blew out, that must be neutral, not pink."""
    balance = upload(source.frame.balance, source.device)
    whites = source.white * (balance.min() / balance)[source.colours(*cut)]
    blown = (values.minimum(whites) >= NEAR_CEILING * source.white).any(0)
    values.copy_(values.minimum(whites).where(blown, values))
