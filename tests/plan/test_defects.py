import numpy as np
import pytest
from bursts import BLACK, FINE, WHITE, plan, shoot


@pytest.mark.parametrize("reach", [0, 3])
def test_hot_and_dead_pixels_are_repaired_and_stars_are_not(reach):
    y, x = np.mgrid[:1024, :1024] / FINE
    stars = sum(np.exp(-((x - at) ** 2 + (y - 120.5) ** 2) / (2 * 0.5**2)) for at in (90.5, 111.5, 140.2, 160.9))
    frames = shoot((0.05 + stars[..., None] * np.array([0.4, 0.8, 0.5])).astype(np.float32), 5, reach)
    defects = {(0, 5, 60): WHITE, (1, 20, 9): BLACK + 4000, (3, 50, 33): BLACK}
    for frame in frames:
        for where, count in defects.items():
            frame.counts[where] = count
    source = plan(frames).stack.layers[0].source
    assert set(map(tuple, source.repairs.where.T.tolist())) == set(defects)
    assert [float(source.values(slice(None))[where]) for where in defects] == pytest.approx([0.05] * 3, abs=0.01)
