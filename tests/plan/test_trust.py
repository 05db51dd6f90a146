import numpy as np
from bursts import HEIGHT, WIDTH, disc_burst, ghost_db, leaves, merge, psnr


def test_a_moving_subject_is_followed_and_leaves_no_ghost():
    frames, truth = disc_burst(leaves(1), leaves(), 36, 8)
    merged, alone = merge(frames), merge(frames[:1])
    middle = np.s_[HEIGHT - 36 : HEIGHT + 36, WIDTH - 66 : WIDTH + 6]
    assert psnr(merged, truth, middle) > psnr(alone, truth, middle) + 2.5
    assert ghost_db(merged, alone, truth) < 2
