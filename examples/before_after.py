"""Make docs/before-after.jpg from examples/burst: one frame, a stack by hand at its best, and burstzoom's result."""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import rawpy
from make_burst import POSES, SCENE, SHRINK, SIZE
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from simulate import BALANCE, TO_SRGB, view

import burstzoom

ROOT, SCALE, SHOWN = Path(__file__).parents[1], SHRINK, np.s_[12:-108, 60:-60]
FINE = (SCALE * SIZE[0], SCALE * SIZE[1])


def enlarged(path: Path) -> np.ndarray:
    """Linear sRGB, as LibRaw develops it."""
    with rawpy.imread(str(path)) as raw:
        developed = raw.postprocess(use_camera_wb=True, no_auto_bright=True, gamma=(1, 1), output_bps=16) / 65535
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in developed.transpose(2, 0, 1))
    return np.dstack([plane.resize(FINE[::-1], Image.Resampling.LANCZOS) for plane in planes])


def aligned(image: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Onto the first frame, by the true motion."""
    cos, sin = np.cos(np.radians(pose[2])), np.sin(np.radians(pose[2]))
    return view(
        image, FINE, 1, np.array([[cos, sin], [-sin, cos]]) @ (SCALE * (POSES[0] - pose)[:2]), POSES[0, 2] - pose[2]
    )


def shown(linear: np.ndarray) -> np.ndarray:
    linear = (linear[SHOWN] * 2**0.15).clip(0, 1)
    return 255 * np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


frames = [enlarged(path) for path in sorted((ROOT / "examples/burst").glob("*.dng"))]
stack = np.mean([aligned(*each) for each in zip(frames, POSES)], 0)
truth = shown(view(SCENE, FINE, 1, SCALE * POSES[0, :2], POSES[0, 2]) * BALANCE @ TO_SRGB.T)
masks = product((0.5, 1, 1.5, 2, 3), (0.35, 0.5, 0.7, 1))  # amounts, and radii in sensor pixels
tried = (shown(stack + a * (stack - ndimage.gaussian_filter(stack, SCALE * r, axes=(0, 1)))) for a, r in masks)
with tempfile.TemporaryDirectory() as folder:
    burstzoom.enhance(ROOT / "examples/burst", Path(folder, "after.png"), scale=SCALE, reference="frame_00.dng")
    after = np.asarray(Image.open(Path(folder, "after.png")).convert("RGB"))[SHOWN]
panels = {
    "One frame, enlarged": shown(frames[0]),
    "14 frames stacked, with the best sharpening": min(tried, key=lambda each: np.square(each - truth).mean()),
    "burstzoom": after,
}

height, width = after.shape[:2]
sheet = Image.new("RGB", (3 * width + 16, height + 30), "white")
for index, (caption, panel) in enumerate(panels.items()):
    sheet.paste(Image.fromarray(panel.round().astype(np.uint8)), (index * (width + 8), 30))
    ImageDraw.Draw(sheet).text((index * (width + 8) + 4, 6), caption, "black", ImageFont.load_default(16))
sheet.save(ROOT / "docs/before-after.jpg", quality=93, subsampling=0)
