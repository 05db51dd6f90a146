import torch
from bursts import random
from torch.nn import functional as F

from burstzoom.imaging.filters import blur, dilate, enlarge, pool, repeat, roughness


def test_filters_agree_with_torchs_own():
    image = random(1, 3, 12, 20)
    padded, taps = F.pad(image, (1,) * 4, "replicate"), torch.tensor([0.25, 0.5, 0.25])
    torch.testing.assert_close(blur(image), F.conv2d(padded, taps.outer(taps).expand(3, 1, 3, 3), groups=3))
    torch.testing.assert_close(pool(image, 4), F.avg_pool2d(image, 4))
    for factor in (2, 4):
        torch.testing.assert_close(enlarge(image, factor), F.interpolate(image, scale_factor=factor, mode="bilinear"))
    torch.testing.assert_close(repeat(image, 2, (24, 40)), F.interpolate(image, scale_factor=2))
    torch.testing.assert_close(dilate(image), F.max_pool2d(padded, 3, 1))


def test_roughness_is_the_gradient_of_the_squared_differences():
    image = random(7, 9, dtype=torch.float64).requires_grad_()
    energy = (image.diff(dim=0).square().sum() + image.diff(dim=1).square().sum()) / 2
    torch.testing.assert_close(4 * roughness(image), torch.autograd.grad(energy, image)[0])
