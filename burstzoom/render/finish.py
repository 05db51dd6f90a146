"""Merged camera values to the 16-bit values of a file, tile by tile.

Every output pixel passes through here, so each kind of finish makes as few passes as it can, mostly in place.
"""

import math

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.frame import Frame
from burstzoom.core.spaces import SRGB, Space
from burstzoom.imaging.colour import srgb_encode
from burstzoom.imaging.filters import gaussian_means
from burstzoom.render.corrections import distort, gain_grid, sample_gains
from burstzoom.render.tone import Look, Shoulder, tone
from burstzoom.runtime.device import upload

_PLATEAU = 0.98  # of the clip level: merged blown areas stay above this despite noise and ringing
_FADE = 0.75  # of the plateau: from here on colours that the sensor cannot vouch for fade to white
_TABLE_STEPS = 2**17 - 1  # the table is indexed by the square root, which spaces its steps like the output's
_SHARPEN_SIGMA_PX = 0.6  # sensor pixels
_MAX_SHARPEN_SCALE = 8


class Finish:
    """Camera values as they are: black at 0, white at 65535, and each channel clipping on its own."""

    margin_px = 0  # output pixels of context that a call wants on each side

    def source_points(self, xs: Tensor, ys: Tensor) -> Tensor | None:
        """The (1 or 3, h, w, 2) sensor positions to sample for these output pixels, if the lens distorts."""
        return None

    def __call__(self, camera_rgb: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
        """Finish a (3, h, w) tile, which may be overwritten. Returns it without the margin as (h, w, 3) uint16.

        `xs` (w,) and `ys` (h,) are the centres of its pixels, in sensor pixels.
        """
        return _quantise(camera_rgb.mul_(65535))


class _Highlights:
    """Lens gains, and the rule that what the sensor clipped is white.

    White balance lifts clipped red and blue above clipped green, which would show as pink. So as the channel with the
    least gain nears its limit, the others are drawn down to it. Elsewhere they keep all that the sensor recorded.
    """

    def __init__(self, frame: Frame, clip_level: float, gains: np.ndarray | None, device: torch.device) -> None:
        balance = np.array(frame.balance) / min(frame.balance)
        self._view, self._first = frame.view, int(balance.argmin())
        self._balance = upload(balance[:, None, None], device)
        self._gains = None if gains is None else upload(gains, device)
        self._is_needed = gains is not None or balance.max() > 1
        self._plateau = clip_level * (_PLATEAU if self._is_needed else 1)
        self._most_gain = 1.0 if gains is None else float((gains * balance[:, None, None]).min(0).max())
        self.white = self._plateau * self._most_gain  # of blown areas, in the channel with the least gain

    def __call__(self, rgb: Tensor, xs: Tensor, ys: Tensor, points: Tensor | None = None) -> Tensor:
        """Correct unbalanced (3, h, w) values in place. `points` are where they were sampled, if not at `xs`, `ys`."""
        first = rgb[self._first]
        # Most tiles have no highlights, but asking a GPU would make it wait.
        is_bright = self._is_needed and (not rgb.is_cpu or bool(first.max() > _FADE * self._plateau))
        kept = 1 - _fade(first / self._plateau) if is_bright else None
        ceiling: Tensor | float = self._plateau
        if self._gains is not None:
            points = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1) if points is None else points
            points = torch.stack([points[..., 0] - self._view.x, points[..., 1] - self._view.y], -1)
            gains = sample_gains(self._gains, points, (self._view.height, self._view.width))
            rgb *= gains
            ceiling = gains.mul_(self._balance).amin(0).mul_(self._plateau)
        if kept is not None:
            rgb.addcmul_((rgb - ceiling / self._balance).relu_(), kept.sub_(1))
            if self._gains is not None:  # the corners have headroom, and a blown centre must be as white as they are
                rgb *= 1 + (self.white / ceiling - 1) * _fade((rgb * self._balance).amin(0) / ceiling)
        return rgb


class RawFinish(Finish):
    """Camera values for a DNG: lens shading applied, and scaled so that nothing the burst recorded is clipped."""

    def __init__(self, frame: Frame, clip_level: float, device: torch.device) -> None:
        shading = frame.camera.lens.shading
        # Without shading, clipped areas lie at the file's white level, and the editor can treat them in its own way.
        self._highlights = None if shading is None else _Highlights(frame, clip_level, shading, device)
        self.headroom = clip_level if self._highlights is None else self._highlights.white  # what 65535 stands for

    def __call__(self, camera_rgb: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
        if self._highlights is None:
            values = camera_rgb.div_(self.headroom)
            values.add_((values - (2 * _PLATEAU - 1)).relu_())  # lifts the whole plateau to white
        else:
            values = self._highlights(camera_rgb, xs, ys).div_(self.headroom)
        return _quantise(values.mul_(65535))


class PictureFinish(Finish):
    """A picture to look at: lens corrections, white balance, matrix, gain, tone, look and the curve of `space`.

    A linear space gets no gain, tone, look or sharpening: its white is the brightest that the burst recorded.
    """

    def __init__(
        self,
        frame: Frame,
        space: Space,
        device: torch.device,
        *,
        clip_level: float = 1.0,
        display_gain: float = 1.0,
        exposure_stops: float = 0.0,
        sharpen: float = 0.0,
        scale: float = 1.0,
        shadows_stops: float = 0.0,
        look: Look | None = None,
    ) -> None:
        camera, self._view = frame.camera, frame.view
        self._warp = camera.lens.warp
        gains = gain_grid(camera.lens, (frame.view.height, frame.view.width))
        self._highlights = _Highlights(frame, clip_level, gains, device)
        white, exposure = self._highlights.white, 2**exposure_stops
        to_space = np.linalg.inv(space.to_xyz) @ SRGB.to_xyz @ camera.to_srgb
        matrix = to_space * frame.balance / min(frame.balance) * exposure
        self._table = None
        if space.gamma == 1:
            self._matrix = upload(matrix / white * 65535, device)
            return
        gain = 2**camera.baseline_stops
        self._matrix = upload((look.mix @ matrix if look else matrix) * display_gain * gain, device)
        self.shoulder = Shoulder.reaching(white * display_gain, gain, exposure)
        self._look, self._shadows_stops = look, shadows_stops
        self._table = _encoding_table(space, look).to(device)
        self._starts = upload(np.arange(3)[:, None, None] * (_TABLE_STEPS + 1) * bool(look) + 0.5, device)
        self._sharpen, self._luma = sharpen, space.to_xyz[1].tolist()
        if sharpen:
            self._sigma_px = _SHARPEN_SIGMA_PX * min(scale, _MAX_SHARPEN_SCALE)
            self.margin_px = math.ceil(2.4 * self._sigma_px)

    def source_points(self, xs: Tensor, ys: Tensor) -> Tensor | None:
        if self._warp is None:
            return None
        points = distort(self._warp, xs - self._view.x, ys - self._view.y)
        points[..., 0].clamp_(0.5, self._view.width - 0.5).add_(self._view.x)
        points[..., 1].clamp_(0.5, self._view.height - 0.5).add_(self._view.y)
        return points

    def linear(self, camera_rgb: Tensor, xs: Tensor, ys: Tensor, points: Tensor | None = None) -> Tensor:
        """Everything up to the tone."""
        rgb = self._highlights(camera_rgb, xs, ys, points)
        return (self._matrix @ rgb.reshape(3, -1)).view(rgb.shape)

    def squared_radii(self, xs: Tensor, ys: Tensor) -> Tensor:
        """From 0 in the frame's middle to 1 in its corners: (h, w)."""
        x, y, width, height = self._view
        radius_px = math.hypot(width, height) / 2
        return ((xs - x - width / 2) / radius_px) ** 2 + ((ys[:, None] - y - height / 2) / radius_px) ** 2

    def __call__(self, camera_rgb: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
        points = self.source_points(xs, ys)
        rgb = self.linear(camera_rgb, xs, ys, None if points is None else points[len(points) // 2])
        return self.encoded(rgb, xs, ys)

    def encoded(self, rgb: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
        """Everything after `linear`."""
        if self._table is None:
            return _quantise(rgb)
        look = self._look
        gain = look.gain(self.squared_radii(xs, ys)) if look and look.vignette else None
        saturation = look.saturation if look else None
        roots = tone(rgb, self.shoulder, gain=gain, shadows_stops=self._shadows_stops, saturation=saturation)
        if self._sharpen:
            roots = self._sharpened(roots)
        steps = _interleave(torch.add(self._starts, roots.clamp_(0, 1), alpha=_TABLE_STEPS, out=roots), torch.int32)
        return self._table.index_select(0, steps.view(-1)).view(steps.shape).view(torch.uint16)

    def _sharpened(self, roots: Tensor) -> Tensor:
        """An unsharp mask on luma. Square roots are even to the eye, so bright edges get no dark halo."""
        luma = (roots[0] * self._luma[0]).add_(roots[1], alpha=self._luma[1]).add_(roots[2], alpha=self._luma[2])
        blurred = gaussian_means(luma, self.margin_px, self._sigma_px)
        inside = slice(self.margin_px, -self.margin_px)
        return roots[:, inside, inside].sub_(blurred.sub_(luma[inside, inside]), alpha=self._sharpen)


def _encoding_table(space: Space, look: Look | None) -> Tensor:
    """The output's bits, as int16, for each root from 0 to 1. With a look, each channel's follow the other's."""
    roots = np.linspace(0, 1, _TABLE_STEPS + 1)
    linear = torch.from_numpy(look.curved(np.stack([roots] * 3)).ravel() if look else roots).float().square_()
    encoded = srgb_encode(linear) if space.gamma is None else linear ** (1 / space.gamma)
    return (encoded.clamp(0, 1) * 65535).round().to(torch.uint16).view(torch.int16)


def _fade(level: Tensor) -> Tensor:
    """A smooth step from 0 at `_FADE` to 1 at 1."""
    ramp = level.sub_(_FADE).div_(1 - _FADE).clamp_(0, 1)
    return (3 - 2 * ramp).mul_(ramp).mul_(ramp)


def _quantise(counts: Tensor) -> Tensor:
    return _interleave(counts.add_(0.5).clamp_(0, 65535), torch.uint16)


def _interleave(planes: Tensor, dtype: torch.dtype) -> Tensor:
    """(3, h, w) to (h, w, 3), rounding down. Plane by plane is several times as fast as one permuted copy."""
    pixels = planes.new_empty((*planes.shape[1:], 3), dtype=dtype)
    for channel, plane in enumerate(planes):
        pixels[..., channel] = plane
    return pixels
