import torch

from burstzoom.lens.restraint import restrained

CLIP = torch.ones(1, 3, 1, 1)


def edge_with_zipper(brightness):
    image, change = torch.full((1, 3, 64, 64), 0.05), torch.zeros(1, 3, 64, 64)
    image[..., :32] = brightness
    change[..., 24] = -0.1  # ringing inside the light
    change[..., 32:34] = -0.02 + 0.01 * torch.cos(torch.arange(64) * torch.pi / 2)[:, None]
    return image, change


def test_a_blown_edge_keeps_its_sharpening_without_a_zipper_or_ringing():
    image, change = edge_with_zipper(1)
    kept = restrained(change, image, CLIP)[0, 1, 8:-8]
    assert kept[:, 24].abs().max() < 1e-6 and (kept[:, 32] + 0.02).abs().max() < 0.002


def test_a_faint_wave_along_an_edge_goes_and_stripes_of_the_same_period_stay():
    edge = torch.where(torch.arange(64) < 32, 0.02, 0.5).expand(1, 3, 64, 64)
    wave = torch.cos(torch.arange(64.0) * torch.pi / 2)[:, None].expand(1, 3, 64, 64)
    beside, far, one = (..., slice(8, -8), slice(28, 32)), (..., slice(8, -8), slice(52, 60)), torch.ones(1, 3, 1, 1)
    faint, strong = (restrained(height * wave, edge, one) for height in (0.01, 0.2))
    assert faint[beside].abs().max() < 0.001
    assert torch.allclose(faint[far], 0.01 * wave[far], atol=1e-5)
    assert strong[beside].abs().max() > 0.16
