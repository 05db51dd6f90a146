"""Make examples/burst: fourteen hand-held raw frames of a photograph that scikit-image ships, through a lens.

The photograph is NASA's portrait of the astronaut Eileen Collins, which is in the public domain.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage
from simulate import exif_tags, expose, mosaic, to_camera, view, write_raw
from skimage import data

from burstzoom.core.tags import SRATIONAL, rationals
from burstzoom.data.optics import draw_optics
from burstzoom.files.read.dng import BASELINE_EXPOSURE

FRAMES, SIZE, SHRINK = 14, (160, 160), 3
LENS_SEED = 241  # one of training's lenses, which like a good prime passes about 60 % at 0.3 cycles a pixel
SCENE = to_camera(data.astronaut()) * 0.9
POSES = np.random.default_rng(1).uniform(-1, 1, (FRAMES, 3)) * (3, 3, 0.4)  # shift in pixels, and roll in degrees


def main(folder: Path) -> None:
    spread, _ = draw_optics(np.random.default_rng(LENS_SEED), SHRINK)
    planes = zip(SCENE.transpose(2, 0, 1), spread.numpy())
    behind = np.dstack([ndimage.convolve(plane, kernel[1:, 1:]) for plane, kernel in planes])
    random = np.random.default_rng(1)
    for index, (*shift_px, roll_deg) in enumerate(POSES):
        light = view(behind, SIZE, SHRINK, shift_px, roll_deg)
        tags = exif_tags(index / 10) | {BASELINE_EXPOSURE: rationals([0.15], SRATIONAL)}
        write_raw(folder / f"frame_{index:02}.dng", expose(mosaic(light), random), tags)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("burst"))
