"""Make examples/burst: fourteen hand-held raw frames of a photograph that scikit-image ships.

The photograph is NASA's portrait of the astronaut Eileen Collins, which is in the public domain.
"""

import sys
from pathlib import Path

import numpy as np
from simulate import exif_tags, expose, mosaic, to_camera, view, write_raw
from skimage import data

from burstzoom.core.tags import SRATIONAL, rationals
from burstzoom.files.read.dng import BASELINE_EXPOSURE

FRAMES, SIZE, SHRINK = 14, (160, 160), 3


def main(folder: Path) -> None:
    random = np.random.default_rng(1)
    scene = to_camera(data.astronaut()) * 0.9
    for index in range(FRAMES):
        light = view(scene, SIZE, SHRINK, random.uniform(-3, 3, 2), random.uniform(-0.4, 0.4))
        tags = exif_tags(index / 10) | {BASELINE_EXPOSURE: rationals([0.15], SRATIONAL)}
        write_raw(folder / f"frame_{index:02}.dng", expose(mosaic(light), random), tags)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("burst"))
