"""How near the default picture comes to simulated previews of several kinds, in Lab units over 48×48 cells.

python examples/camera_looks.py PHOTOGRAPH...
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from simulate import FROM_SRGB, exif_tags, expose, mosaic, to_camera, write_raw

from burstzoom.core.spaces import SPACES, SRGB
from burstzoom.files.icc import make_profile
from burstzoom.files.read.frame import read_frame
from burstzoom.files.read.header import read_header
from burstzoom.imaging.colour import srgb_decode, srgb_encode
from burstzoom.render.finish import PictureFinish
from burstzoom.render.look import fit_look, to_lab

LUMA = SRGB.to_xyz[1]


def s_curve(linear: np.ndarray, contrast: float = 1.5, middle: float = 0.2) -> np.ndarray:
    """Like many cameras, it reaches white before the sensor does."""
    power = (linear.clip(0) / middle) ** contrast
    return (1.15 * power / (1 + power)).clip(0, 1)


def saturated(rgb: np.ndarray, factor: float) -> np.ndarray:
    return rgb + (factor - 1) * (rgb - (rgb @ LUMA)[..., None])


def hue_keeping(rgb: np.ndarray) -> np.ndarray:
    low, high = rgb.min(-1, keepdims=True), rgb.max(-1, keepdims=True)
    return s_curve(low) + (rgb - low) * (s_curve(high) - s_curve(low)) / (high - low + 1e-9)


def on_luminance(rgb: np.ndarray) -> np.ndarray:
    luminance = (rgb @ LUMA)[..., None].clip(1e-6)
    return rgb * s_curve(luminance) / luminance


def film(rgb: np.ndarray) -> np.ndarray:
    """Muted, with lifted blacks, warm highlights, and greens turned towards cyan."""
    toned = s_curve(saturated(rgb, 0.8), 1.7, 0.22) ** np.array([1.05, 1, 0.95]) * [1, 0.98, 0.92]
    toned[..., 2] += 0.3 * (toned[..., 1] - toned[..., ::2].max(-1)).clip(0)
    return toned + 0.004


LOOKS = {
    "standard": lambda rgb: s_curve(saturated(rgb, 1.1)),
    "vivid": lambda rgb: s_curve(saturated(rgb, 1.35), 1.8, 0.16),
    "flat": lambda rgb: np.log1p(12 * saturated(rgb, 0.9).clip(0)) / np.log(13),
    "hue-keeping": hue_keeping,
    "on luminance": on_luminance,
    "film": film,
}


def to_image(linear: np.ndarray) -> Image.Image:
    return Image.fromarray(np.uint8((255 * srgb_encode(torch.from_numpy(linear.clip(0, 1)))).round()))


def letterboxed(image: Image.Image) -> Image.Image:
    small, box = image.resize((160, round(160 * image.height / image.width))), Image.new("RGB", (160, 160))
    box.paste(small, (0, (160 - small.height) // 2))
    return box


def undistorted(image: Image.Image) -> Image.Image:
    """As a camera corrects 6 % of barrel distortion."""
    middle = np.reshape([image.height - 1, image.width - 1], (2, 1, 1)) / 2
    offsets = np.indices((image.height, image.width)) - middle
    rows, columns = (middle + offsets * (1 - 0.06 * (offsets**2).sum(0) / (middle**2).sum())).round().astype(int)
    return Image.fromarray(np.asarray(image)[rows, columns])


def in_adobe_rgb(image: Image.Image) -> Image.Image:
    space, linear = SPACES["adobe-rgb"], srgb_decode(torch.tensor(np.asarray(image) / 255)).numpy()
    wide = (linear @ (np.linalg.inv(space.to_xyz) @ SRGB.to_xyz).T).clip(0, 1) ** (1 / space.gamma)
    image = Image.fromarray(np.uint8((255 * wide).round()))
    image.info["icc_profile"] = make_profile(space)
    return image


FRAMINGS = {
    "whole": lambda image: image,
    "letterbox": letterboxed,
    "16:9": lambda image: image.crop((0, image.height // 12, image.width, image.height - image.height // 12)),
    "lens correction": undistorted,
    "Adobe RGB": in_adobe_rgb,
}


def lab_error(first: np.ndarray, second: np.ndarray) -> float:
    """Between two (height, width, 3) sRGB pictures with white at 1."""
    small = (
        torch.nn.functional.adaptive_avg_pool2d(torch.tensor(each).permute(2, 0, 1), 48) for each in (first, second)
    )
    labs = [to_lab(np.tensordot(SRGB.to_xyz, srgb_decode(each).numpy(), 1)) for each in small]
    return float(np.linalg.norm(labs[0] - labs[1], axis=0).mean())


def errors(picture: np.ndarray, look: str, framing: str, folder: Path) -> tuple[float, float]:
    """Of the default and the neutral rendering, from what the camera shows. `picture` is (H, W, 3) uint8."""
    light = 0.6 * to_camera(picture)
    shown = to_image(LOOKS[look](light @ np.linalg.inv(FROM_SRGB).T))
    if framing == "lens correction":  # and of a stop of vignetting
        y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in light.shape[:2]), indexing="ij")
        light = light / (1 + (x * x + y * y) / 2)[..., None]
    counts = expose(mosaic(light), np.random.default_rng(0))
    header = read_header(write_raw(folder / "a.dng", counts, exif_tags(), preview=FRAMINGS[framing](shown)))
    frame = read_frame(header, header.orientation)
    ys, xs = (torch.arange(side) + 0.5 for side in light.shape[:2])

    def error(finish: PictureFinish) -> float:
        finished = finish(torch.tensor(light).float().permute(2, 0, 1).contiguous(), xs, ys)
        return lab_error(finished.numpy() / 65535, np.asarray(shown) / 255)

    fitted, cpu = fit_look(frame, header.orientation, SRGB).look, torch.device("cpu")
    return error(PictureFinish(frame, SRGB, cpu, look=fitted)), error(PictureFinish(frame, SRGB, cpu))


def main(paths: list[str]) -> None:
    pictures = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    for look, framing in [*((look, "whole") for look in LOOKS), *(("standard", each) for each in list(FRAMINGS)[1:])]:
        with tempfile.TemporaryDirectory() as folder:
            default, neutral = np.array([errors(each, look, framing, Path(folder)) for each in pictures]).T
        print(f"{look}, {framing}: mean {default.mean():.1f}, worst {default.max():.1f}; neutral {neutral.mean():.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
