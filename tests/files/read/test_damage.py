import imagecodecs
import numpy as np
import pytest
from shots import COUNTS, SIZE, load
from simulate import BLACK_DN, write_raw

from burstzoom.core.errors import FrameError
from burstzoom.core.tags import shorts
from burstzoom.files.read import dng


@pytest.mark.parametrize(("black_dn", "compression"), [(BLACK_DN, 1), (0, 1), (BLACK_DN, 7)])
def test_zero_filled_pixels_are_damage(tmp_path, black_dn, compression):
    data = COUNTS.tobytes() if compression == 1 else bytes(imagecodecs.ljpeg_encode(COUNTS))
    holed = data[: len(data) * 3 // 4].ljust(len(data), b"\0")
    path = write_raw(tmp_path / "a.dng", COUNTS, {dng.BLACK: shorts(black_dn), 259: shorts(compression)}, encoded=holed)
    with pytest.raises(FrameError, match="zeros"):
        load(path)


def test_darkness_clipped_at_zero_is_not_damage(tmp_path):
    counts = np.random.default_rng(0).normal(-1, 2, SIZE).clip(0).round()
    assert load(write_raw(tmp_path / "a.dng", counts, {dng.BLACK: shorts(0)})).window().sum() == counts.sum()


def test_real_damaged_and_unsupported_files_are_named_with_a_cause(shared):
    for folder, cause in [("damaged", "damaged|cut short"), ("unsupported", "not supported")]:
        for path in (shared / "cameras" / folder).iterdir():
            with pytest.raises(FrameError, match=f"{path.name}: .*({cause})"):
                load(path)
