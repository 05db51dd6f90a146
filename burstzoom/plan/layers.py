"""Frames that are ready to merge, and the patches that tiles cut from them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.imaging.filters import enlarge
from burstzoom.imaging.formation import PEER_CEILING
from burstzoom.imaging.noise import DARK_TONE, Noise
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.warp import enlarge_flow
from burstzoom.plan.motion.aligner import Motion
from burstzoom.plan.motion.global_motion import Cells
from burstzoom.plan.motion.lucas_kanade import BLOCK
from burstzoom.plan.source import Source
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
    flow: np.ndarray  # (2, h, w): the motion in quads, for each block of the aligned area and of a ring around it
    trust: np.ndarray  # (h, w) uint8, for each 2×2 quads of the aligned area
    fade: np.ndarray | None = None  # like `trust`, but from 0 to 1: in a bracket, a further factor on the weight

    @property
    def ceiling(self) -> float:
        """The value at which it clips, at the reference's exposure."""
        return self.source.white / self.gain

    def guesses(self, area: Box) -> np.ndarray:
        """The quads of the aligned area, (2, n) by row and x first, onto which its repaired pixels have moved."""
        own = places = self.source.repairs.where[:0:-1] - np.array(area[:2])[:, None]
        for _ in range(3):
            x, y = (places // BLOCK + 1).clip(0, np.array(self.flow.shape[:0:-1])[:, None] - 1)
            places = own - self.flow[:, y, x].round().astype(int)
        places = places[:, (places != own).any(0)]
        return places[:, places[1].argsort()]

    def moved(self, motion: Motion, blocks: Cells) -> "Layer":
        return replace(self, motion=motion, flow=motion.flow(blocks, self.source.device).cpu().numpy())


@dataclass(frozen=True)
class Stack:
    layers: Sequence[Layer]  # the reference first
    area: Box  # the quads of the reference that are aligned
    noise: Noise  # of the reference
    floored: bool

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
        return {layer.source: layer.guesses(self.area) for layer in self.layers}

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
        weights = np.stack([groups.weights(layer) for layer in self.layers], dtype=np.float32)
        totals = np.einsum("nc,nhw->chw", values.astype(np.float32), weights)
        return groups.per_quad(totals / (weights.sum(0) + 1e-20), 2, enlarge)


@dataclass(frozen=True)
class _Groups:
    """Reads the frames anew each time, a few at once, so that memory does not grow with the burst."""

    stack: Stack
    window: Box
    size: int
    every_frame: bool

    @cached_property
    def exposure(self) -> np.ndarray:
        """Near that of the frame which counts most, around each 2×2 quads of a bracket. See `Patch.exposure`."""
        lights = (self._trust(layer) * (self.stack.noise.shot / layer.noise.shot) for layer in self.stack.layers)
        most = reduce(np.maximum, lights)
        return most / most.clip(1, HEAVIEST)

    def __iter__(self) -> Iterator[Group]:
        layers = [layer for layer in self.stack.layers if self.every_frame or self._around(layer.trust, 2).any()]
        for first in range(0, len(layers), self.size):
            yield self._group(layers[first : first + self.size])

    def _group(self, layers: Sequence[Layer]) -> Group:
        window, area, frame = self.window, self.stack.area, layers[0].source.area
        flows = np.stack([self._around(layer.flow, BLOCK, ringed=True) for layer in layers])

        # One size of window for the group, each placed on what its frame saw of the tile.
        corner, limit = np.array([area.x + window.x, area.y + window.y]), np.array([frame.width, frame.height])
        low = (corner + np.floor(flows.min((2, 3))) - 2).clip(0, limit - 1).astype(int)
        high = (corner + window[2:] + np.ceil(flows.max((2, 3))) + 2).clip(low + 1, limit).astype(int)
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
        flow = self.per_quad(flows, BLOCK, enlarge_flow).mul(FLOW_STEPS).floor_().add_(0.5).div_(FLOW_STEPS)
        flow.add_(self._upload((corner - origins)[..., None, None]))
        weights = self.per_quad(np.stack([self.weights(layer) for layer in layers])[:, None], 2, enlarge)
        guesses = np.concatenate([self._guesses(*each) for each in enumerate(layers)], 1)
        number, x, y = upload(guesses, weights.device, None)
        weights[0, number, 0, y, x] *= GUESS
        rolls = np.array([layer.motion.whole.roll_rad for layer in layers]).reshape(-1, 1, 1, 1)
        roll = self._upload(rolls) if self.stack.is_rolled else None
        return Group(values[None], colours, flow, weights, self._upload(ceilings.reshape(-1, 1, 1, 1)), roll)

    def _guesses(self, number: int, layer: Layer) -> np.ndarray:
        places, window = self.stack.guesses[layer.source], self.window
        x, y = places[:, slice(*places[1].searchsorted((window.y, window.rows.stop)))]
        inside = (x >= window.x) & (x < window.columns.stop)
        return np.stack([np.full_like(x, number), x - window.x, y - window.y])[:, inside]

    def per_quad(self, coarse: np.ndarray, side: int, interpolate: Callable[[Tensor, int], Tensor]) -> Tensor:
        top, left = side + self.window.y % side, side + self.window.x % side
        return interpolate(self._upload(coarse), side)[..., top:, left:][..., : self.window.height, : self.window.width]

    def _upload(self, array: np.ndarray) -> Tensor:
        return upload(array, self.stack.layers[0].source.device)[None]

    def _trust(self, layer: Layer) -> np.ndarray:
        trust = self._around(layer.trust, 2) / np.float32(FULL_TRUST)
        return trust if layer.fade is None else trust * self._around(layer.fade, 2)

    def weights(self, layer: Layer) -> np.ndarray:
        if not self.stack.is_bracket:
            return self._around(layer.trust, 2) * np.float32(layer.weight / FULL_TRUST)
        variance = (DARK_TONE * layer.noise.shot + layer.noise.read * self.exposure) * self.exposure
        return self._trust(layer) * self.stack.noise.typical / variance

    def _around(self, cells: np.ndarray, side: int, *, ringed: bool = False) -> np.ndarray:
        """The cells under the window, and one more all round."""
        for axis, span in ((-2, self.window.rows), (-1, self.window.columns)):
            cells = cells.take(np.arange(span.start // side - 1, -(-span.stop // side) + 1) + ringed, axis, mode="clip")
        return cells


def _whiten(values: Tensor, source: Source, cut: tuple[slice, slice]) -> None:
    """Where no shorter exposure covers what the reference blew out, that must be neutral, not pink."""
    balance = upload(source.frame.balance, source.device)
    whites = source.white * (balance.min() / balance)[source.colours(*cut)]
    blown = (values.minimum(whites) >= NEAR_CEILING * source.white).any(0)
    values.copy_(values.minimum(whites).where(blown, values))
