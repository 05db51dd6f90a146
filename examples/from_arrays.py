"""Merge a burst that is held as NumPy arrays: here the example's frames, as rawpy decodes them."""

from pathlib import Path

import numpy as np
import rawpy

import burstzoom


def main(**options: object) -> np.ndarray:
    frames = []
    for path in sorted(Path(__file__).with_name("burst").glob("*.dng")):
        with rawpy.imread(str(path)) as raw:
            frames.append(raw.raw_image_visible.copy())
            black, white = raw.black_level_per_channel[0], raw.white_level
            balance, to_srgb = raw.camera_whitebalance[:3], raw.color_matrix[:, :3]
    return burstzoom.enhance_arrays(
        frames,
        mosaic="RGGB",
        black=black,
        white=white,
        balance=balance,
        to_srgb=to_srgb,
        **options,
    )


if __name__ == "__main__":
    picture = main(scale=3)
    print(picture.shape, picture.dtype)
