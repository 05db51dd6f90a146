import numpy as np
from bursts import FINE, leaves, look, plan, sense, shakes, shoot
from lenses import deblur_of, through_lens


def test_a_smeared_frame_counts_along_its_smear_and_not_across_it():
    y, x = (np.mgrid[:1024, :1024] - 512) / FINE
    bars = np.where(abs(y) < 40, np.where(x < 0, x, y) % 14 < 7, 0)[..., None] * 0.2 + 0.1  # upright ones on the left
    world = np.where((abs(y) < 24)[..., None], bars, leaves())
    smears = [(3, 0), (0, 3), (0, 0), (2, 2)]
    planned = plan(
        [sense(look(through_lens(world, 1.6, s), at), n) for n, (s, at) in enumerate(zip(smears, shakes(4)))]
    )
    layers = deblur_of(planned).lens.reweighted(planned).stack.layers
    sideways, upwards = (
        (each.trust[13:19, 4:16].float().mean(), each.trust[13:19, 24:36].float().mean()) for each in layers[:2]
    )
    assert sideways[1] > 1.3 * sideways[0] and upwards[0] > 1.3 * upwards[1]


def test_steady_frames_keep_their_weights():
    planned = plan(shoot(through_lens(leaves()), 4))
    assert deblur_of(planned).lens.reweighted(planned) is planned
