import torch

from burstzoom.lens.restraint import restrained


def test_a_faint_wave_along_an_edge_goes_and_stripes_of_the_same_period_stay():
    edge = torch.where(torch.arange(64) < 32, 0.02, 0.5).expand(1, 3, 64, 64)
    wave = torch.cos(torch.arange(64.0) * torch.pi / 2)[:, None].expand(1, 3, 64, 64)
    beside, far, one = (..., slice(8, -8), slice(28, 32)), (..., slice(8, -8), slice(52, 60)), torch.ones(1, 3, 1, 1)
    faint, strong = (restrained(height * wave, edge, one) for height in (0.01, 0.2))
    assert faint[beside].abs().max() < 0.001
    assert torch.allclose(faint[far], 0.01 * wave[far], atol=1e-5)
    assert strong[beside].abs().max() > 0.16
