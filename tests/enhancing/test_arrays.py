import numpy as np
import pytest
import tifffile
from from_arrays import main
from shots import enhance, shoot
from simulate import BALANCE, BLACK_DN, RGGB, TO_SRGB, WHITE_DN

import burstzoom

CAMERA = {"mosaic": "GBRG", "black": BLACK_DN, "white": WHITE_DN, "balance": BALANCE, "to_srgb": TO_SRGB}


def test_the_example_gives_a_picture():
    picture = main(scale=3, crop=(32, 32, 48, 40), frames=3, deblur=0)
    assert (picture.shape, picture.dtype) == ((120, 144, 3), np.uint16) and picture.std() > 1000


def test_counts_and_floats_give_the_picture_that_their_files_give(tmp_path):
    paths, options = shoot(tmp_path, 2, pattern=RGGB[::-1]), {"scale": 1, "deblur": 0, "reference": 2, "device": "cpu"}
    from_files = tifffile.imread(enhance(paths, tmp_path / "a.tif", **options).path).astype(float)
    counts = np.stack([tifffile.imread(path) for path in paths])
    floats = (counts - float(BLACK_DN)) / (WHITE_DN - BLACK_DN)
    for frames, camera in [(counts, CAMERA), (floats, CAMERA | {"black": 0, "white": 1})]:
        assert abs(burstzoom.enhance_arrays(frames, **camera, **options) - from_files).mean() < 100


@pytest.mark.parametrize(
    ("shapes", "options", "cause"),
    [
        ([], {}, "1 to 1000 frames"),
        ([(64, 64), (64, 66)], {}, "one shape"),
        ([(64, 64, 3)], {}, "frame 1 must be"),
        ([(64, 64)], {"mosaic": "RGBW"}, "mosaic"),
        ([(64, 64)], {"white": 0}, "levels"),
        ([(64, 64)], {"balance": (0, 1, 1)}, "balance"),
        ([(64, 64)], {"report": True}, "for files"),
        ([(64, 64)], {"crop": "50%,0,60%,9"}, "outside"),
    ],
)
def test_bad_arrays_are_refused(shapes, options, cause):
    with pytest.raises(burstzoom.BurstzoomError, match=cause):
        burstzoom.enhance_arrays([np.full(shape, 999) for shape in shapes], **CAMERA | options)
