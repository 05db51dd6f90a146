import numpy as np
import pytest
import tifffile
from shots import SIZE, enhance, shoot
from simulate import exif_tags, expose, mosaic, write_raw

COLOUR, SHOT = np.array([0.2, 0.1, 0.04]), 5e-4


@pytest.mark.parametrize("options", [{"deblur": 0}, {"method": "burstm", "deblur": 0}, {"deblur": 1}])
def test_grain_has_the_noises_size_and_neither_colour_nor_mosaic(tmp_path, options):
    counts = expose(mosaic(np.broadcast_to(COLOUR, (*SIZE, 3))), np.random.default_rng(0), SHOT)
    path = write_raw(tmp_path / "a.dng", counts, exif_tags())
    clean, grainy = (
        tifffile.imread(enhance(path, tmp_path / "out", color="camera", denoise=amount, **options).path) / 65535
        for amount in (1, 0)
    )
    grain = (grainy - clean) / COLOUR
    sigma = np.sqrt(SHOT / COLOUR[1])
    assert 0.4 * sigma < grain[..., 1].std() < sigma and abs(grain.mean()) < 0.05 * sigma
    assert grain.std(2).mean() < 0.15 * grain.std()
    sites = grain[..., 1].reshape(-1, 2, SIZE[1] // 2, 2)
    assert np.ptp(sites.mean((0, 2))) < 0.1 * sigma and np.ptp(sites.std((0, 2))) < 0.1 * sigma


def test_tiles_agree_on_the_grain(tmp_path):
    paths, options = shoot(tmp_path, 2, size=(40, 128)), {"color": "camera", "denoise": 0, "deblur": 0, "scale": 1.5}
    small, whole = (tifffile.imread(enhance(paths, tmp_path / "out", tile=tile, **options).path) for tile in (64, 512))
    assert abs(small / 65535 - whole / 65535).max() < 0.003
